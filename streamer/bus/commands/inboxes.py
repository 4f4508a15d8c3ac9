"""Sending commands to a group's detectors, each of which has a partition of the routed topic.

A command is durable once it is there. A worker takes it within a round, and a worker that starts
later takes it before any input.
"""

import time
from collections.abc import Iterable, Sequence
from contextlib import closing
from typing import Any

from kafka import TopicPartition

from streamer.bus.client import connection
from streamer.bus.client.cluster import Cluster, TopicInfo
from streamer.bus.client.positions import Committed
from streamer.bus.client.transaction import FLUSH_BYTES, STEP_SECONDS
from streamer.bus.state import entries
from streamer.bus.topics.preparation import prepare_inboxes
from streamer.config.service import ServiceSettings
from streamer.errors import StreamerError


class Inboxes:
    def __init__(self, cluster: Cluster, settings: ServiceSettings) -> None:
        self._cluster, self._settings = cluster, settings
        self.partitions = prepare_inboxes(cluster, settings).partitions
        self._last: dict[TopicPartition, int] = {}  # the offset of the last command to each
        self._erases = False  # True once a request to forget has been sent

    def require_upgrade(self) -> None:
        """A worker of release 0.1.0 knows only `forget`, and would misread any other command."""
        for partition, stored in self._cluster.group_offsets(self._settings.group).items():
            signed = Committed.read(stored).position.topic_id
            if partition.topic == self._settings.routed_topic and not signed:
                raise StreamerError(
                    f"Not every partition of the group {self._settings.group!r} is with a worker "
                    "of this release yet. Upgrade and start its workers, and then try again."
                )

    def send(self, kind: bytes, commands: Iterable[tuple[int, bytes]]) -> None:
        """Write each value to the inbox of that number, and see it acknowledged."""
        topic, size = self._settings.routed_topic, 0
        self._erases |= kind == entries.FORGET
        with closing(connection.producer(self._settings)) as producer:
            sent = []
            for number, value in commands:
                sent.append(producer.send(topic, value, kind, partition=number))
                if (size := size + len(value)) > FLUSH_BYTES:
                    producer.flush(STEP_SECONDS)
                    size = 0
            for written in (future.get(STEP_SECONDS) for future in sent):
                self._last[TopicPartition(topic, written.partition)] = written.offset

    def broadcast(self, kind: bytes, commands: Sequence[object]) -> None:
        values = list(map(entries.seal, commands))
        self.send(kind, ((number, value) for number in range(self.partitions) for value in values))

    def has_workers(self) -> bool:
        return bool(self._cluster.group(self._settings.group)["members"])

    def confirmed(self, seconds: float, *, await_workers: bool = False) -> bool:
        """True once the workers have committed all that was sent, if that is within this time.

        Without `await_workers`, it gives up as soon as the group has none.
        """
        deadline = time.monotonic() + seconds
        while True:
            done = self._cluster.group_offsets(self._settings.group)
            if all(p in done and self._is_done(done[p], last) for p, last in self._last.items()):
                return True
            if not (time.monotonic() < deadline and (await_workers or self.has_workers())):
                return False
            time.sleep(0.1)

    def _is_done(self, stored: Any, last: int) -> bool:
        """A series is forgotten only once a checkpoint without it has replaced the one with it."""
        committed = Committed.read(stored)
        erasing = self._erases and 0 <= entries.InboxNote.of(committed).unerased <= last
        return committed.position.offset > last and not erasing


def require_group(cluster: Cluster, settings: ServiceSettings) -> TopicInfo:
    """Describe the routed topic, which a group has once it has run or been sent a command."""
    if found := cluster.topics([settings.routed_topic]):
        return found[settings.routed_topic]
    raise StreamerError(
        f"The group {settings.group!r} has stored nothing. Start `streamer run`, or correct the "
        "setting group."
    )


def forget(settings: ServiceSettings, keys: Sequence[str], seconds: float) -> bool:
    """True if the workers did it in time. If not, the request waits in Kafka until they do."""
    with Cluster(settings) as cluster:
        require_group(cluster, settings)
        inboxes = Inboxes(cluster, settings)
        inboxes.broadcast(entries.FORGET, keys)  # Only the detectors know where a series lives.
        return inboxes.confirmed(seconds, await_workers=True)
