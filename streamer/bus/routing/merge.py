"""Merging partitions by event time, so that each series comes out in its own order.

Each partition has a queue, and events leave only from its front, so one offset for each partition
is all that a restart needs. Times are compared within a series wherever possible, so that a series
with a wrong clock holds up no other. A "cut" is the count of events that leave a queue.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from hashlib import blake2b
from typing import Any

import numpy as np

from streamer.events import Batch, Floats, Indices

PASSES = 16  # if the cuts have not settled by then, the partitions contradict each other


@lru_cache(1 << 16)
def _fingerprint(key: str) -> bytes:
    return blake2b(key.encode(), digest_size=8).digest()


def fingerprints(keys: Sequence[str]) -> Indices:
    """A number for each series. It decides where state is stored, so it must never change."""
    return np.frombuffer(b"".join(map(_fingerprint, keys)), "<i8")


@dataclass(frozen=True)
class Queue:
    """Events of one partition, in its order."""

    batch: Batch
    offsets: Indices  # of each event's record
    series: Indices  # fingerprints
    arrivals: Floats  # when each was read

    @classmethod
    def of(cls, batch: Batch, offsets: Indices, arrival: float) -> "Queue":
        batch = replace(batch, origins=None)
        return cls(batch, offsets, fingerprints(batch.keys), np.full(len(batch), arrival))

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, part: slice) -> "Queue":
        batch = self.batch.select(part)
        return Queue(batch, self.offsets[part], self.series[part], self.arrivals[part])

    def boundary(self, count: int, side: Any = "left") -> int:
        """The nearest count that splits no record: a lower one, or with "right" a higher one."""
        if count in (0, len(self)):
            return count
        return int(self.offsets.searchsorted(self.offsets[count - (side == "right")], side))


EMPTY = Queue.of(Batch([], np.empty(0), np.empty(0)), np.empty(0, np.int64), 0.0)


def join(queues: Sequence[Queue]) -> Queue:
    return Queue(
        Batch.join([queue.batch for queue in queues]),
        np.concatenate([queue.offsets for queue in queues]),
        np.concatenate([queue.series for queue in queues]),
        np.concatenate([queue.arrivals for queue in queues]),
    )


def backlog_cuts(queues: Sequence[Queue], full: Sequence[bool]) -> list[int]:
    """How many events can leave each queue, while the full ones have more records behind them.

    Half of a full queue stays, to show which times come next. No queue sends events that are much
    later than the earliest of those that stay.
    """
    pairs = list(zip(queues, full, strict=True))
    halves = [(len(queue) + 1) // 2 if more else len(queue) for queue, more in pairs]
    horizon = min(np.median(queue.batch.times) for queue, more in pairs if more)
    timely = [
        min(half, int(np.count_nonzero(queue.batch.times <= horizon)))
        for queue, half in zip(queues, halves, strict=True)
    ]
    # The horizon means nothing where series were sent one after another, each from its own start.
    for limits in (timely, halves):
        if any(cuts := ordered_cuts(queues, limits)):
            return cuts
    return [queue.boundary(limit, "right") for queue, limit in zip(queues, timely, strict=True)]


def ordered_cuts(queues: Sequence[Queue], limits: Sequence[int]) -> list[int]:
    """The largest cuts within the limits that send no event before an earlier one of its series."""
    if not any(limits):
        return list(limits)
    lengths = list(map(len, queues))
    series, shared = _shared(np.concatenate([queue.series for queue in queues]), lengths)
    times = np.where(shared, np.concatenate([queue.batch.times for queue in queues]), -np.inf)
    columns = [np.split(column, np.cumsum(lengths)[:-1]) for column in (series, times)]
    cuts = [queue.boundary(limit) for queue, limit in zip(queues, limits, strict=True)]
    for _ in range(PASSES):
        earliest = np.full(len(series), np.inf)  # of what each series would leave behind
        for cut, its_series, its_times in zip(cuts, *columns, strict=True):
            np.minimum.at(earliest, its_series[cut:], its_times[cut:])
        shorter = []
        for queue, cut, its_series, its_times in zip(queues, cuts, *columns, strict=True):
            early = its_times[:cut] > earliest[its_series[:cut]]
            shorter.append(queue.boundary(int(early.argmax())) if early.any() else cut)
        if shorter == cuts:
            return cuts
        cuts = shorter
    return [0] * len(queues)


def interleave(joined: Queue, lengths: Sequence[int]) -> Indices:
    """The order of event time, except that a series found in one partition keeps its own."""
    series, shared = _shared(joined.series, lengths)
    order = joined.batch.times.argsort(kind="stable")
    places = np.flatnonzero(~shared[order])
    alone = np.flatnonzero(~shared)
    by_series = places[series[order[places]].argsort(kind="stable")]
    order[by_series] = alone[series[alone].argsort(kind="stable")]
    return order


def _shared(prints: Indices, lengths: Sequence[int]) -> tuple[Indices, Any]:
    """For each event, a small number for its series, and whether another queue has it too."""
    series = np.unique(prints, return_inverse=True)[1]
    sources = np.repeat(np.arange(len(lengths)), lengths)
    some_source = np.empty(len(series), np.int64)
    some_source[series] = sources
    shared = np.zeros(len(series), np.bool_)
    shared[series[some_source[series] != sources]] = True
    return series, shared[series]
