"""Membership of the consumer group, which decides who owns each partition."""

import contextlib
import re
import uuid
from typing import Any

from kafka import TopicPartition
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.errors import CommitFailedError, UnsupportedVersionError

from streamer.bus.client import connection, internals
from streamer.bus.client.cluster import Cluster
from streamer.bus.client.positions import Committed
from streamer.config.service import ServiceSettings


def new_name(settings: ServiceSettings) -> str:
    """A worker's transactional id, which is also its client id in the group."""
    return f"{settings.group}-{uuid.uuid4().hex}"


class Member:
    """Owns partitions but reads none, so that a rebalance cannot move a reader's position."""

    def __init__(self, settings: ServiceSettings, name: str) -> None:
        self.settings, self._name = settings, name
        self.owned: set[int] = set()
        # The broker refuses a commit with an outdated generation. None while the group re-forms.
        self.generation: Any = None
        self._last: Any = None
        self._consumer = connection.consumer(
            settings,
            group_id=settings.group,
            client_id=name,
            partition_assignment_strategy=[CooperativeStickyAssignor],
            session_timeout_ms=int(settings.session_timeout * 1000),
            heartbeat_interval_ms=min(500, int(settings.session_timeout * 200)),
            metadata_max_age_ms=5000,
        )
        # Without this it would lead its first generation with no partitions to give out.
        self._consumer.partitions_for_topic(settings.input_topic)
        self._consumer.subscribe([settings.input_topic])

    def poll(self) -> set[int]:
        """Take part in any rebalance. Returns the partitions whose state must now be dropped.

        Nothing may be uncommitted at this point, and no work may follow without a `generation`.
        """
        self.generation = None
        if self._last and self._consumer.group_metadata().generation_id < 0:
            raise CommitFailedError("the group has evicted this worker")
        if not internals.join_group(self._consumer, seconds=2):
            return set()
        now, last, before = self._consumer.group_metadata(), self._last, self.owned
        if now.generation_id < 0:  # the broker would accept any commit with that
            return set()
        self.owned = {partition.partition for partition in self._consumer.assignment()}
        self.generation = self._last = now
        skipped = last and now.generation_id - last.generation_id not in (0, 1)
        if skipped or (last and now.member_id != last.member_id):
            # This worker has missed a generation, in which others may have had its partitions.
            # The client claimed them all the same, which can leave one without any owner.
            internals.request_rejoin(self._consumer)
            return before
        return before - self.owned

    def committed(self, partition: TopicPartition) -> Committed | None:
        """The group's offset. This waits until no open transaction holds one for the partition."""
        stored = self._consumer.committed(partition, metadata=True, timeout_ms=30_000)
        return Committed.read(stored) if stored else None

    def fence_departed(self, cluster: Cluster) -> None:
        """Abort what dead workers left open, which would block all readers until it timed out."""
        group = self.settings.group
        try:
            listed = cluster.ask(lambda: cluster.admin.list_transactions(state_filters=["Ongoing"]))
        except UnsupportedVersionError:  # such a service aborts them after `transaction_timeout`
            return
        ours = re.compile(re.escape(group) + "-[0-9a-f]{32}")
        names = {each.transactional_id for listings in listed.values() for each in listings}
        if not (names := set(filter(ours.fullmatch, names))):
            return
        members = {member["client_id"] for member in cluster.group(group)["members"]}
        if self._name not in members:
            raise CommitFailedError("the group has evicted this worker")
        for name in names - members:
            producer = connection.producer(self.settings, transactional_id=name)
            with contextlib.closing(producer):
                producer.init_transactions()

    def close(self) -> None:
        self._consumer.close(timeout_ms=2000)
