"""Counting a key's events in buckets of its own time, so that no other key's clock matters."""

import math
from typing import Annotated

from streamer.compile.jit import kernel
from streamer.config.detector import MAX_LATE_BUCKETS
from streamer.detector.series.interval import Clock, advance, reach
from streamer.detector.series.points import Note, Point, emit
from streamer.detector.series.policy import Policy
from streamer.structured import Record, Rows

OPEN_BUCKETS = MAX_LATE_BUCKETS + 2
LONGEST_GAP = 2048  # This many empty buckets of one gap are scored, and the rest are passed over.
HEADROOM = 2 * (LONGEST_GAP + OPEN_BUCKETS)  # The most points that one event can yield.


class Buckets(Record):
    """Buckets are numbered from the epoch."""

    cursor: int  # The oldest open bucket.
    partial: int  # The series' first bucket, which began before its first event.
    last_count: float  # The count of the last bucket that was closed.
    # One wrong time would close every bucket up to it. So an event that jumps far ahead is held
    # until the next event confirms the jump.
    held: float
    holding: bool
    counts: Annotated[Rows[int], "u4", OPEN_BUCKETS]  # A ring of the open buckets.


@kernel
def start_counting(buckets: Buckets, policy: Policy, time: float) -> None:
    buckets.cursor = buckets.partial = math.floor(time / policy.bucket)
    buckets.holding, buckets.last_count = False, math.inf
    for index in range(OPEN_BUCKETS):
        buckets.counts[index] = 0


@kernel
def count_event(
    buckets: Buckets, clock: Clock, policy: Policy, time: float, points: Rows[Point], at: int
) -> tuple[int, int]:
    """Count one event, and yield the buckets that it closes. Returns their end, and a note."""
    note = 0
    if buckets.holding:
        if time > (_present(buckets, clock, policy) + buckets.held) / 2:
            at = count_held(buckets, clock, policy, points, at)
        else:
            buckets.holding, note = False, Note.EARLY.value
    if math.floor(time / policy.bucket) < buckets.cursor:
        return at, note | Note.LATE.value
    if time > _present(buckets, clock, policy) + reach(clock, policy):
        buckets.holding, buckets.held = True, time
        return at, note
    return _add(buckets, clock, policy, time, points, at), note


@kernel
def count_held(buckets: Buckets, clock: Clock, policy: Policy, points: Rows[Point], at: int) -> int:
    buckets.holding = False
    return _add(buckets, clock, policy, buckets.held, points, at)


@kernel
def _present(buckets: Buckets, clock: Clock, policy: Policy) -> float:
    """Ticks close buckets too, so the cursor can be ahead of the last event."""
    return max(clock.last, buckets.cursor * policy.bucket)


@kernel
def _add(
    buckets: Buckets, clock: Clock, policy: Policy, time: float, points: Rows[Point], at: int
) -> int:
    advance(clock, policy, time)
    at = close(buckets, policy, math.floor((time - policy.lateness) / policy.bucket), points, at)
    buckets.counts[math.floor(time / policy.bucket) % OPEN_BUCKETS] += 1
    return at


@kernel
def close(buckets: Buckets, policy: Policy, end: int, points: Rows[Point], at: int) -> int:
    """Yield the buckets before the one numbered `end`."""
    for bucket in range(buckets.cursor, min(end, buckets.cursor + LONGEST_GAP)):
        count = buckets.counts[bucket % OPEN_BUCKETS]
        buckets.counts[bucket % OPEN_BUCKETS] = 0
        if bucket != buckets.partial:
            buckets.last_count = count
            at = emit(points, at, bucket * policy.bucket, float(count))
    buckets.cursor = max(buckets.cursor, end)
    return at


@kernel
def close_last(buckets: Buckets, clock: Clock, policy: Policy, points: Rows[Point], at: int) -> int:
    """Yield what is left at the end of the input."""
    at = close(buckets, policy, math.floor(clock.last / policy.bucket), points, at)
    # The last bucket is cut short, so it can show a burst but never a lull.
    if buckets.counts[buckets.cursor % OPEN_BUCKETS] > buckets.last_count:
        at = close(buckets, policy, buckets.cursor + 1, points, at)
    return at


@kernel
def has_counts(buckets: Buckets) -> bool:
    counted = 0
    for index in range(OPEN_BUCKETS):
        counted += buckets.counts[index]
    return counted > 0
