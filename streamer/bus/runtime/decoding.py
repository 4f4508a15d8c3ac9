"""Turns input records into events, and those that are rejected into dead letters."""

import logging
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from streamer.bus.client.records import KafkaRecord, RecordColumns
from streamer.bus.client.transaction import Outgoing
from streamer.bus.topics.preparation import Topics
from streamer.config.settings import RunSettings
from streamer.events import Batch, Reject
from streamer.formats.decoder import Decoded, Decoder
from streamer.formats.records.byte_column import ByteColumn
from streamer.formats.records.hints import advise
from streamer.formats.registry.schemas import Schemas

log = logging.getLogger(__name__)
ALARM_RECORDS, ALARM_SHARE, ALARM_SECONDS = 10, 0.9, 60.0


def decode(decoder: Decoder, schemas: Schemas, records: RecordColumns) -> Decoded:
    """The service names the schemas itself, so that decoding never waits for the registry."""
    decoded = decoder.decode(records.values, records.keys, records.times_ms, schemas)
    written = (records.times_ms // 1000).astype(np.uint32)[decoded.batch.origins]
    return decoded._replace(batch=replace(decoded.batch, written=written))


def keyed_by_series(batch: Batch, record_keys: ByteColumn) -> bool:
    """True if each event came in a record whose key is the key of the event's series."""
    assert batch.origins is not None
    return record_keys.take(batch.origins).lines() == "\n".join([*batch.keys, ""]).encode()


def dead_letters(
    topics: Topics, records: RecordColumns, rejects: Iterable[Reject]
) -> dict[int, Outgoing]:
    """One letter for each record with a rejected event, by the record's place in `records`."""
    letters: dict[int, Outgoing] = {}
    for reject in sorted(rejects):
        if reject.origin not in letters:
            original = records.record(reject.origin)
            letters[reject.origin] = dead_letter(topics, original, reject, records.whole_size)
    return letters


def routed_letters(
    topics: Topics, records: RecordColumns, batch: Batch, rejects: Iterable[Reject]
) -> Iterator[Outgoing]:
    """A routed event has no record of its own any more, so its letter holds it as JSON."""
    assert batch.origins is not None
    for reject in rejects:
        place = reject.origin
        key = batch.keys[place]
        event: dict[str, Any] = {"key": key, "timestamp": float(batch.times[place])}
        event["value"] = float(batch.values[place])
        if batch.features:
            names, values = batch.features.names[place], batch.features.values[place]
            event["features"] = dict(zip(names, values.tolist(), strict=False))
        if batch.labels:
            event["labels"] = batch.labels[place]
        packed = records.record(batch.origins[place])
        alone = packed._replace(key=key.encode(), value=msgspec.json.encode(event))
        yield dead_letter(topics, alone, reject)


def dead_letter(
    topics: Topics, record: KafkaRecord, reject: Reject, whole_size: int | None = None
) -> Outgoing:
    """`whole_size` is that of the value, if the record was already cut short as it was read."""
    notes = {"reason": reject.reason, "detail": reject.detail[:2000]}
    notes |= {name: getattr(record, name) for name in ("topic", "partition", "offset", "timestamp")}
    key, value, headers = record.key, record.value or b"", record.headers
    room = topics.dead_letter_bytes
    extras = len(key or b"") + sum(len(name.encode()) + len(text) + 10 for name, text in headers)
    # The record may have come compressed, or the input may allow larger records.
    if whole_size is not None or len(value) + extras > room:
        notes["truncated"] = str(whole_size or len(value))
        key, value, headers = key and key[:1024], value[:room], []
    headers += [(f"streamer.{name}", str(note).encode()) for name, note in notes.items()]
    return Outgoing(topics.settings.dead_letters, 0, key, value, headers)


class LiveDecoder:
    """Decodes live input, and says so loudly when nearly all of it is rejected."""

    def __init__(self, settings: RunSettings) -> None:
        self.configure(settings)
        self._records = self._rejected = 0
        self._quiet_until = 0.0

    def configure(self, settings: RunSettings) -> None:
        self._settings, self._decoder = settings, Decoder(settings)

    def read(self, schemas: Schemas, records: RecordColumns) -> Decoded:
        decoded = decode(self._decoder, schemas, records)
        self._records += len(records)
        if decoded.rejects:
            assert decoded.batch.origins is not None
            rejected = {reject.origin for reject in decoded.rejects}
            self._rejected += len(rejected - set(decoded.batch.origins.tolist()))
        if self._records >= ALARM_RECORDS:
            if decoded.rejects and self._rejected >= ALARM_SHARE * self._records:
                self._alarm(schemas, records, decoded.rejects)
            self._records = self._rejected = 0
        return decoded

    def _alarm(self, schemas: Schemas, records: RecordColumns, rejects: list[Reject]) -> None:
        if time.monotonic() < self._quiet_until:
            return
        self._quiet_until = time.monotonic() + ALARM_SECONDS
        payloads = [records.values[reject.origin] for reject in rejects[:20]]
        hint = advise(payloads, self._settings, schemas)
        log.error(
            "NEARLY EVERY RECORD IS REJECTED: %d of the last %d went to %s. %s %s",
            *(self._rejected, self._records, self._settings.dead_letters, rejects[0].detail),
            hint or "Check the settings format, key, timestamp and value.",
        )
