"""What the passing of time does to series that send nothing."""

import math

from streamer.compile.jit import entry, kernel
from streamer.detector.series import buckets
from streamer.detector.series.interval import has_interval
from streamer.detector.series.points import TICK, Point
from streamer.detector.series.policy import Policy
from streamer.detector.series.record import Fleet, Series, address
from streamer.detector.series.silence import goes_quiet, has_stalled, notice
from streamer.events import Kind
from streamer.structured import Record, Rows

RETIRED = 30  # A series is kept for at least this many of its longest gaps.


class Verdict(Record):
    """What a tick has found of one series, and leaves for the engine to do."""

    excused: float  # The caller sets this: the seconds of its absence that mutes account for.
    silent: bool
    closes: bool  # It has buckets to close.
    retires: bool


@entry
def review(
    table: Rows[Series],
    policies: Rows[Policy],
    fleets: Rows[Fleet],
    now: float,
    verdicts: Rows[Verdict],
) -> bool:
    """Give each slot a verdict. Returns whether the tick changes anything at all."""
    changed = False
    for slot in range(len(verdicts)):
        series = table[slot]
        if series.seen and _review(series, policies[series.group], fleets[0], now, verdicts[slot]):
            series.dirty = changed = True
    return changed


@kernel
def _review(series: Series, policy: Policy, fleet: Fleet, now: float, verdict: Verdict) -> bool:
    silence, clock = series.silence, series.clock
    lifetime = max(policy.retire_after, RETIRED * clock.longest)
    if series.taught:
        # History has series that are long gone, so one that never comes live leaves without a word.
        first, series.overdue = not series.overdue, True
        if first:
            silence.noticed_at = now
        verdict.retires = now - silence.noticed_at > lifetime
        return first or verdict.retires
    if not series.overdue:
        series.overdue = notice(silence, clock, policy, now)
        return series.overdue
    waited = now - silence.noticed_at
    # A key that was seen once has only empty buckets, and scoring those would need a model. They
    # wait for its second event.
    renamed = silence.renamed_by != 0 and clock.last <= silence.renamed_by
    counted = policy.bucket > 0 and not series.newcomer and not renamed
    if waited - verdict.excused > lifetime:
        # However late this tick is, what has been counted is scored first.
        verdict.closes = counted and buckets.has_counts(series.buckets)
        verdict.retires = not verdict.closes
        return True
    changed = has_stalled(silence, clock, policy, now - verdict.excused)
    if goes_quiet(silence, clock, policy, now - verdict.excused):
        # Even where silence is not reported, a series that has stopped makes no more tests.
        fleet.load -= series.rate.load
        series.rate.load, changed = 0, True
        if renamed:
            verdict.retires = True
            return True
        # Only a `silence` setting makes these pauses count. A histogram's rate speaks for it.
        sporadic = series.kind == Kind.SPORADIC.value or series.kind >= Kind.HISTOGRAM.value
        if policy.silence and has_interval(clock) and not (sporadic and policy.one_missed_run):
            # A silence that a mute has ended can be reported again, and then needs other ids.
            silence.count = max(series.seen, silence.count + 1)
            silence.time, silence.page = clock.last, 0
            silence.reported = verdict.silent = True
    if counted and series.buckets.holding:
        verdict.closes = waited > policy.bucket
    elif counted:
        verdict.closes = _first_open(series, policy, now) > series.buckets.cursor
    return changed or verdict.closes


@kernel
def _first_open(series: Series, policy: Policy, now: float) -> int:
    """The oldest bucket that can still be open, if the series' clock has kept pace with ours."""
    own_time = series.clock.last + now - series.silence.noticed_at
    return math.floor((own_time - policy.lateness) / policy.bucket)


@entry
def close_buckets(
    table: Rows[Series],
    policies: Rows[Policy],
    slots: Rows[int],
    now: float,
    most: int,
    points: Rows[Point],
) -> tuple[int, int]:
    """Close buckets at a tick, or at infinity for the end of the input.

    At a tick each series closes about `most` buckets at most, and leaves the rest for the next.
    Returns how many slots were done, and how many points they gave.
    """
    at = 0
    for index in range(len(slots)):
        if at + buckets.HEADROOM > len(points):
            return index, at
        series, start = table[slots[index]], at
        policy = policies[series.group]
        if now < math.inf:
            at = _close_at_tick(series, policy, now, most, points, at)
        else:
            if series.buckets.holding:
                at = buckets.count_held(series.buckets, series.clock, policy, points, at)
            at = buckets.close_last(series.buckets, series.clock, policy, points, at)
        address(points, start, at, TICK, slots[index], series)
        series.dirty = True
    return len(slots), at


@kernel
def _close_at_tick(
    series: Series, policy: Policy, now: float, most: int, points: Rows[Point], at: int
) -> int:
    own = series.buckets
    limit = own.cursor + most if most < buckets.LONGEST_GAP else 1 << 62
    if own.holding:
        # No event has come to contradict the held one, so it counts once its bucket is reached.
        if math.floor((own.held - policy.lateness) / policy.bucket) > limit:
            return buckets.close(own, policy, limit, points, at)
        at = buckets.count_held(own, series.clock, policy, points, at)
    return buckets.close(own, policy, min(_first_open(series, policy, now), limit), points, at)
