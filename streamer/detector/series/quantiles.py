"""From the points of a histogram to a quantile of each interval.

A quantile of few observations is mostly noise, and one that is interpolated within a wide bucket
jumps when a single observation crosses a bound. So quiet intervals are pooled until they hold
enough, and each estimate comes with margins that say how far off the true quantile could be.
"""

import math
from typing import Annotated

from streamer.compile.jit import entry, kernel
from streamer.detector.series.points import Note
from streamer.detector.writers.roster import CountedFrom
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
    kind: int  # The `Kind` of the last event, or 0 before the first. Negative if it was shared.
    size: int
    # If one writer's counts are cumulative, these are the counts at the last estimate. Otherwise
    # they are the observations that are waiting.
    buckets: Annotated[Rows[Bucket], MAX_BUCKETS]


class QuantileEstimate(Record):
    """One event's task, and then its result."""

    tally: int
    kind: int
    start: int  # The place of its first bound among the words of all the events,
    size: int  # and the number of its buckets.
    last_start: int  # The same for its writer's event before, in a series with several.
    last_size: int
    value: float  # It is the level of the quantile at first.
    below: float  # The margins on each side of the value.
    above: float
    note: int  # Why there is no value, or 0.
    muted: bool  # If so, none of its observations may wait for a later estimate.
    # These three are as in the event's `WriterTurn`.
    shared: bool
    waits: bool
    baseline: Annotated[int, "i1"]


@entry
def estimate_quantiles(
    tallies: Rows[BucketTally],
    estimates: Rows[QuantileEstimate],
    bounds: Floats,
    counts: Rows[int],
    new: Rows[Bucket],
    scratch: Rows[Bucket],
) -> None:
    """`bounds` and `counts` view the same words. The last two have room for twice MAX_BUCKETS."""
    for index in range(len(estimates)):
        out = estimates[index]
        tally = tallies[out.tally]
        kind = -out.kind if out.shared else out.kind
        starts = tally.kind != kind or not 0 <= tally.size <= MAX_BUCKETS
        if starts:
            tally.kind, tally.size, tally.waiting = kind, 0, 0.0
        if not 2 <= out.size <= MAX_BUCKETS:
            out.note = Note.FEW_OBSERVATIONS.value
            continue
        _load(bounds, counts, out.start, out.size, new)
        if out.kind == Kind.DELTA_HISTOGRAM.value:
            out.note = _take_delta(tally, out, new, scratch)
        elif out.shared:
            size = out.last_size if out.last_size <= MAX_BUCKETS else 0
            _load(bounds, counts, out.last_start, size, scratch)
            out.note = _take_share(tally, out, new, scratch, size)
        elif out.kind == Kind.SUMMARY.value:
            out.note = _take_summary(tally, out, new, starts)
        else:
            out.note = _take_cumulative(tally, out, new, scratch, starts)


@kernel
def _load(bounds: Floats, counts: Rows[int], start: int, size: int, into: Rows[Bucket]) -> None:
    for index in range(size):
        into[index].upper, into[index].count = bounds[start + index], counts[start + size + index]


@kernel
def _take_summary(
    tally: BucketTally, out: QuantileEstimate, new: Rows[Bucket], starts: bool
) -> int:
    """Its producer has taken the quantile over a window of its own, so nothing can be pooled."""
    count = new[0].count
    last = 0.0 if out.baseline == CountedFrom.ZERO.value else tally.buckets[0].count
    tally.size, tally.buckets[0].count, tally.waiting = 1, count, 0.0
    if starts or count < last or out.baseline == CountedFrom.UNKNOWN.value:
        return Note.COUNTER_START.value if starts else Note.COUNTER_RESET.value
    out.value = new[int(out.value > 0.5)].upper
    enough = _has_enough(tally, count - last, 0.5, out.muted)
    return 0 if enough else Note.FEW_OBSERVATIONS.value


