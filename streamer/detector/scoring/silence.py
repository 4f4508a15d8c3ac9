"""What time passing does to series that send nothing.

A tick first notes that a series is overdue, and all waiting counts from that tick. So neither a
series' wrong clock nor the time that the service spent behind is ever taken for silence.
"""

import math

from streamer.compile.jit import entry, kernel
from streamer.detector.series.buckets import own_time
from streamer.detector.series.state import OPEN_BUCKETS
from streamer.events import Record, Records

NOTICED, SILENT, CLOSES, RETIRES = 1, 2, 4, 8  # the bits of a verdict
OVERDUE = 1.5  # intervals
RETIRED = 30  # intervals


@entry
def review(
    table: Records, policies: Records, fleets: Records, time: float, verdicts: Records
) -> None:
    """Give each slot a verdict, which is 0 where nothing changes."""
    for slot in range(len(verdicts)):
        series = table[slot]
        if series.seen:
            verdicts[slot] = _verdict(series, policies[series.group], fleets[0], time)
            series.dirty |= verdicts[slot] != 0


@kernel
def _verdict(series: Record, policy: Record, fleet: Record, time: float) -> int:
    overdue = OVERDUE * series.interval
    if not series.noticed:
        slack = min(overdue, policy.lateness) if policy.bucket else overdue or 3600.0
        if abs(time - series.last) <= slack:
            return 0
        series.noticed, series.noticed_at = True, time
        return NOTICED
    waited = time - series.noticed_at
    if waited > max(policy.retire_after, RETIRED * series.longest):
        # However late this tick is, what has been counted is scored first.
        return CLOSES if policy.bucket and _has_counts(series) else RETIRES
    verdict = 0
    # Counted series are noticed at once, and the others when they have missed a beat.
    wait = (policy.silence or 5.0) * series.interval - (0.0 if policy.bucket else overdue)
    wait = max(wait, policy.min_silence, series.patience)
    if not series.quiet and waited > wait:
        # Even where silence is not reported, a series that has stopped makes no more tests.
        series.quiet, series.wait = True, wait
        fleet.load -= series.load
        series.load = 0
        verdict = NOTICED
        if policy.silence and _has_beat(series):
            series.silent, series.silence_page = True, 0
            series.silence_time, series.silence_count = series.last, series.seen
            verdict = SILENT
    if policy.bucket:
        ended = math.floor((own_time(series, time) - policy.lateness) / policy.bucket)
        if waited > policy.bucket if series.holding else ended > series.cursor:
            verdict |= CLOSES
    return verdict


@kernel
def _has_counts(series: Record) -> bool:
    counted = 0
    for index in range(OPEN_BUCKETS):
        counted += series.counts[index]
    return bool(counted)


@kernel
def _has_beat(series: Record) -> bool:
    """Whether enough gaps were seen to trust the interval. Even ones show it sooner."""
    even = series.longest * (series.seen - 1) <= 1.5 * (series.last - series.first)
    return bool(series.interval > 0 and series.seen > (8 if even else 30))
