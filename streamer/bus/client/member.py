"""Membership of the consumer group, which decides who owns each partition."""

import contextlib
import re
import uuid
from typing import Any

from kafka import TopicPartition
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.errors import CommitFailedError

from streamer.bus.client import connection
from streamer.config.service import ServiceSettings


def new_name(settings: ServiceSettings) -> str:
    """A worker's transactional id, and its client id in the group."""
    return f"{settings.group}-{uuid.uuid4().hex}"


class Member:
    """Owns partitions but reads none, so a rebalance can move no position under a reader."""

    def __init__(self, settings: ServiceSettings, name: str) -> None:
        self.settings = settings
        self.owned: set[int] = set()
        self.generation: Any = None  # what commits are fenced by; None while the group re-forms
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
        """Take part in any rebalance. Returns the partitions whose state in memory is now void.

        Nothing may be uncommitted at this point, and no work may follow without a `generation`.
        """
        self.generation = None
        if self._last and self._consumer.group_metadata().generation_id < 0:
            raise CommitFailedError("the group has evicted this worker")
        # Unlike the consumer's `poll`, this waits for a join, fetches nothing, and returns at once
        # when there is no join. One that ended between two short polls would be sent again.
        if not self._consumer._coordinator.poll(timeout_ms=2000):
            return set()
        now, last, before = self._consumer.group_metadata(), self._last, self.owned
        if now.generation_id < 0:  # which the broker would not fence
            return set()
        self.owned = {partition.partition for partition in self._consumer.assignment()}
        self.generation = self._last = now
        skipped = last and now.generation_id - last.generation_id not in (0, 1)
        if skipped or (last and now.member_id != last.member_id):
            # Others may have had its partitions meanwhile. The client has claimed them all the
            # same, which can leave one with no owner until the next rebalance.
            self._consumer._coordinator.request_rejoin()
            return before
        return before - self.owned

    def committed(self, partition: TopicPartition) -> int | None:
        """Waits until no open transaction holds an offset for the partition."""
        return self._consumer.committed(partition, timeout_ms=30_000)  # type: ignore[no-any-return]

    def fence_departed(self, admin: Any) -> None:
        """Abort what dead workers left open, which would block all readers until it timed out."""
        group = self.settings.group
        listed = admin.list_transactions(state_filters=["Ongoing"]).values()
        names = {listing.transactional_id for listings in listed for listing in listings}
        names -= {
            member["client_id"] for member in admin.describe_groups([group])[group]["members"]
        }
        for name in filter(re.compile(re.escape(group) + "-[0-9a-f]{32}").fullmatch, names):
            producer = connection.producer(self.settings, transactional_id=name)
            with contextlib.closing(producer):
                producer.init_transactions()

    def close(self) -> None:
        self._consumer.close(timeout_ms=2000)
