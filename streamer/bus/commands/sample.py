"""A look at the input topic that changes nothing: no group is joined, and no topic made."""

from contextlib import closing
from typing import NamedTuple

from kafka import TopicPartition

from streamer.bus.client.cluster import FIRST, STABLE_END, Cluster
from streamer.bus.client.positions import Position
from streamer.bus.client.reader import PartitionReader
from streamer.bus.client.records import KafkaRecord
from streamer.bus.runtime.worker import RESTORE, read_limits
from streamer.config.settings import RunSettings
from streamer.metrics import Metrics

SAMPLE_BYTES = 64 << 20


class InputSample(NamedTuple):
    offsets: int  # that the topic holds
    records: list[KafkaRecord]  # the latest of each partition, in their order


def sample(cluster: Cluster, settings: RunSettings, partitions: int, size: int) -> InputSample:
    wanted = [TopicPartition(settings.input_topic, number) for number in range(partitions)]
    firsts, ends = cluster.offsets(wanted, FIRST), cluster.offsets(wanted, STABLE_END)
    filled = [partition for partition in wanted if firsts[partition] < ends[partition]]
    each = max(size // max(len(filled), 1), 2)  # the last offset may be a transaction's marker
    records: list[KafkaRecord] = []
    room = SAMPLE_BYTES
    reader = PartitionReader(settings, cluster, Metrics(), read_limits(settings), **RESTORE)
    with closing(reader):
        for partition in filled:
            start = Position(max(ends[partition] - each, firsts[partition]))
            for piece in reader.span(partition, start, ends[partition]):
                records += map(piece.records.record, range(len(piece.records)))
                room -= sum(len(value or b"") for value in piece.records.values)
                if room < 0:
                    break
            if room < 0:
                break
    return InputSample(sum(ends.values()) - sum(firsts.values()), records)
