"""Reading partitions from chosen positions, apart from any group, and noticing what is missing."""

import logging
import math
from collections.abc import Iterator
from typing import NamedTuple

from kafka import TopicPartition
from kafka.errors import KafkaError, OffsetOutOfRangeError

from streamer.bus.client import connection, internals
from streamer.bus.client.batches import Malformed, committed_batches, next_offset
from streamer.bus.client.cluster import FIRST, Cluster, TopicChanged, label
from streamer.bus.client.positions import Position
from streamer.bus.client.records import ReadLimits, RecordColumns, no_records, pieces
from streamer.config.kafka import KafkaSettings
from streamer.errors import StreamerError
from streamer.metrics import Metrics

log = logging.getLogger(__name__)


class Piece(NamedTuple):
    """Consecutive committed records. It is empty if only markers and aborted records were read."""

    records: RecordColumns
    end: Position
    jumped: bool = False  # True if records are lost, so that a replay would not get to `end`

    @property
    def partition(self) -> TopicPartition:
        return self.records.source

    @property
    def start(self) -> Position:
        """The position of the first record. There must be one."""
        return Position(int(self.records.offsets[0]), self.end.topic_id, self.end.epoch)


class PartitionReader:
    """Follows partitions, and hands out their records in pieces of a bounded size."""

    def __init__(
        self,
        settings: KafkaSettings,
        cluster: Cluster,
        metrics: Metrics,
        limits: ReadLimits,
        **options: int,
    ) -> None:
        self.positions: dict[TopicPartition, Position] = {}  # after the pieces handed out
        self._cluster, self._metrics, self._limits = cluster, metrics, limits
        self._held: set[TopicPartition] = set()
        self._fetched: dict[TopicPartition, Iterator[Piece]] = {}  # and not yet handed out
        self._put_back: dict[TopicPartition, Piece] = {}
        self._consumer = connection.consumer(settings, auto_offset_reset="none", **options)
        internals.fetch_raw(self._consumer, next_offset)
        internals.receive_in_bulk(self._consumer)

    def follow(self, positions: dict[TopicPartition, Position]) -> None:
        """Read these partitions and no others. One that is followed already keeps its position."""
        if positions.keys() != self.positions.keys():
            self._consumer.assign(list(positions))
            for partition in positions.keys() - self.positions.keys():
                self._consumer.seek(partition, positions[partition].offset)
            self.positions = {p: self.positions.get(p, given) for p, given in positions.items()}
            self._fetched = {p: rest for p, rest in self._fetched.items() if p in positions}
            self._put_back = {p: rest for p, rest in self._put_back.items() if p in positions}
            self._held &= positions.keys()

    def hold(self, partitions: set[TopicPartition]) -> None:
        """Pause these partitions, and resume any others."""
        if partitions or self._held:
            self._consumer.pause(*partitions)
            self._consumer.resume(*self._held - partitions)
            self._held = partitions

    def poll(self, seconds: float, end: float = math.inf) -> Iterator[Piece]:
        """At most one piece of each partition. Those that the caller does not take come next time.

        Deleted records count as lost only if they lie before `end`.
        """
        if self._fetched.keys() <= self._held:
            self._fetch(seconds, end)
        for partition in [each for each in self._fetched if each not in self._held]:
            rest = self._fetched.pop(partition)
            if piece := self._put_back.pop(partition, None) or next(rest, None):
                self._fetched[partition] = rest  # at the back, so that the partitions take turns
                self.positions[partition] = piece.end
                yield piece

    def put_back(self, rest: Piece) -> None:
        """Hand out this end of the latest piece again, ahead of what follows it."""
        partition = rest.partition
        self.positions[partition] = rest.start
        self._put_back[partition] = rest

    def span(self, partition: TopicPartition, start: Position, end: int) -> Iterator[Piece]:
        """The records from `start` to before `end`. While it waits, it yields empty pieces."""
        self.follow({})
        self.follow({partition: start})
        while (before := self.positions[partition]).offset < end:
            piece = next(self.poll(0.01, end), None) or Piece(no_records(partition), before)
            if piece.end.offset < before.offset:
                raise KafkaError(f"{label(partition)} was truncated while it was being restored")
            yield piece._replace(records=piece.records.split(end)[0])
        self.follow({})

    def undo_truncation(self, partition: TopicPartition, position: Position) -> Position:
        """The same position, or else the point before it where today's log has diverged."""
        found = self._cluster.topics([partition.topic]).get(partition.topic)
        if not found or position.topic_id not in ("", found.id):
            raise TopicChanged(partition.topic, replaced=bool(found))
        end = self._cluster.end_of_epoch(partition, position.epoch)
        if end >= position.offset:
            return position
        self._metrics.disrupted("truncation", lost=position.offset - end)
        log.warning(
            "%s was truncated at offset %d, as by an unclean leader election. Kafka has lost %d "
            "offsets that were already read. Going on from where the logs diverge.",
            *(label(partition), end, position.offset - end),
        )
        return position.at(end)

    def close(self) -> None:
        self._consumer.close(timeout_ms=1000)

    def _fetch(self, seconds: float, end: float) -> None:
        try:
            polled = self._consumer.poll(timeout_ms=max(seconds, 0) * 1000)
        except OffsetOutOfRangeError as error:
            for partition in error.args[0]:
                self._fetched[partition] = self._out_of_range(partition, end)
        else:
            for partition, fetched in polled.items():
                self._fetched[partition] = self._parse(partition, fetched)
            if polled:
                internals.fetch_ahead(self._consumer)

    def _parse(
        self, partition: TopicPartition, fetched: list[internals.Fetched]
    ) -> Iterator[Piece]:
        try:
            batches = (batch for each in fetched for batch in committed_batches(*each))
            for records, offset, epoch in pieces(partition, batches, self._limits):
                position = self.positions[partition]
                # Only a new leader can have put other records in place of those that were read.
                new_leader = position.epoch not in (-1, epoch)
                if new_leader and (sound := self.undo_truncation(partition, position)) != position:
                    yield self._jump(partition, sound)
                    return
                if offset > position.offset:  # a batch may start before what was asked for
                    unread = records.split(position.offset)[1]
                    yield Piece(unread, Position(offset, position.topic_id, epoch))
        except Malformed as error:
            raise StreamerError(
                f"Cannot read {label(partition)} after offset {self.positions[partition].offset}: "
                f"{error}. Repair the log, or delete those records with kafka-delete-records.sh."
            ) from None

    def _out_of_range(self, partition: TopicPartition, end: float) -> Iterator[Piece]:
        position = self.undo_truncation(partition, self.positions[partition])
        first = self._cluster.offset(partition, FIRST)
        if first > position.offset:
            lost = int(min(first, end)) - position.offset
            self._metrics.disrupted("retention", lost=lost)
            log.warning(
                "A gap in %s: %d offsets from %d were deleted while still needed. "
                "Going on without them. Raise the topic's retention.",
                *(label(partition), lost, position.offset),
            )
            position = position.at(first)
        yield self._jump(partition, position)

    def _jump(self, partition: TopicPartition, position: Position) -> Piece:
        self._consumer.seek(partition, position.offset)
        return Piece(no_records(partition), position, jumped=True)
