"""From the points of a histogram to a quantile of each interval.

A quantile of few observations is mostly noise, and one that is interpolated within a wide bucket
jumps when a single observation crosses a bound. So quiet intervals are pooled until they hold
enough, and each estimate comes with margins that say how far off the true quantile could be.
"""

import math
from typing import Annotated

from streamer.compile.jit import entry, kernel
from streamer.detector.series.points import Note
from streamer.events import MAX_BUCKETS, Floats, Kind
from streamer.structured import Record, Rows

FEWEST = 20  # No quantile is taken from fewer observations,
SHARE = 0.25  # nor from less than this share of those in a usual interval.
MEMORY = 32  # The usual interval is an average over about this many.
DEVIATIONS = 2.0  # The margins cover this many standard deviations of the quantile's rank.


class Bucket(Record):
    upper: float  # The bucket starts at the bound of the one before it.
    count: float


class BucketTally(Record):
    """What a series remembers. Only the buckets that are in use are stored."""

    usual: float  # The observations in an interval.
    waiting: float  # The observations since the last estimate.
    kind: int  # The `Kind` of the last event, or 0 before the first.
    size: int
    # If counts are cumulative, these are the counts at the last estimate. Otherwise they are the
    # observations that are waiting.
    buckets: Annotated[Rows[Bucket], MAX_BUCKETS]


class QuantileEstimate(Record):
    """One event's task, and then its result."""

    tally: int
    kind: int
    start: int  # The place of its first bound among the words of all the events,
    size: int  # and the number of its buckets.
    value: float  # It is the level of the quantile at first.
    below: float  # The margins on each side of the value.
    above: float
    note: int  # Why there is no value, or 0.
    muted: bool  # If so, none of its observations may wait for a later estimate.


@entry
def estimate_quantiles(
    tallies: Rows[BucketTally],
    estimates: Rows[QuantileEstimate],
    bounds: Floats,
    counts: Rows[int],
    interval: Rows[Bucket],
) -> None:
    """`bounds` and `counts` view the same words. `interval` has room for twice MAX_BUCKETS."""
    for index in range(len(estimates)):
        out = estimates[index]
        tally = tallies[out.tally]
        starts = tally.kind != out.kind or not 0 <= tally.size <= MAX_BUCKETS
        if starts:
            tally.kind, tally.size, tally.waiting = out.kind, 0, 0.0
        if not 2 <= out.size <= MAX_BUCKETS:
            out.note = Note.FEW_OBSERVATIONS.value
        elif out.kind == Kind.SUMMARY.value:
            out.note = _take_summary(tally, out, bounds, counts, starts)
        elif out.kind == Kind.DELTA_HISTOGRAM.value:
            out.note = _take_delta(tally, out, bounds, counts, interval)
        else:
            out.note = _take_cumulative(tally, out, bounds, counts, interval, starts)


@kernel
def _take_summary(
    tally: BucketTally, out: QuantileEstimate, bounds: Floats, counts: Rows[int], starts: bool
) -> int:
    """Its producer has taken the quantile over a window of its own, so nothing can be pooled."""
    count, last = float(counts[out.start + out.size]), tally.buckets[0].count
    tally.size, tally.buckets[0].count, tally.waiting = 1, count, 0.0
    if starts or count < last:
        return Note.COUNTER_START.value if starts else Note.COUNTER_RESET.value
    out.value = bounds[out.start + (out.value > 0.5)]
    enough = _has_enough(tally, count - last, 0.5, out.muted)
    return 0 if enough else Note.FEW_OBSERVATIONS.value