@kernel
def _take_cumulative(
    tally: BucketTally,
    out: QuantileEstimate,
    new: Rows[Bucket],
    interval: Rows[Bucket],
    starts: bool,
) -> int:
    if out.baseline == CountedFrom.ZERO.value:
        tally.size, tally.waiting = 0, 0.0
    total = _subtract(new, out.size, tally.buckets, tally.size, interval)
    if starts or total < tally.waiting or out.baseline == CountedFrom.UNKNOWN.value:
        note = Note.COUNTER_START.value if starts else Note.COUNTER_RESET.value
    elif _has_enough(tally, total, out.value, out.muted):
        note = _estimate(interval, out.size, total, out)
    elif out.muted:
        note = Note.FEW_OBSERVATIONS.value
    else:
        return Note.FEW_OBSERVATIONS.value
    tally.size, tally.waiting = 0, 0.0
    for index in range(out.size):
        if new[index].count:
            tally.size = _append(tally.buckets, tally.size, new[index].upper, new[index].count)
    return note


@kernel
def _subtract(
    new: Rows[Bucket], size: int, old: Rows[Bucket], old_size: int, into: Rows[Bucket]
) -> float:
    """Find each bucket's increase, and return their total, or -1 if the counts have been reset.

    Old counts go by their bounds, as an exponential histogram merges buckets to widen.
    """
    taken, total = 0, 0.0
    for index in range(size):
        upper, count = new[index].upper, new[index].count
        while taken < old_size and old[taken].upper <= upper:
            count, taken = count - old[taken].count, taken + 1
        if count < 0:
            return -1.0
        into[index].upper, into[index].count, total = upper, count, total + count
    for index in range(taken, old_size):
        if old[index].count:
            return -1.0
    return total


@kernel
def _take_share(
    tally: BucketTally, out: QuantileEstimate, new: Rows[Bucket], last: Rows[Bucket], size: int
) -> int:
    """Add what one of several writers has observed since its `last` event to the cycle's pool."""
    known = out.baseline == CountedFrom.ZERO.value or (size and not out.baseline)
    if out.kind == Kind.SUMMARY.value:
        count = max(new[0].count - (last[0].count if size else 0.0), 0.0) if known else 0.0
        return _average_summaries(tally, out, new[int(out.value > 0.5)].upper, count)
    if not known or _subtract(new, out.size, last, size, new) < 0:
        out.size = 0
    return _take_delta(tally, out, new, last)


@kernel
def _average_summaries(
    tally: BucketTally, out: QuantileEstimate, value: float, count: float
) -> int:
    """Quantiles cannot be added up, so their mean stands in, weighted by the observations."""
    mean = tally.buckets[0]
    if not tally.size:
        mean.upper = mean.count = 0.0
    if count and not out.muted:
        mean.count += count
        mean.upper += (value - mean.upper) * (count / mean.count)
    tally.size, tally.waiting = int(out.waits), 0.0
    if out.waits:
        return Note.MERGED.value
    out.value = mean.upper
    return 0 if _has_enough(tally, mean.count, 0.5, out.muted) else Note.FEW_OBSERVATIONS.value


@kernel
def _take_delta(
    tally: BucketTally, out: QuantileEstimate, new: Rows[Bucket], interval: Rows[Bucket]
) -> int:
    """Merge the event's buckets with those that are waiting, in the order of their bounds."""
    old = taken = size = 0
    total = 0.0
    while old < tally.size or taken < out.size:
        if taken == out.size or (old < tally.size and tally.buckets[old].upper <= new[taken].upper):
            bucket, old = tally.buckets[old], old + 1
        else:
            bucket, taken = new[taken], taken + 1
        size, total = _append(interval, size, bucket.upper, bucket.count), total + bucket.count
    tally.size = 0
    if not out.waits and (_has_enough(tally, total, out.value, out.muted) or size > MAX_BUCKETS):
        tally.waiting = 0.0
        return _estimate(interval, size, total, out)
    if out.muted:
        tally.waiting, size = 0.0, 0
    # Writers with different bounds can bring more buckets than fit. Neighbours are then merged.
    pairs = size > MAX_BUCKETS
    for index in range(size):
        upper = interval[min(index | pairs, size - 1)].upper
        tally.size = _append(tally.buckets, tally.size, upper, interval[index].count)
    return Note.MERGED.value if out.waits else Note.FEW_OBSERVATIONS.value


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
