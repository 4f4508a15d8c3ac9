"""Whether a group must switch to routing. Each function gives the cause for the log, or None."""

from functools import cached_property, partial

from kafka import TopicPartition

from streamer.bus.client.cluster import FIRST, STABLE_END
from streamer.bus.client.reader import PartitionReader
from streamer.bus.runtime.context import Context
from streamer.bus.runtime.decoding import decode, keyed_by_series
from streamer.detector import Detector
from streamer.errors import StreamerError
from streamer.events import Batch
from streamer.formats.decoder import Decoder
from streamer.formats.records.byte_column import ByteColumn

UNKEYED = "Some records are not keyed by their series"
MOVED = "Producers have begun to send some series to other partitions"
SAMPLE = 100  # offsets at each end of each partition


def cause_in_records(
    context: Context, number: int, detector: Detector, batch: Batch, record_keys: ByteColumn
) -> str | None:
    """Why the series of these events may be in other partitions too, if they may."""
    if not context.topics.checks_keys:
        return None
    if not keyed_by_series(batch, record_keys):
        return UNKEYED
    new_keys = list(detector.unknown(batch.keys))
    return MOVED if context.placement.has_moved(number, new_keys) else None


class StartCheck:
    """What a worker can tell before it reads a partition."""

    def __init__(self, context: Context, reader: PartitionReader) -> None:
        self._context, self._reader = context, reader
        self.was_routed = False  # True if the group routed before it lost its state

    def cause(self) -> str | None:
        """Why a partition may not be scored where it is, if that can be told beforehand."""
        settings, topics = self._context.settings, self._context.topics
        if topics.found[settings.input_topic].partitions > topics.partitions:
            if settings.route == "never":
                raise StreamerError(
                    f"The topic {settings.input_topic!r} has gained partitions, so its series have "
                    "moved. Set route to auto, which takes each to the window that it has."
                )
            return "The input has gained partitions"
        if settings.route == "always":
            return "The setting route is always"
        if topics.compacted:
            return "The input is compacted and cannot be replayed"
        if self.was_routed:
            return "The group routed before it lost its state"
        return self._sampled_cause if topics.checks_keys else None

    @cached_property
    def _sampled_cause(self) -> str | None:
        """Look at both ends of what is unread, lest keyed partitions run ahead of the others."""
        topics, decoder = self._context.topics, Decoder(self._context.settings)
        inputs = list(map(topics.input, range(topics.partitions)))
        firsts = self._context.cluster.offsets(inputs, FIRST)
        committed = self._context.cluster.group_offsets(topics.settings.group)
        homes: dict[str, TopicPartition] = {}
        for source, end in self._context.cluster.offsets(inputs, STABLE_END).items():
            unread = max(firsts[source], committed[source].offset if source in committed else 0)
            for start in {unread, max(firsts[source], end - SAMPLE)}:
                position = topics.position(source, start)
                pieces = self._reader.span(source, position, min(start + SAMPLE, end))
                for records in (piece.records for piece in pieces if piece.records):
                    read = partial(decode, decoder, self._context.schemas.try_for(records))
                    if not keyed_by_series(read(records).batch, records.keys):
                        return UNKEYED
                    keys = read(records.split(unread)[1]).batch.keys
                    if any(homes.setdefault(key, source) != source for key in keys):
                        return MOVED
        return None
