"""Which flagged events belong to one fault, and when that fault is over.

A model adapts to a fault, and then stops flagging it. So flags cannot tell when a fault has ended.
An incident notes where the series was when it opened, and lasts until the series is back there
(`recovered`) or has settled somewhere else (`rebaselined`). The old level is then remembered for a
week, so that a return to it is no new incident.

Levels here are *residuals*: values less the part that the model explains by time or by features.
"""

import math

from streamer.compile.jit import kernel
from streamer.events import DRIFT, LEVEL, VALUE, VOLATILITY, Floats, Resolution, Score
from streamer.models.base import HOUR, MINUTE, WEEK, view_of
from streamer.models.numerics.order import small_median
from streamer.models.transforms import inverse
from streamer.structured import Record

CALM = 16  # The events without a flag that end an incident.
BACK = 4  # After this many calm events the fault is over, wherever the series wanders next.
RECENT = 32  # The values that a new baseline starts from.
LASTING = 40  # A shift has lasted once this many more events were strange than were not,
PATIENCE = 45 * MINUTE  # and the level has held from one look to the next, this much later.
DRIFT_PATIENCE = 12 * HOUR  # A drift takes this long to show that it goes on.


class Baseline(Record):
    """Where the series was when an incident opened, and where it was heading."""

    level: float
    time: float
    slope: float
    tolerance: float  # A residual this near the level is back to normal.
    reach: float  # One this near would not have been flagged.
    until: float  # The time at which it is forgotten.
    of_mean: bool  # The shift is small, so `tolerance` is for a mean of the latest residuals.
    shift: float  # How far from it the series has settled, or 0.


class IncidentState(Record):
    count: int  # The series' events so far.
    incident: int  # The `count` of the event that opened the incident, or 0 while there is none.
    strain: float  # Strange events, less the ordinary ones since.
    returned: float  # Events that were back at an old level, less the others since.
    incident_time: float
    incident_p: float
    least_p: float
    proven_p: float  # The least `proven_p` of its events.
    depth: float  # Its greatest distance from the baseline,
    deepened_at: int  # the `count` at which that last doubled,
    deep_since: float  # and the time since which the series has stayed over half as far.
    flags: float
    old_level: float  # In the user's units.
    calm: int
    patience: float  # The time between two looks at the level.
    look_time: float  # These three describe the last look.
    look_count: int
    look_level: float  # As an offset from the baseline.
    normal: Baseline  # Of the open incident.
    former: Baseline  # Of one that ended with the series somewhere else.


@kernel
def excuse(state: IncidentState, recent: Floats, time: float, explained: float, out: Score) -> bool:
    """Clear a suspect event that is merely back at a level which the model has left behind."""
    residual = recent[(state.count - 1) % RECENT]
    for baseline in (state.normal, state.former):
        offset = _offset(baseline, residual, time)
        expected = _offset(baseline, out.expected - explained, time)
        is_back = abs(offset) <= baseline.reach and abs(offset - expected) > 1.5 * abs(offset)
        if view_of(out) == LEVEL:  # A mean lags, so it is flagged while it is still on its way.
            is_back |= abs(_offset(baseline, out.observed - explained, time)) < abs(expected)
        if time < baseline.until and is_back:
            out.p_value, out.view, out.observed, out.score = 1.0, VALUE, math.nan, 0.0
            out.expected = explained - _offset(baseline, 0.0, time)
            reach = max(baseline.reach, abs(offset))
            out.lower, out.upper = out.expected - reach, out.expected + reach
            return True
    if not state.normal.until:  # The event may be about to open an incident.
        _note_baseline(state.normal, recent[: state.count], residual, time, explained, out)
    return False


@kernel
def _offset(baseline: Baseline, residual: float, time: float) -> float:
    return residual - baseline.level - baseline.slope * (time - baseline.time)


