"""Parses JSON and msgpack records. Only the wanted fields ever become Python objects."""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import repeat
from operator import attrgetter
from typing import Any

import msgpack
import msgspec
import numpy as np

from streamer.errors import StreamerError
from streamer.events import Indices
from streamer.formats.records.byte_column import ByteColumn
from streamer.formats.records.columns import absent, flatten, lengths, map_or, take
from streamer.formats.records.encodings import is_msgpack, read_leniently
from streamer.formats.records.rejects import Fault, Losses, Sieve, shown
from streamer.formats.registry.schemas import schema_id

MAX_EVENTS = 250_000  # The most that one record may hold.


def capped(events: list[Any], origin: int, losses: Losses) -> list[Any]:
    """The events of one record, or none if there are too many, in which case it is rejected."""
    if len(events) <= MAX_EVENTS:
        return events
    losses.reject(origin, Fault("too_large", f"The record has more than {MAX_EVENTS:,} events."))
    return []


def steps(path: str) -> list[str]:
    """`a.b` is the field b of a, and `a\\.b` is one field."""
    return [step.replace("\\.", ".") for step in re.split(r"(?<!\\)\.", path)]


def spellings(path: str) -> list[list[str]]:
    """The ways to follow a path: through nested maps, or as one field with dots in its name."""
    nested = steps(path)
    return [nested] if len(nested) == 1 else [nested, [".".join(nested)]]


def either(first: list[Any], second: list[Any]) -> list[Any]:
    """Each item of the first column, or that of the second where it is None."""
    if absent(first) or absent(second):
        return second if absent(first) else first
    return [b if a is None else a for a, b in zip(first, second, strict=True)]


@dataclass(frozen=True, slots=True)
class Parsed:
    """Parsed events. Each is a struct of its top-level fields, or a dict."""

    structs: list[Any]
    origins: Indices
    attributes: dict[str, str] | None  # Maps each field of the record to its attribute in a struct.
    wrappers: "Parsed | None" = None  # An event takes the fields that it lacks from its wrapper.

    def field(self, name: str) -> list[Any]:
        if self.attributes is None:
            return list(map(dict.get, self.structs, repeat(name)))
        column = _column(self.structs, self.attributes[name])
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

    def select(self, indices: Indices) -> "Parsed":
        wrappers = self.wrappers and self.wrappers.select(indices)
        return Parsed(take(self.structs, indices), self.origins[indices], self.attributes, wrappers)


# A comprehension reads a field in half the time that `attrgetter` takes, which is a tenth of all
# decoding. It needs the name in its source, so as many as most formats use are spelled out.
_READERS: dict[str, Callable[[list[Any]], list[Any]]] = {
    "field0": lambda rows: [row.field0 for row in rows],
    "field1": lambda rows: [row.field1 for row in rows],
    "field2": lambda rows: [row.field2 for row in rows],
    "field3": lambda rows: [row.field3 for row in rows],
    "field4": lambda rows: [row.field4 for row in rows],
    "field5": lambda rows: [row.field5 for row in rows],
    "field6": lambda rows: [row.field6 for row in rows],
    "field7": lambda rows: [row.field7 for row in rows],
    "field8": lambda rows: [row.field8 for row in rows],
    "field9": lambda rows: [row.field9 for row in rows],
}


def _column(rows: list[Any], attribute: str) -> list[Any]:
    read = _READERS.get(attribute)
    return read(rows) if read else list(map(attrgetter(attribute), rows))


def _element(item: Any, step: str) -> Any:
    if type(item) is list and step.isdecimal() and int(step) < len(item):
        return item[int(step)]
    return None


class Documents:
    """Reads maps, and arrays of maps, in either encoding."""

    def __init__(self, paths: Collection[str], encoded: Collection[str], wrapped: str = "") -> None:
        """Fields at the `encoded` paths may stay bytes. `wrapped` is the path of the events."""
        self._wrapped = steps(wrapped) if wrapped else []
        built = {spelling[0] for path in paths for spelling in spellings(path)}
        built |= {s[0] for path in encoded if len(steps(path)) > 1 for s in spellings(path)}
        others = [*self._wrapped, *(steps(path)[0] for path in encoded)]
        names = list(dict.fromkeys([*sorted(built), *others]))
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
        self._json_lines = msgspec.json.Decoder(row).decode_lines
        self._msgpack = msgspec.msgpack.Decoder(row | list[row]).decode

    def read(self, payloads: Sequence[bytes], origins: Indices, losses: Losses) -> Parsed:
        structs, places = self._parse(payloads, origins, losses)
        rows = Parsed(structs, origins if places is None else origins[places], self.attributes)
        for name in self._wrapped:
            rows = self._unwrap(rows, name, losses)
        return rows

    def _parse(
        self, payloads: Sequence[bytes], origins: Indices, losses: Losses
    ) -> tuple[list[Any], Indices | None]:
        """The events, and the index of each one's payload, or None if each payload has one."""
        if isinstance(payloads, ByteColumn) and payloads.all_in_braces():
            # One call parses them all. No map can run on into the next record, because JSON never
            # has } and { with only a newline between. So if the count is right, each held one map.
            with suppress(ValueError):
                if len(structs := self._json_lines(payloads.lines())) == len(payloads):
                    return structs, None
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

    def _unwrap(self, outer: Parsed, name: str, losses: Losses) -> Parsed:
        contents = outer.field(name)
        if absent(contents):
            return outer
        # A record without the wrapper is its own event: an empty map that inherits every field.
        payloads = encode_each([{} if content is None else content for content in contents])
        structs, places = self._parse(payloads, outer.origins, losses)
        if places is None:
            return Parsed(structs, outer.origins, self.attributes, outer)
        lent = lengths(encode_each(outer.structs)) - lengths(payloads)
        sieve = Sieve(outer.origins, losses)
        fault = Fault("too_large", "The wrapper's fields, repeated for each event, pass 64 MiB.")
        sieve.require(lent * np.bincount(places, minlength=len(lent)) <= 2**26, lambda _: fault)
        kept = np.flatnonzero(sieve.kept[places])
        outer = outer.select(places[kept])
        return Parsed(take(structs, kept), outer.origins, self.attributes, outer)

    def _rescue(self, payload: bytes, origin: int, losses: Losses) -> Any:
        """Retry a record that failed. It may be in the other encoding, or have sound events."""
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
            if schema_id(payload):
                detail = "The record looks framed for a schema registry. Set schema_registry_url."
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
        """Turn a dict into a struct through msgpack, which keeps NaN and refuses broken text."""
        if type(event) is not dict:
            raise Fault("malformed", f"The event is {shown(event)}, not a map.")
        wanted = {name: event[name] for name in self.attributes if name in event}
        try:
            # Integers past 64 bits become floats.
            return self._msgpack(msgpack.packb(wanted, default=float))
        except UnicodeError:
            raise Fault("bad_text", "The event holds text that is not valid Unicode.") from None
        except (ValueError, OverflowError) as error:
            raise Fault("malformed", f"The event cannot be read: {error}.") from None


_encode = msgspec.msgpack.Encoder().encode


def encode_each(column: list[Any]) -> list[bytes]:
    """Each item as JSON or msgpack, whether or not it was left encoded."""
    return map_or(_encode, column, lambda index, _: msgspec.json.encode(column[index]))
