"""Input records to events, and to dead letters."""

import logging
import time
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from streamer.bus.client.records import Record, Records
from streamer.bus.client.topics import Topics
from streamer.bus.runtime.transaction import Message
from streamer.config.settings import Settings
from streamer.events import Batch, Reject
from streamer.formats.decoder import Decoded, Decoder
from streamer.formats.records.columns import take
from streamer.formats.records.hints import advise

log = logging.getLogger(__name__)
HEADROOM = 16 << 10  # for a dead letter's own headers
ALARM_RECORDS, ALARM_SHARE, ALARM_SECONDS = 10, 0.9, 60.0


def decode(decoder: Decoder, records: Records) -> Decoded:
    return decoder.decode(records.values, records.keys, records.times_ms.tolist())


def keyed_by_series(batch: Batch, record_keys: list[bytes | None]) -> bool:
    """Whether each event came in a record that has its series' key for a key."""
    assert batch.origins is not None
    return take(record_keys, batch.origins) == list(map(str.encode, batch.keys))


def dead_letters(topics: Topics, records: Records, rejects: Iterable[Reject]) -> dict[int, Message]:
    """One for each record, however many of its events were rejected, by its place in `records`."""
    letters: dict[int, Message] = {}
    for reject in sorted(rejects):
        if reject.origin not in letters:
            letters[reject.origin] = dead_letter(topics, records.record(reject.origin), reject)
    return letters


def routed_letters(
    topics: Topics, records: Records, batch: Batch, rejects: Iterable[Reject]
) -> Iterator[Message]:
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


def dead_letter(topics: Topics, record: Record, reject: Reject) -> Message:
    notes = {"reason": reject.reason, "detail": reject.detail[:2000]}
    notes |= {name: getattr(record, name) for name in ("topic", "partition", "offset", "timestamp")}
    key, value, headers = record.key, record.value or b"", record.headers
    room = topics.dead_letter_bytes - HEADROOM
    extras = len(key or b"") + sum(len(name.encode()) + len(text) + 10 for name, text in headers)
    if len(value) + extras > room:  # it came compressed, or the input allows larger records
        notes["truncated"] = str(len(value))
        key, value, headers = key and key[:1024], value[: max(room, 0)], []
    headers += [(f"streamer.{name}", str(note).encode()) for name, note in notes.items()]
    return Message(topics.settings.dead_letters, 0, key, value, headers)


class Intake:
    """Decodes live input, and says so loudly when nearly all of it is rejected."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._decoder = Decoder(settings)
        self._records = self._rejected = 0
        self._quiet_until = 0.0

    def read(self, records: Records) -> Decoded:
        decoded = decode(self._decoder, records)
        self._records += len(records)
        if decoded.rejects:
            assert decoded.batch.origins is not None
            rejected = {reject.origin for reject in decoded.rejects}
            self._rejected += len(rejected - set(decoded.batch.origins.tolist()))
        if self._records >= ALARM_RECORDS:
            if decoded.rejects and self._rejected >= ALARM_SHARE * self._records:
                self._alarm(records, decoded.rejects)
            self._records = self._rejected = 0
        return decoded

    def _alarm(self, records: Records, rejects: list[Reject]) -> None:
        if time.monotonic() < self._quiet_until:
            return
        self._quiet_until = time.monotonic() + ALARM_SECONDS
        hint = advise([records.values[reject.origin] for reject in rejects[:20]], self._settings)
        log.error(
            "NEARLY EVERY RECORD IS REJECTED: %d of the last %d went to %s. %s %s",
            *(self._rejected, self._records, self._settings.dead_letters, rejects[0].detail),
            hint or "Check the settings format, key, timestamp and value.",
        )
