"""Turns framed records and their keys into plain ones."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial
from operator import itemgetter
from typing import Any

import msgspec

from streamer.config.settings import DecoderSettings
from streamer.formats.records.encodings import read_leniently, too_deep
from streamer.formats.records.poll import Poll
from streamer.formats.records.rejects import Fault, Losses, Sieve
from streamer.formats.registry.avro import avro_reader
from streamer.formats.registry.schemas import HEADER_BYTES, RegisteredSchema, headers, schema_id

Find = Callable[[int], RegisteredSchema | None]
Convert = Callable[[bytes], Any]
NO_EVENTS = b"[]"  # It takes the place of a record that has been rejected or skipped already.
NATIVE_FIELDS = "key", "timestamp", "value", "features", "labels"
_body = itemgetter(slice(HEADER_BYTES, None))
_to_msgpack = msgspec.msgpack.Encoder().encode


class Unframer:
    """A record without a frame passes as it is, so a topic may change over to a registry."""

    def __init__(self, settings: DecoderSettings) -> None:
        self._limit = settings.max_record_bytes
        self._avro = cache(partial(_avro_or_refusal, wanted=_field_names(settings)))

    def unframe(self, poll: Poll, find: Find, losses: Losses) -> Poll:
        payloads, origins = poll.screened(self._limit, losses, lambda _: False)
        find = cache(find)
        converters = {head: self._converter(head, find) for head in headers(payloads)}

        def convert(payload: bytes) -> Any:
            return converters[payload[:HEADER_BYTES]](payload)

        distinct = set(converters.values())  # Most polls have one, which saves a lookup per record.
        chosen = distinct.pop() if len(distinct) == 1 else convert
        plain = Sieve(origins, losses).map(chosen, payloads, NO_EVENTS)
        if len(plain) < len(poll.payloads):
            placed = dict(zip(origins.tolist(), plain, strict=True))
            plain = [placed.get(origin, NO_EVENTS) for origin in range(len(poll.payloads))]
        return Poll(plain, _PlainKeys(poll.keys, partial(self._key, find=find)), poll.times_ms)

    def _converter(self, header: bytes, find: Find) -> Convert:
        if (number := schema_id(header)) is None:
            return bytes
        if (schema := find(number)) is None:
            detail = f"The schema registry has no schema {number}. Check schema_registry_url."
            return _refusal("unknown_schema", detail)
        if schema.kind == "JSON":
            return _body
        if schema.kind != "AVRO":
            detail = f"Schema {number} is {schema.kind[:20]!r}. Only Avro and JSON Schema are read."
            return _refusal("bad_schema", detail)
        read, limit = self._avro(schema.texts), self._limit

        def transcode(payload: bytes) -> bytes:
            plain = _to_msgpack(read(payload))
            if len(plain) > limit:
                size = f"With its fields' names, the Avro record has {len(plain):,} bytes."
                raise Fault("too_large", f"{size} max_record_bytes is {limit:,}.")
            return plain

        return transcode

    def _key(self, key: bytes | None, find: Find) -> bytes | None:
        """Text stays text, and anything else is written as JSON.

        A key that cannot be read stays as it is, because a binary number can look like a frame.
        """
        if not (key and (number := schema_id(key)) and (schema := find(number))):
            return key
        try:
            if schema.kind == "AVRO":
                content = self._avro(schema.texts)(key)
            elif too_deep(_body(key)):
                return key
            else:
                content = read_leniently(_body(key))
            if content is None:
                return None
            return content.encode() if type(content) is str else msgspec.json.encode(content)
        except ValueError:
            return key


class _PlainKeys(Sequence[bytes | None]):
    """Converts the keys only if they are asked for. Most events name their series themselves."""

    def __init__(self, framed: Sequence[bytes | None], convert: Callable[[Any], Any]) -> None:
        self._framed, self._convert = framed, convert

    @cached_property
    def _plain(self) -> list[bytes | None]:
        return list(map(cache(self._convert), self._framed))

    def __len__(self) -> int:
        return len(self._framed)

    def __getitem__(self, index: Any) -> Any:
        return self._plain[index]

    def __iter__(self) -> Iterator[bytes | None]:
        return iter(self._plain)


def _avro_or_refusal(texts: tuple[str, ...], wanted: set[str]) -> Convert:
    try:
        return avro_reader(texts, wanted)
    except Fault as fault:
        return _refusal(fault.reason, fault.detail)


def _refusal(reason: str, detail: str) -> Convert:
    def refuse(_: bytes) -> None:
        raise Fault(reason, detail)

    return refuse


def _field_names(settings: DecoderSettings) -> set[str]:
    """The steps of all paths. An Avro name has only letters, digits and underscores."""
    scored = [rule.settings for rule in settings.resolved_rules() if rule.settings]
    paths = [getattr(settings, name, None) or name for name in NATIVE_FIELDS]
    paths += [settings.events, settings.tags, *(rule.features for rule in scored)]
    return set(re.findall(r"\w+", " ".join(map(str, filter(None, paths)))))
