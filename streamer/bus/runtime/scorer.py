"""One partition's detector at work: it scores, keeps a log of ticks, and writes checkpoints.

It takes events straight from its input partition for as long as records are keyed by series.
After that, and for good, it takes them from its partition of the routed topic, which also brings
its commands.
"""

import logging
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from itertools import groupby

from kafka import TopicPartition
from kafka.errors import KafkaError
from kafka.partitioner import murmur2

from streamer.bus.client.records import Records
from streamer.bus.routing.merge import fingerprints
from streamer.bus.runtime import state
from streamer.bus.runtime.context import TICK_SECONDS, Context
from streamer.bus.runtime.intake import dead_letters, keyed_by_series, routed_letters
from streamer.bus.runtime.state import Handover, Manifest, Tick, record, seal, unseal
from streamer.bus.runtime.transaction import Message, Transaction
from streamer.config.fields import fields
from streamer.config.input import InputSettings
from streamer.detector import Detector, Outcome, snapshots
from streamer.formats.encoder import encoder
from streamer.formats.packing import unpack

log = logging.getLogger(__name__)
SHORTEST_INTERVAL = 5.0  # between checkpoints, in seconds
IDLE_BYTES_PER_SECOND = 50_000  # that a group's checkpoints may write, however little comes in
PAGE_SECONDS = 60.0
UNKEYED = "Some records are not keyed by their series"
RESIDENTS_PER_RECORD = 100_000


