"""Copies of a group's detectors as they are now, made without joining the group or writing to it.

A copy is restored as a worker would restore it, from the checkpoint and a replay. It also takes
the commands that still wait for a worker.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple, Self, TypeVar

from kafka import TopicPartition

from streamer.bus.client.cluster import END, FIRST, STABLE_END, Cluster, label
from streamer.bus.client.positions import Committed, Position
from streamer.bus.client.reader import PartitionReader
from streamer.bus.client.records import RecordColumns
from streamer.bus.commands.inboxes import require_group
from streamer.bus.routing.merge import Merge
from streamer.bus.runtime.steps import (
    InboxSource,
    Step,
    change_of_mutes,
    replay_source,
    replayed,
    take_step,
)
from streamer.bus.runtime.worker import RESTORE, read_limits
from streamer.bus.state import entries
from streamer.bus.state.entries import Command, InboxNote, Manifest, Stored
from streamer.bus.state.loading import Checkpoint, load_checkpoint
from streamer.config.settings import RunSettings
from streamer.detector import Detector, Mute
from streamer.errors import StreamerError
from streamer.metrics import Metrics

Result = TypeVar("Result")
ATTEMPTS = 5


class Overtaken(StreamerError):
    """A worker has written a newer checkpoint, and Kafka has deleted what the older one needed."""


class Replica(NamedTuple):
    detector: Detector
    input_topic: str | None  # None until a worker has had the partition


class Replicas:
    def __init__(self, cluster: Cluster, settings: RunSettings) -> None:
        self._cluster, self._settings = cluster, settings
        self._inboxes = require_group(cluster, settings)
        self.partitions = self._inboxes.partitions
        limits = read_limits(settings)
        self._reader = PartitionReader(settings, cluster, Metrics(), limits, **RESTORE)

    def restore(self, number: int) -> Replica:
        return _retried(lambda: self._restore(number))

    def mutes(self) -> list[Mute]:
        """Every detector has them all, so this reads the first, and replays none of its events."""
        return _retried(self._mutes)

    def saved_keys(self) -> Iterator[list[str]]:
        """The keys in each partition's last checkpoint, which takes no replay."""
        for number in range(self.partitions):
            if checkpoint := _retried(partial(self._checkpoint, number)):
                yield checkpoint.detector.keys()

    def stored(self, number: int) -> Stored:
        """A partition of the state topic. The routers' has the number `partitions`."""
        stored: Stored = {}
        if self._cluster.topics([self._settings.state_topic]):
            store = TopicPartition(self._settings.state_topic, number)
            for records in self.records(store):
                entries.compact(stored, records)
        return stored

    def records(
        self, partition: TopicPartition, start: int = 0, end: int | None = None
    ) -> Iterator[RecordColumns]:
        """What the partition still has between these offsets, up to any open transaction."""
        first, stable = (self._cluster.offset(partition, bound) for bound in (FIRST, STABLE_END))
        end = stable if end is None else min(end, stable)
        for piece in self._reader.span(partition, Position(max(start, first)), end):
            if piece.jumped:
                raise Overtaken(f"{label(partition)} keeps changing as it is read. Try again.")
            yield piece.records

    def latest(self, topic: str, number: int, count: int) -> Iterator[RecordColumns]:
        """About so many of a partition's last records, or none if there is no such topic."""
        if self._cluster.topics([topic]):
            partition = TopicPartition(topic, number)
            with suppress(Overtaken):
                yield from self.records(partition, self._cluster.offset(partition, END) - count)

    def _restore(self, number: int) -> Replica:
        # The offsets come first, so that the log has every tick and command up to them.
        committed = self._cluster.group_offsets(self._settings.group)
        if not (checkpoint := self._checkpoint(number)):
            detector = Detector(self._settings, partitions=self.partitions)
            _take(detector, replayed(InboxSource(Merge()), self._inbox(number, None), []))
            return Replica(detector, None)
        source = TopicPartition(checkpoint.manifest.input_topic, number)
        for leg, until in checkpoint.legs():
            reached = committed[source].offset if source in committed else 0
            self._replay(number, leg, until.input.offset if until else reached, until)
        return Replica(checkpoint.detector, source.topic)

    def _replay(self, number: int, leg: Checkpoint, reached: int, until: Manifest | None) -> None:
        """`reached` is the input's offset. The last leg has no `until`, and takes all the inbox."""
        at, detector, logged, *_ = leg
        inbox = self._inbox(number, leg.inbox, until.inbox.offset if until else None)
        if not at.routed:
            source = TopicPartition(at.input_topic, number)
            end = max([reached, *(step.offset for step in logged)])
            found = self._cluster.topics([source.topic]).get(source.topic)
            same = found and at.input.topic_id in ("", found.id)
            records = self.records(source, at.input.offset, end) if same else ()
            _take(detector, replayed(replay_source(leg), records, logged))
        _take(detector, replayed(InboxSource(leg.merge), inbox, logged if at.routed else []))

    def _mutes(self) -> list[Mute]:
        checkpoint = self._checkpoint(0)
        detector = checkpoint.detector if checkpoint else Detector()
        for records in self._inbox(0, checkpoint.manifest.inbox if checkpoint else None):
            for kind, value in zip(records.keys, records.values, strict=True):
                if kind in (entries.MUTE, entries.UNMUTE):
                    detector.mute(change_of_mutes(Command(0, 0, kind, value or b"")))
        return detector.mutes

    def _checkpoint(self, number: int) -> Checkpoint | None:
        store = TopicPartition(self._settings.state_topic, number)
        if not self._cluster.topics([store.topic]):
            return None
        inbox = TopicPartition(self._settings.routed_topic, number)
        stored = self._cluster.group_offsets(self._settings.group).get(inbox)
        hint = InboxNote.of(stored and Committed.read(stored)).hint
        offsets = range(*(self._cluster.offset(store, bound) for bound in (FIRST, STABLE_END)))
        loading = load_checkpoint(partial(self.records, store), offsets, hint)
        try:
            while True:
                next(loading)
        except StopIteration as done:
            return done.value.checkpoint if done.value else None
        except StreamerError as error:
            # Compaction may have removed chunks as they were read, which looks like damage.
            raise Overtaken(f"Cannot read {label(store)}. {error}") from None

    def _inbox(
        self, number: int, start: Position | None, end: int | None = None
    ) -> Iterator[RecordColumns]:
        inbox = TopicPartition(self._settings.routed_topic, number)
        if not start or start.topic_id not in ("", self._inboxes.id):
            return self.records(inbox) if end is None else iter(())
        if self._cluster.offset(inbox, FIRST) > start.offset:
            raise Overtaken(f"{label(inbox)} has lost records that are still needed. Try again.")
        return self.records(inbox, start.offset, end)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._reader.close()


def _take(detector: Detector, steps: Iterable[Step | None]) -> None:
    for step in steps:
        for _ in () if step is None else take_step(detector, step, quiet=True):
            pass


def _retried(read: Callable[[], Result]) -> Result:
    for _ in range(ATTEMPTS - 1):
        with suppress(Overtaken):
            return read()
    return read()