@kernel
def _take_cumulative(
    tally: BucketTally,
    out: QuantileEstimate,
    bounds: Floats,
    counts: Rows[int],
    interval: Rows[Bucket],
    starts: bool,
) -> int:
    """Old counts go by their bounds, as an exponential histogram merges buckets to widen."""
    old, total, reset = 0, 0.0, False
    for index in range(out.size):
        bucket = interval[index]
        bucket.upper, bucket.count = bounds[out.start + index], counts[out.start + out.size + index]
        while old < tally.size and tally.buckets[old].upper <= bucket.upper:
            bucket.count -= tally.buckets[old].count
            old += 1
        total, reset = total + bucket.count, reset or bucket.count < 0
    if starts or reset or old < tally.size or total < tally.waiting:
        note = Note.COUNTER_START.value if starts else Note.COUNTER_RESET.value
    elif _has_enough(tally, total, out.value, out.muted):
        note = _estimate(interval, out.size, total, out)
    elif out.muted:
        note = Note.FEW_OBSERVATIONS.value
    else:
        return Note.FEW_OBSERVATIONS.value
    tally.size, tally.waiting = 0, 0.0
    for index in range(out.size):
        count = float(counts[out.start + out.size + index])
        if count:
            tally.size = _append(tally.buckets, tally.size, bounds[out.start + index], count)
    return note


@kernel
def _take_delta(
    tally: BucketTally,
    out: QuantileEstimate,
    bounds: Floats,
    counts: Rows[int],
    interval: Rows[Bucket],
) -> int:
    """Merge the event's buckets with those that are waiting, in the order of their bounds."""
    old = new = size = 0
    total = 0.0
    while old < tally.size or new < out.size:
        if new == out.size or (
            old < tally.size and tally.buckets[old].upper <= bounds[out.start + new]
        ):
            upper, count = tally.buckets[old].upper, tally.buckets[old].count
            old += 1
        else:
            upper, count = bounds[out.start + new], float(counts[out.start + out.size + new])
            new += 1
        size, total = _append(interval, size, upper, count), total + count
    tally.size = 0
    if _has_enough(tally, total, out.value, out.muted) or size > MAX_BUCKETS:
        tally.waiting = 0.0
        return _estimate(interval, size, total, out)
    if out.muted:
        tally.waiting, size = 0.0, 0
    for index in range(size):
        tally.size = _append(tally.buckets, index, interval[index].upper, interval[index].count)
    return Note.FEW_OBSERVATIONS.value


@kernel
def _append(buckets: Rows[Bucket], size: int, upper: float, count: float) -> int:
    """Add a bucket, and return the new size. Of several empty ones in a row, the last is enough."""
    if size and buckets[size - 1].upper == upper:
        buckets[size - 1].count += count
        return size
    if size > 1 and not (count or buckets[size - 1].count):
        size -= 1
    buckets[size].upper, buckets[size].count = upper, count
    return size + 1


@kernel
def _has_enough(tally: BucketTally, total: float, level: float, muted: bool) -> bool:
    """Learn from this interval, and say whether `total` observations are enough for an estimate."""
    needed = max(FEWEST, round(1 / (1 - level)), SHARE * tally.usual)
    if not muted:
        tally.usual += (total - tally.waiting - tally.usual) / (MEMORY if tally.usual else 1)
    tally.waiting = total
    return total >= needed


@kernel
def _estimate(buckets: Rows[Bucket], size: int, total: float, out: QuantileEstimate) -> int:
    """Interpolate as Prometheus does. The margins reach to the far ends of the buckets in doubt."""
    rank = out.value * total
    doubt = 1 + DEVIATIONS * math.sqrt(rank * (1 - out.value))
    value, least, most = math.nan, -math.inf, math.inf
    lower, before = min(buckets[0].upper, 0.0), 0.0
    for index in range(size):
        upper, count = buckets[index].upper, buckets[index].count
        if before < rank - doubt <= before + count:
            least = lower
        if before < rank <= before + count:
            share = (rank - before) / count
            value = lower if upper == math.inf else lower + (upper - lower) * share
        if before < rank + doubt <= before + count:
            most = upper
        lower, before = upper, before + count
    out.value, out.below, out.above = value, value - least, most - value
    return 0
