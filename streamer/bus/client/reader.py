"""Reading partitions from chosen offsets, apart from any group."""

import contextlib
import logging
import time
from collections.abc import Iterator
from typing import Any

from kafka import TopicPartition
from kafka.errors import KafkaTimeoutError, OffsetOutOfRangeError

from streamer.bus.client import connection
from streamer.bus.client.records import Records, WholeBatches, columns
from streamer.config.kafka import KafkaSettings
from streamer.metrics import Metrics

log = logging.getLogger(__name__)
GRACE_SECONDS = 10.0


class Reader:
    """Follows partitions, and knows where it stands in each."""

    def __init__(self, settings: KafkaSettings, metrics: Metrics, **options: Any) -> None:
        self.positions: dict[TopicPartition, int] = {}  # past markers and aborted records too
        self.jumped: set[TopicPartition] = set()  # where records went missing
        self._metrics = metrics
        self._consumer = connection.consumer(settings, auto_offset_reset="none", **options)
        self._consumer._fetcher.PartitionRecords = WholeBatches

    def follow(self, offsets: dict[TopicPartition, int]) -> None:
        """Read these and no others. A partition that is followed already keeps its position."""
        if offsets.keys() != self.positions.keys():
            self._consumer.assign(list(offsets))
            for partition in offsets.keys() - self.positions.keys():
                self._consumer.seek(partition, offsets[partition])
            self.positions = {p: self.positions.get(p, offset) for p, offset in offsets.items()}

    def hold(self, partition: TopicPartition, held: bool) -> None:
        (self._consumer.pause if held else self._consumer.resume)(partition)

    def poll(self, seconds: float, end: float = float("inf")) -> dict[TopicPartition, Records]:
        try:
            polled = self._consumer.poll(timeout_ms=max(seconds, 0) * 1000)
        except OffsetOutOfRangeError as error:
            polled = {}
            for partition, offset in error.args[0].items():
                self._jump(partition, offset, end)
        # A batch may begin before the offset that was asked for.
        read = {p: columns(p, batches).split(self.positions[p])[1] for p, batches in polled.items()}
        for partition, state in self._consumer._subscription.assignment.items():
            self.positions[partition] = state.position.offset  # `position()` can block
        return read

    def span(self, partition: TopicPartition, start: int, end: int) -> Iterator[Records]:
        """The committed records from `start` to before `end`. Some parts may be empty."""
        self.follow({})
        self.follow({partition: start})
        while self.positions[partition] < end:
            # The last offsets may be markers, which `poll` passes without returning.
            records = self.poll(0.01, end).get(partition) or columns(partition, [])
            if self.positions[partition] < start:  # the topic was replaced, and `end` is not in it
                break
            yield records.split(end)[0]
        self.follow({})

    def close(self) -> None:
        self._consumer.close(timeout_ms=1000)

    def _jump(self, partition: TopicPartition, offset: int, end: float) -> None:
        first = self._consumer.beginning_offsets([partition])[partition]
        name = f"{partition.topic}[{partition.partition}]"
        if first > offset:
            lost = int(min(first, end)) - offset
            self._metrics.gaps.inc(lost)
            log.warning(
                "A gap in %s: %d offsets from %d were deleted while still needed. "
                "Going on without them. Raise the topic's retention.",
                *(name, lost, offset),
            )
        else:
            log.warning("%s ends before offset %d, so it is read from its start.", name, offset)
        self._consumer.seek(partition, first)
        self.jumped.add(partition)


class Ends:
    """Where partitions ended a moment ago, by the broker's word: an outage is never a lull."""

    def __init__(self, settings: KafkaSettings, after_failure: bool) -> None:
        self.offsets: dict[TopicPartition, int] = {}
        self.time = 0.0 if after_failure else time.time()  # on the wall clock
        self._steady_from = 0.0
        # A connection of its own, or each answer would queue behind a waiting fetch.
        self._consumer = connection.consumer(settings)

    def update(self, partitions: list[TopicPartition]) -> bool:
        """Whether Kafka answered. An open transaction ends a partition, as it does for a reader."""
        now = time.time()
        # The client raises KeyError while it knows the leaders of only some.
        with contextlib.suppress(KafkaTimeoutError, KeyError):
            self.offsets = self._consumer.end_offsets(partitions, timeout_ms=2000)
            if now - self.time > GRACE_SECONDS / 2:
                self._steady_from = now + GRACE_SECONDS
            self.time = now
        return self.time == now

    @property
    def steady(self) -> bool:
        """Whether producers have had time to reconnect since Kafka was last out of touch."""
        return self.time >= self._steady_from

    def reached(self, partition: TopicPartition, offset: int) -> bool:
        return partition in self.offsets and offset >= self.offsets[partition]

    def close(self) -> None:
        self._consumer.close(timeout_ms=1000)