@kernel
def _note_baseline(
    baseline: Baseline, recent: Floats, residual: float, time: float, explained: float, out: Score
) -> None:
    baseline.time, baseline.of_mean = time, view_of(out) == LEVEL
    baseline.slope = 0.0 if math.isnan(out.slope) or view_of(out) == DRIFT else out.slope
    if view_of(out) == VOLATILITY:  # Its band is not one of values, so its flags alone must tell.
        baseline.level, baseline.tolerance, baseline.reach = residual, math.inf, -1.0
        return
    baseline.level = out.expected - explained
    noise = -abs(residual - baseline.level)
    for earlier in recent:
        noise += abs(earlier - baseline.level)
    noise = max(noise, 0.0) / (len(recent) - 1)
    margin = out.upper - out.expected if out.direction > 0 else out.expected - out.lower
    tolerance = min(margin / 2, 4 * noise)
    baseline.reach = max(margin, 4 * tolerance, 4 * noise * baseline.of_mean)
    baseline.tolerance = max(tolerance, abs(residual - baseline.level) / 8)


@kernel
def follow(
    state: IncidentState,
    recent: Floats,
    time: float,
    interval: float,
    explained: float,
    outlier: bool,
    returning: bool,
    power: float,
    out: Score,
) -> bool:
    """Open, extend or resolve the incident. Returns whether the model needs a new baseline."""
    residual = recent[(state.count - 1) % RECENT]
    is_home = _has_returned(state, residual, time, returning)
    if out.flagged and not state.incident:
        _open(state, time, inverse(small_median(recent[: state.count]) + explained, power), out)
    if not state.incident:
        # A shift that the settings keep from being flagged must still become the new normal.
        state.strain = state.strain + 1 if outlier and not returning else max(state.strain - 1, 0.0)
        if state.strain < LASTING:
            return is_home
        state.strain = 0.0
        return True

    distance = abs(_offset(state.normal, residual, time))
    if state.normal.of_mean:
        distance = abs(_offset(state.normal, _mean_of_latest(state, recent, 2 * BACK), time))
    away = out.flagged or (state.calm < BACK and distance > state.normal.tolerance)
    state.calm = 0 if out.flagged else max(state.calm - 1, 0) if away else state.calm + 1
    state.strain = state.strain + 1 if away else max(state.strain - 1, 0.0)
    _follow_depth(state, distance, time)
    if out.flagged:
        _gather_evidence(state, out)
    out.incident, out.incident_time = state.incident, state.incident_time
    out.incident_p, out.interval = _incident_p(state, time, interval, out.threshold), interval
    shifted = away and _has_settled(state, recent, time)
    if shifted:
        out.old_level = state.old_level
        out.new_level = inverse(small_median(recent) + explained, power)
    if shifted or state.calm >= CALM:
        out.resolves = Resolution.REBASELINED.value if shifted else Resolution.RECOVERED.value
        _close(state, time, state.look_level if shifted else 0.0)
    return shifted or is_home


@kernel
def _has_returned(state: IncidentState, residual: float, time: float, excused: bool) -> bool:
    """True once the recent values are all back at a level that the model has left behind."""
    former = state.former
    near = min(former.reach, abs(former.shift) / 2)
    back = excused or (time < former.until and abs(_offset(former, residual, time)) < near)
    state.returned = state.returned + 1 if back else max(state.returned - 1, 0.0)
    if state.returned < RECENT:
        return False
    state.returned = former.until = state.strain = 0.0
    return True


@kernel
def _open(state: IncidentState, time: float, level: float, out: Score) -> None:
    out.opens = True
    state.incident, state.incident_time, state.old_level = state.count, time, level
    state.incident_p = state.least_p = state.proven_p = 1.0
    state.depth = -1.0
    state.flags = state.strain = 0.0
    state.patience, state.look_time, state.look_count = PATIENCE, time, state.count
    state.look_level = math.nan


