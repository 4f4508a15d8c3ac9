"""A look at the input topic that changes nothing: no group is joined, and no topic made."""

import time
from contextlib import closing
from typing import Any, NamedTuple

from kafka import TopicPartition

from streamer.bus.client import connection
from streamer.config.kafka import KafkaSettings


class Sample(NamedTuple):
    offsets: int  # that the topic holds
    records: list[Any]  # the latest of each partition, in their order


def sample(settings: KafkaSettings, partitions: int, size: int) -> Sample:
    wanted = [TopicPartition(settings.input_topic, number) for number in range(partitions)]
    with closing(connection.consumer(settings)) as consumer:
        consumer.assign(wanted)
        firsts, ends = consumer.beginning_offsets(wanted), consumer.end_offsets(wanted)
        unread = [partition for partition in wanted if firsts[partition] < ends[partition]]
        for partition in wanted:
            # Two at least, since the last offset may be a transaction's marker.
            start = ends[partition] - max(size // max(len(unread), 1), 2)
            consumer.seek(partition, max(start, firsts[partition]))
        records = []
        deadline = time.monotonic() + settings.connect_timeout
        while unread and time.monotonic() < deadline:
            for partition, polled in consumer.poll(timeout_ms=100).items():
                records += [record for record in polled if record.offset < ends[partition]]
            unread = [each for each in unread if (consumer.position(each, 0) or 0) < ends[each]]
    return Sample(sum(ends.values()) - sum(firsts.values()), records)
