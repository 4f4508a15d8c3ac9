"""Counting a key's events in buckets of its own time, so that no other key's clock matters."""

import math

from streamer.compile.jit import entry, kernel
from streamer.detector.series.interval import advance, reach
from streamer.detector.series.state import OPEN_BUCKETS, TICK, Note, address, emit
from streamer.events import Floats, Indices, Record, Records

LONGEST_GAP = 2048  # empty buckets scored in one go; the rest of a gap is passed over
HEADROOM = 2 * (LONGEST_GAP + OPEN_BUCKETS)  # points that one event can yield


@kernel
def start_counting(series: Record, policy: Record, time: float) -> None:
    series.cursor = series.partial = math.floor(time / policy.bucket)
    series.holding, series.previous = False, math.inf
    for index in range(OPEN_BUCKETS):
        series.counts[index] = 0


@kernel
def count_event(
    series: Record, policy: Record, time: float, measures: Floats, at: int
) -> tuple[int, int]:
    """Count one event. Returns the end of the points, and a note."""
    note = 0
    if series.holding:
        series.holding = False
        if time > (_present(series, policy) + series.held) / 2:
            at = _add(series, policy, series.held, measures, at)
        else:
            note = Note.EARLY.value
    if math.floor(time / policy.bucket) < series.cursor:
        return at, note | Note.LATE.value
    # One wrong time would close every bucket up to it, so a jump waits for a second witness.
    if time > _present(series, policy) + reach(series, policy):
        series.holding, series.held = True, time
        return at, note
    return _add(series, policy, time, measures, at), note


@kernel
def _present(series: Record, policy: Record) -> float:
    return float(max(series.last, series.cursor * policy.bucket))


@kernel
def _add(series: Record, policy: Record, time: float, measures: Floats, at: int) -> int:
    advance(series, policy, time)
    at = _close(series, policy, time - policy.lateness, measures, at)
    series.counts[math.floor(time / policy.bucket) % OPEN_BUCKETS] += 1
    return at


@kernel
def _close(series: Record, policy: Record, time: float, measures: Floats, at: int) -> int:
    """Yield the buckets that ended by this time."""
    end = math.floor(time / policy.bucket)
    for bucket in range(series.cursor, min(end, series.cursor + LONGEST_GAP)):
        count = series.counts[bucket % OPEN_BUCKETS]
        series.counts[bucket % OPEN_BUCKETS] = 0
        if bucket != series.partial:
            series.previous = count
            at = emit(measures, at, bucket * policy.bucket, float(count))
    series.cursor = max(series.cursor, end)
    return at


@kernel
def own_time(series: Record, time: float) -> float:
    """The least that the series' clock can show at this tick."""
    return float(series.last + time - series.noticed_at)


@entry
def close_buckets(
    table: Records,
    policies: Records,
    slots: Indices,
    time: float,
    points: Indices,
    measures: Floats,
) -> tuple[int, int]:
    """Close buckets at a tick, or at infinity for the end of the input.

    Returns how many slots were done, and how many points they gave.
    """
    at = 0
    for index in range(len(slots)):
        if at + HEADROOM > measures.shape[1]:
            return index, at
        series, start = table[slots[index]], at
        policy = policies[series.group]
        if series.holding:
            series.holding = False
            at = _add(series, policy, series.held, measures, at)
        if time < math.inf:
            until = own_time(series, time) - policy.lateness
        else:
            at = _close(series, policy, series.last, measures, at)
            # The last bucket is cut short, so it can show a burst but never a lull.
            telling = series.counts[series.cursor % OPEN_BUCKETS] > series.previous
            until = (series.cursor + 1.5) * policy.bucket if telling else series.last
        at = _close(series, policy, until, measures, at)
        address(points, start, at, TICK, slots[index], series)
        series.dirty = True
    return len(slots), at