@kernel
def _gather_evidence(state: IncidentState, out: Score) -> None:
    """Start from the least p-value, and let each further flag lower it.

    Events close in time are far from independent, so each adds less than the one before, and only
    for how far it is beyond the threshold.
    """
    state.normal.until = math.inf
    state.proven_p = min(state.proven_p, out.proven_p)
    if view_of(out) == DRIFT:
        state.patience = DRIFT_PATIENCE
    lesser = max(out.p_value, state.least_p)
    if out.p_value < state.least_p:
        state.incident_p *= out.p_value / state.least_p
        state.least_p = out.p_value
    state.flags += 1
    if state.flags > 1 and lesser < out.threshold:
        state.incident_p *= math.pow(lesser / out.threshold / 2, 1 / state.flags)


@kernel
def _follow_depth(state: IncidentState, distance: float, time: float) -> None:
    if distance > 2 * state.depth:
        state.deepened_at, state.deep_since = state.count, time
    elif distance < state.depth / 2:
        state.deep_since = time
    state.depth = max(state.depth, distance)


@kernel
def _incident_p(state: IncidentState, time: float, interval: float, threshold: float) -> float:
    """The evidence of the flags, weighed by how the fault lasts and by the series' history.

    A model soon stops flagging a fault, so one that stays near its worst counts as flagged again.
    And a few minutes of a machine's life, however finely sampled, show just one of its many states.
    So there is a floor. It falls tenfold with each hour of history, or faster for such a fault.
    """
    lasts = time - state.deep_since > max(MINUTE, CALM * interval)
    p_value = state.incident_p * (min(state.least_p / threshold / 2, 1.0) if lasts else 1.0)
    decades = state.deepened_at * interval / HOUR * (8 if lasts else 1)
    return max(p_value, min(state.proven_p, 1e-5 * math.pow(0.1, decades)))


@kernel
def _mean_of_latest(state: IncidentState, recent: Floats, count: int) -> float:
    total = 0.0
    for back in range(1, count + 1):
        total += recent[(state.count - back) % RECENT]
    return total / count


@kernel
def _has_settled(state: IncidentState, recent: Floats, time: float) -> bool:
    """Whether the series has been away for long, and has stopped moving."""
    if time - state.look_time < state.patience or state.count - state.look_count < LASTING // 2:
        return False
    level, noise = _mean_of_latest(state, recent, CALM), 0.0
    for back in range(1, CALM + 1):
        noise += abs(recent[(state.count - back) % RECENT] - level) / CALM
    shift = _offset(state.normal, level, time)
    moved = abs(shift - state.look_level)
    if not math.isnan(moved):
        state.patience = min(2 * state.patience, DRIFT_PATIENCE)
    state.look_time, state.look_count, state.look_level = time, state.count, shift
    # A small shift may be the start of a drift, so it must hold through a second, longer look.
    is_sure = abs(shift) > 10 * noise or state.patience > 2 * PATIENCE
    return is_sure and state.strain >= LASTING and moved <= 1.5 * noise + 0.05 * abs(shift)


@kernel
def _close(state: IncidentState, time: float, shift: float) -> None:
    """Remember the old level while the model may still be somewhere else."""
    normal, former, lasted = state.normal, state.former, time - state.incident_time
    # A fault that came in stages ends at the level from before the first of them.
    if (shift or state.count - state.incident > 2 * CALM) and not (
        former.shift and time < former.until
    ):
        former.level, former.time, former.slope = normal.level, normal.time, normal.slope
        former.reach, former.shift = normal.reach, shift
        former.until = time + (max(WEEK, 4 * lasted) if shift else lasted)
    state.incident = 0
    state.strain = normal.until = 0.0


@kernel
def interrupt(state: IncidentState, time: float, out: Score) -> None:
    """Resolve any open incident, because the series is muted or its history ends here.

    The fault may end unseen, so a return to the level from before it is no new incident.
    """
    if not state.incident:
        return
    out.incident, out.incident_time = state.incident, state.incident_time
    out.resolves = Resolution.MUTED.value
    normal, former = state.normal, state.former
    if not (former.shift and time < former.until):
        former.level, former.time, former.slope = normal.level, normal.time, normal.slope
        former.reach, former.shift, former.until = normal.reach, 0.0, time + WEEK
    state.incident = 0
    state.strain = normal.until = 0.0
