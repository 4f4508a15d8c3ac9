"""How far the partitions reach, and so how far behind a worker is, in offsets and in time."""

import time
from collections import deque

from kafka import TopicPartition

from streamer.bus.client.cluster import END, PASSING, STABLE_END, Cluster, TopicChanged

GRACE_SECONDS = 10.0  # that producers get to reconnect after an outage
ANSWER_SECONDS = 2.0
MARK_SECONDS = 0.25
MAX_MARKS = 256  # for each partition. For one that is further behind, no time passes.


class Ends:
    """The ends of partitions, as the brokers last gave them.

    A reader of committed records can get as far as the stable end, where the oldest open
    transaction starts. Records may wait behind that, up to the high watermark. Only the broker
    can tell that there is nothing left to read, since an outage also looks like a quiet topic.
    """

    def __init__(self, cluster: Cluster, after_failure: bool) -> None:
        self.stable: dict[TopicPartition, int] = {}
        self.time = 0.0 if after_failure else time.time()  # of the last answer, on the wall clock
        self._cluster = cluster
        self._steady_from = 0.0
        self._marked = -MARK_SECONDS
        # High watermarks, each with the last time at which it stood. Both rise along a queue.
        self._marks: dict[TopicPartition, deque[tuple[int, float]]] = {}

    def update(self, partitions: list[TopicPartition]) -> bool:
        """Ask the brokers. Returns False if they do not answer."""
        now = time.time()
        try:
            self.stable = self._cluster.offsets_once(partitions, STABLE_END, ANSWER_SECONDS)
            if time.monotonic() >= self._marked + MARK_SECONDS:
                self._mark(self._cluster.offsets_once(partitions, END, ANSWER_SECONDS), now)
        except (*PASSING, TopicChanged):  # the worker looks for changed topics by itself
            return False
        if now - self.time > GRACE_SECONDS / 2:
            self._steady_from = now + GRACE_SECONDS
        self.time = now
        return True

    def reached(self, partition: TopicPartition, offset: int) -> bool:
        """True if nothing more could be read after this offset, when the brokers last answered."""
        return partition in self.stable and offset >= self.stable[partition]

    def lag(self, partition: TopicPartition, offset: int) -> int:
        """The offsets after this one, including those behind an open transaction."""
        marks = self._marks.get(partition)
        return max(offset, self.stable.get(partition, 0), marks[-1][0] if marks else 0) - offset

    def read_until(self, partition: TopicPartition, offset: int) -> float:
        """The latest time at which the partition had no record at or after this offset.

        A series that has not been heard from by this offset was really silent until then. The
        result is 0 if there is no such time, or if producers may still have been reconnecting.
        """
        marks = self._marks.get(partition) or deque([(0, 0.0)])
        while len(marks) > 1 and marks[1][0] <= offset:
            marks.popleft()
        end, when = marks[0]
        return when if end <= offset and when >= self._steady_from else 0.0

    def _mark(self, ends: dict[TopicPartition, int], now: float) -> None:
        self._marked = time.monotonic()
        self._marks = {p: self._marks.get(p) or deque(maxlen=MAX_MARKS) for p in ends}
        for partition, end in ends.items():
            marks = self._marks[partition]
            while marks and marks[-1][0] >= end:
                marks.pop()
            marks.append((end, now))
