"""JSON and msgpack records to rows, of which only the wanted fields are ever built."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import repeat
from typing import Any

import msgpack
import msgspec
import numpy as np

from streamer.errors import StreamerError
from streamer.events import Indices
from streamer.formats.records.columns import absent, flatten, lengths, map_or, take
from streamer.formats.records.encodings import is_msgpack, read_leniently
from streamer.formats.records.rejects import Fault, Losses, Sieve, shown

MAX_EVENTS = 250_000  # in one record


def capped(events: list[Any], origin: int, losses: Losses) -> list[Any]:
    if len(events) <= MAX_EVENTS:
        return events
    losses.reject(origin, Fault("too_large", f"The record has more than {MAX_EVENTS:,} events."))
    return []


def steps(path: str) -> list[str]:
    """`a.b` is the field b of a, and `a\\.b` is one field."""
    return [step.replace("\\.", ".") for step in re.split(r"(?<!\\)\.", path)]


def spellings(path: str) -> list[list[str]]:
    """A path may also be the whole name of one field, dots included."""
    nested = steps(path)
    return [nested] if len(nested) == 1 else [nested, [".".join(nested)]]


def either(first: list[Any], second: list[Any]) -> list[Any]:
    if absent(first) or absent(second):
        return second if absent(first) else first
    return [b if a is None else a for a, b in zip(first, second, strict=True)]


@dataclass(frozen=True, slots=True)
class Rows:
    """Events, each a struct of its top-level fields, or a dict."""

    structs: list[Any]
    origins: Indices
    attributes: dict[str, str] | None  # of the structs, by the field's name in the record
    wrappers: "Rows | None" = None  # what each came in, which lends it the fields that it lacks

    def field(self, name: str) -> list[Any]:
        if self.attributes is None:
            return list(map(dict.get, self.structs, repeat(name)))
        column = _reader(self.attributes[name])(self.structs)
        if self.wrappers and None in column:
            return either(column, self.wrappers.field(name))
        return column

    def at(self, path: str) -> list[Any]:
        found: list[Any] = []
        for first, *rest in spellings(path):
            column = self.field(first)
            for step in rest if not absent(column) else ():
                column = [i.get(step) if type(i) is dict else _element(i, step) for i in column]
            found = either(found, column)
            if not rest or None not in found:
                break
        return found

    def select(self, indices: Indices) -> "Rows":
        wrappers = self.wrappers and self.wrappers.select(indices)
        return Rows(take(self.structs, indices), self.origins[indices], self.attributes, wrappers)


@cache
def _reader(attribute: str) -> Callable[[list[Any]], list[Any]]:
    """A comprehension takes half the time of `attrgetter`. The name is ours, never a user's."""
    read: Callable[[list[Any]], list[Any]] = eval(f"lambda rows: [row.{attribute} for row in rows]")
    return read


def _element(item: Any, step: str) -> Any:
    if type(item) is list and step.isdecimal() and int(step) < len(item):
        return item[int(step)]
    return None