class Scorer:
    def __init__(self, context: Context, number: int, detector: Detector, at: Manifest) -> None:
        self.context, self.number, self.detector, self.at = context, number, detector, at
        topics = context.topics
        self.input, self.inbox = topics.input(number), topics.routed(number)
        self.store = topics.state(number)
        self.urgent = False  # a replay could not get here, so a checkpoint must join the commit
        self.stale = False  # the last checkpoint is behind
        self.ticks = 0  # logged since then
        self.size = 0  # its bytes
        self.taken = 0  # bytes read since then
        self._saved = time.monotonic()
        self._ticked = 0.0
        self._encode = encoder(context.settings)

    @property
    def offsets(self) -> dict[TopicPartition, int]:
        inbox = {self.inbox: self.at.routed_offset}
        return inbox if self.at.routed else inbox | {self.input: self.at.input_offset}

    def take(
        self, source: TopicPartition, records: Records | None, end: int, into: Transaction
    ) -> None:
        """Score the records, after which the source stands at `end`."""
        if records:
            self.taken += len(records.data)
            self.stale = True
        if source == self.inbox:
            for kind, run in _runs(records) if records else ():
                self._obey(kind, run, into)
            self.at.routed_offset = end
        elif not self.at.routed:
            parts = records.split(self.at.history_end) if records else ()
            for part, quiet in zip(parts, (True, False), strict=False):
                if part and not self._score(part, quiet, into):
                    self.at.input_offset = int(part.offsets[0])
                    self.start_routing(UNKEYED, into)
                    return
            self.at.input_offset = end

    def finish(self, into: Transaction) -> None:
        """End the round. Time passes only for a partition that has nothing left to read."""
        ends = self.context.ends
        caught_up = not self.at.routed and ends.reached(self.input, self.at.input_offset)
        if caught_up and ends.steady and ends.time >= self._ticked + TICK_SECONDS:
            self._tick(self.at.input_offset, ends.time, into)
        into.offsets |= self.offsets

    def adopt_settings(self, into: Transaction) -> None:
        """The replay used the checkpoint's settings. From here on today's apply."""
        settings = self.context.settings
        outcome = self.detector.reconfigure(settings, partitions=self.context.topics.partitions)
        self._publish(outcome, into)
        reading = {name: getattr(settings, name) for name in fields(InputSettings)}
        self.urgent |= outcome.changed or seal(reading) != seal(self.at.reading)
        self.at.reading = reading

    def start_routing(self, cause: str, into: Transaction) -> None:
        log.info("%s, so events now go through %s.", cause, self.inbox.topic)
        topics = self.context.topics
        into.messages += [
            record(topics.routed(n), state.ROUTE, b"") for n in range(topics.partitions)
        ]
        self._hand_over(into)

    @property
    def due(self) -> bool:
        """Small state is saved often, and large state once three times its size has come in."""
        topics, age = self.context.topics, time.monotonic() - self._saved
        limit = min(self.context.settings.checkpoint_interval, topics.retention_seconds / 10)
        affordable = self.size * topics.partitions / IDLE_BYTES_PER_SECOND
        return self.stale and (
            age >= limit
            or self.taken >= topics.retention_bytes / 4
            or (age >= SHORTEST_INTERVAL and (age >= affordable or self.taken >= 3 * self.size))
        )

    def checkpoint(self, into: Transaction) -> None:
        """Being one transaction, it replaces the last checkpoint whole or not at all."""
        snapshot = snapshots.dump(self.detector)
        self.at.head = snapshot.head
        written = {state.CHUNK + name.encode(): chunk for name, chunk in snapshot.chunks.items()}
        written[state.MANIFEST] = seal(self.at)
        gone = [state.CHUNK + name.encode() for name in snapshot.gone]
        gone += map(_tick_key, range(self.ticks))
        into.messages += [record(self.store, key, value) for key, value in written.items()]
        into.messages += [record(self.store, key, None) for key in gone]
        into.offsets |= self.offsets
        self.size = sum(map(len, written.values()))
        into.afterwards.append(partial(self.context.metrics.state_bytes.inc, self.size))
        if self.at.routed_offset:
            into.afterwards.append(partial(self._purge, self.at.routed_offset))
        self.urgent = self.stale = False
        self.ticks, self.taken, self._saved = 0, 0, time.monotonic()

    def _score(self, records: Records, quiet: bool, into: Transaction) -> bool:
        """Does nothing, and returns False, if their series may be in other partitions too."""
        context = self.context
        decoded = context.intake.read(records)
        if context.topics.checks_keys and not keyed_by_series(decoded.batch, records.keys):
            return False
        outcome = self.detector.feed(decoded.batch, quiet=quiet)
        self._publish(outcome, into)
        rejects = decoded.rejects + outcome.rejects
        into.messages += dead_letters(context.topics, records, rejects).values()
        context.count(len(records), decoded, into)
        return True

    def _obey(self, kind: bytes | None, records: Records, into: Transaction) -> None:
        if kind != state.FORGET and not self.at.routed:
            self._hand_over(into)
        values = [value or b"" for value in records.values]
        if kind in (state.EVENTS, state.HISTORY):
            batch = unpack(values)
            outcome = self.detector.feed(replace(batch, origins=None), quiet=kind == state.HISTORY)
            self._publish(outcome, into)
            into.messages += routed_letters(self.context.topics, records, batch, outcome.rejects)
        elif kind == state.TIME:
            for offset, value in zip(records.offsets.tolist(), values, strict=True):
                self._tick(offset + 1, unseal(value, float, state.TIME), into)
        elif kind == state.FORGET:
            for value in values:
                outcome = self.detector.forget(unseal(value, str, state.FORGET))
                self._publish(outcome, into)
                if outcome.changed:
                    log.info("Partition %d has forgotten a series, as asked.", self.number)
            self.urgent = True

    def _tick(self, offset: int, now: float, into: Transaction) -> None:
        partition, when = self.context.paged
        tick = Tick(offset, now, partition != self.number and now - when < PAGE_SECONDS)
        outcome = self.detector.tick(tick.time, paged=tick.paged)
        self._ticked = now
        if outcome.changed:
            self._publish(outcome, into)
            into.messages.append(record(self.store, _tick_key(self.ticks), seal(tick)))
            self.ticks += 1
            self.stale = True
        if any(alert.kind == "silence" and alert.severity == "page" for alert in outcome.alerts):
            self.context.paged = self.number, now

    def _publish(self, outcome: Outcome, into: Transaction) -> None:
        topic, count = self.context.settings.alerts_topic, self.context.topics.alert_partitions
        encode = self._encode
        into.messages += [
            Message(topic, _hash(alert.key) % count, alert.key.encode(), encode(alert))
            for alert in outcome.alerts
        ]
        into.afterwards.append(partial(self.context.metrics.observe, outcome))

    def _hand_over(self, into: Transaction) -> None:
        """Leave the input to the router, and tell it which series already have their home here."""
        store, residents = self.context.topics.router_state, fingerprints(self.detector.keys())
        for start in range(0, len(residents), RESIDENTS_PER_RECORD):
            part = residents[start : start + RESIDENTS_PER_RECORD].tobytes()
            key = state.RESIDENTS + b"%d/%d" % (self.number, start)
            into.messages.append(record(store, key, seal(part)))
        handover = seal(Handover(self.at.input_offset, self.at.history_end))
        into.messages.append(record(store, state.HANDOVER + b"%d" % self.number, handover))
        into.offsets |= self.offsets
        self.at.routed = self.urgent = True

    def _purge(self, offset: int) -> None:
        try:
            self.context.admin.delete_records({self.inbox: offset})
        except KafkaError as error:
            log.warning("Cannot trim %s, which grows until that works: %s", self.inbox.topic, error)


def _runs(records: Records) -> Iterator[tuple[bytes | None, Records]]:
    """Of records with the same key."""
    start = 0
    for key, run in groupby(records.keys):
        yield key, records[start : (start := start + len(list(run)))]


def _tick_key(number: int) -> bytes:
    return state.TICK + b"%010d" % number


@lru_cache(1 << 16)
def _hash(key: str) -> int:
    """That of Kafka's own partitioner, which kafka-python is slow to work out."""
    return int(murmur2(key.encode())) & 0x7FFFFFFF
