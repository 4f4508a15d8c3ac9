"""Asking a group's workers to erase series."""

import contextlib
import time
from collections.abc import Sequence

from kafka import TopicPartition
from kafka.errors import KafkaError

from streamer.bus.client import connection
from streamer.bus.client.cluster import Cluster
from streamer.bus.state import entries
from streamer.config.service import ServiceSettings
from streamer.errors import StreamerError


def forget(settings: ServiceSettings, keys: Sequence[str], seconds: float) -> bool:
    """True if the workers did it in time. If not, the request waits in Kafka until they do."""
    topic, group = settings.routed_topic, settings.group
    try:
        with (
            Cluster(settings) as cluster,
            contextlib.closing(connection.producer(settings)) as producer,
        ):
            if not (found := cluster.topics([topic])):
                raise StreamerError(f"The group {group!r} has stored nothing. Correct group.")
            # Only the detectors know where a series lives, so each is asked.
            sent = {
                TopicPartition(topic, number): [
                    producer.send(topic, entries.seal(key), entries.FORGET, partition=number)
                    for key in keys
                ]
                for number in range(found[topic].partitions)
            }
            last = {
                inbox: max(f.get(30).offset for f in futures) for inbox, futures in sent.items()
            }
            deadline = time.monotonic() + seconds
            while True:
                done = cluster.group_offsets(group)
                if all(inbox in done and done[inbox].offset > last[inbox] for inbox in last):
                    return True
                if not time.monotonic() < deadline:
                    return False
                time.sleep(0.1)
    except KafkaError as error:
        raise StreamerError(f"Kafka did not take the request: {error}. Try again.") from None