class Documents:
    """Reads maps, and arrays of maps, in either encoding."""

    def __init__(self, paths: Collection[str], encoded: Collection[str], wrapped: str = "") -> None:
        """The `encoded` paths may be left as bytes. Events may lie at the path `wrapped`."""
        self._wrapped = steps(wrapped) if wrapped else []
        built = {spelling[0] for path in paths for spelling in spellings(path)}
        built |= {s[0] for path in encoded if len(steps(path)) > 1 for s in spellings(path)}
        names = sorted(built | {steps(path)[0] for path in encoded} | set(self._wrapped))
        self.attributes = {name: f"field{index}" for index, name in enumerate(names)}
        try:
            row: Any = msgspec.defstruct(
                "Row",
                [(self.attributes[n], Any if n in built else msgspec.Raw, None) for n in names],
                rename={attribute: name for name, attribute in self.attributes.items()},
                gc=False,
            )
        except ValueError:
            raise StreamerError(
                "A field's path cannot hold a quote, a control character, or a backslash that is "
                "not before a dot. Check key, timestamp, value, tags, events and features."
            ) from None
        self._json = msgspec.json.Decoder(row | list[row]).decode
        self._msgpack = msgspec.msgpack.Decoder(row | list[row]).decode

    def read(self, payloads: Sequence[bytes], origins: Indices, losses: Losses) -> Rows:
        structs, places = self._parse(payloads, origins, losses)
        rows = Rows(structs, origins if places is None else origins[places], self.attributes)
        for name in self._wrapped:
            rows = self._unwrap(rows, name, losses)
        return rows

    def _parse(
        self, payloads: Sequence[bytes], origins: Indices, losses: Losses
    ) -> tuple[list[Any], Indices | None]:
        """The events and, unless there is one for each, the places of their payloads."""
        decode = self._msgpack if payloads and is_msgpack(payloads[0]) else self._json
        parsed = map_or(
            decode, payloads, lambda i, _: self._rescue(payloads[i], origins[i], losses)
        )
        if list not in set(map(type, parsed)):
            return parsed, None
        arrays = [
            capped(item, origin, losses) if type(item) is list else (item,)
            for item, origin in zip(parsed, origins.tolist(), strict=True)
        ]
        places = np.repeat(np.arange(len(arrays)), lengths(arrays))
        return flatten(arrays), places

    def _unwrap(self, outer: Rows, name: str, losses: Losses) -> Rows:
        contents = outer.field(name)
        if absent(contents):
            return outer
        # An event without the wrapper stands for itself: an empty map that borrows every field.
        payloads = encode_each([{} if content is None else content for content in contents])
        structs, places = self._parse(payloads, outer.origins, losses)
        if places is None:
            return Rows(structs, outer.origins, self.attributes, outer)
        lent = lengths(encode_each(outer.structs)) - lengths(payloads)
        sieve = Sieve(outer.origins, losses)
        fault = Fault("too_large", "The wrapper's fields, repeated for each event, pass 64 MiB.")
        sieve.require(lent * np.bincount(places, minlength=len(lent)) <= 2**26, lambda _: fault)
        kept = np.flatnonzero(sieve.kept[places])
        outer = outer.select(places[kept])
        return Rows(take(structs, kept), outer.origins, self.attributes, outer)

    def _rescue(self, payload: bytes, origin: int, losses: Losses) -> Any:
        """A record in the other encoding, or the sound events of a flawed one."""
        try:
            return (self._msgpack if is_msgpack(payload) else self._json)(payload)
        except ValueError:
            pass
        if payload in (b"null", b"\xc0"):
            losses.skipped["tombstone"] += 1
            return []
        try:
            document = read_leniently(payload)
        except ValueError:
            detail = "The record is not a whole map or array, in JSON or msgpack."
            losses.reject(origin, Fault("malformed", detail))
            return []
        structs = []
        for event in capped(document, origin, losses) if type(document) is list else [document]:
            try:
                structs.append(self._mend(event))
            except Fault as fault:
                losses.reject(origin, fault)
        return structs

    def _mend(self, event: Any) -> Any:
        """By way of msgpack, which holds NaN and refuses broken text."""
        if type(event) is not dict:
            raise Fault("malformed", f"The event is {shown(event)}, not a map.")
        wanted = {name: event[name] for name in self.attributes if name in event}
        try:
            return self._msgpack(msgpack.packb(wanted, default=float))  # for integers past 64 bits
        except UnicodeError:
            raise Fault("bad_text", "The event holds text that is not valid Unicode.") from None
        except (ValueError, OverflowError) as error:
            raise Fault("malformed", f"The event cannot be read: {error}.") from None


_encode = msgspec.msgpack.Encoder().encode


def encode_each(column: list[Any]) -> list[bytes]:
    """Each item as JSON or msgpack, whether or not it was left encoded."""
    return map_or(_encode, column, lambda index, _: msgspec.json.encode(column[index]))
