"""Stage 1: what the next value should be, and how far off it may be.

A forecast is a level plus a rhythm. There are three *horizons*: the fast level follows the last
two values, the medium one the last eight, and the slow one about half a day. Each can ride on no
rhythm, on the daily one or on the weekly one, and takes whichever has erred least. Every update is
cut to a few usual errors, so that an incident teaches little.
"""

import math
from typing import Annotated

from streamer.compile.jit import kernel, vectorised
from streamer.events import Floats
from streamer.models.auto import noise, profiles
from streamer.models.auto.noise import CUT, Differences, Noise
from streamer.models.auto.profiles import DAILY, MONTHLY, PERIODS, REACH, Outlook, Profiles
from streamer.models.base import DAY, DUST, HOUR, MINUTE, WEEK, Event, clip
from streamer.models.numerics.order import small_median
from streamer.structured import Record, Rows

FAST, MEDIUM, SLOW = range(3)
SPANS = (2.0, 8.0)  # The events that the fast and the medium level are a mean of.
START = 8  # The first events are summed up by medians, which a wild one leaves alone.
SETTLING = 8  # Events of its second lap after which a rhythm can be chosen.
SHARP = 16.0  # A step between two slots is an edge if it is this many usual errors.
WANDERING = 5.0  # A series wanders if its slow errors are this many times its fast ones.
BETTER = 0.05  # A rhythm takes over when it cuts the error by this share.


class Rider(Record):
    """The levels that ride on one rhythm, and how they fare. The arrays go by horizon."""

    events: float  # Those that it has had a forecast for.
    compared: float  # The events that `excess` is a mean of.
    points: float  # The points that the slow level is a mean of.
    trend: float  # Per interval, or 0 unless the slope is steady.
    slope: float  # The mean slope of the medium level over the latest blocks,
    unevenness: float  # and the mean size of those slopes.
    blocks: float
    block: float  # The intervals in this block so far,
    mark: float  # and the medium level at its start, or until then the level of the first lap.
    levels: Annotated[Floats, 3]
    excess: Annotated[Floats, 3]  # Its mean error, less that of the rhythm in use.


class Horizon(Record):
    rhythm: int  # 0 for none, 1 for the daily one and 2 for the weekly one.
    scale: float  # The mean size of an error,
    errors: float  # and the number of errors behind that mean.
    last_error: float


class Forecaster(Record):
    events: float  # Since the series started, or since its interval changed.
    interval: float
    start: float  # The clock at the first event.
    displaced: float  # Events in a row that were far above (or, below 0, under) the slow level.
    steps: Differences
    horizons: Annotated[Rows[Horizon], 3]
    riders: Annotated[Rows[Rider], 3]
    noise: Noise
    first: Annotated[Floats, START]
    profiles: Profiles


class Forecast(Record):
    """For one event. It is worked out from the time alone, and is not stored."""

    values: Annotated[Floats, 3]  # By horizon,
    units: Annotated[Floats, 3]  # as is the size of a usual error at this time.
    above: float  # How far a value may be above or below without counting as an error.
    below: float
    swing: float  # The part of the slow forecast that is rhythm.
    factor: float  # The noise at this time, over the usual noise.
    lead: int  # The horizon that gives the expected value.
    month: float
    seasons: Annotated[Floats, 3]  # By rhythm,
    known: Annotated[Rows[int], "u1", 3]  # as is whether it has a forecast for this time.
    readings: Annotated[Rows[Outlook], 3]  # By cycle.
    hour_bin: int
    level_bin: int


@kernel
def predict(state: Forecaster, event: Event, out: Forecast) -> None:
    floor = max(noise.least_error(state.steps), 8 * DUST * abs(state.steps.previous), 1e-150)
    _read_cycles(state, event, floor, out)
    rhythm = _usable(state, out, SLOW)
    out.swing = out.seasons[rhythm] - (state.profiles.cycles[rhythm - 1].mean if rhythm else 0.0)
    out.hour_bin, out.level_bin = noise.bins(state.noise, event.clock, out.swing)
    out.factor = noise.factor(state.noise, out.hour_bin, out.level_bin)
    unfamiliar = _is_first_weekend(state, event.clock)
    # What is known only roughly is noisy too: an edge or a job's height, and a month's end.
    rough = 0.03 * max(out.above, out.below) + 0.05 * abs(out.month)
    for index in range(3):
        horizon, rhythm = state.horizons[index], _usable(state, out, index)
        rider = state.riders[rhythm]
        drift = rider.trend * event.steps
        out.values[index] = out.seasons[rhythm] + rider.levels[index] + drift
        unit = horizon.scale * out.factor
        if rhythm != horizon.rhythm or unfamiliar:
            unit += 2 * max(state.riders[0 if unfamiliar else rhythm].excess[index], 0.0)
        if event.steps > 3:  # The series has wandered during the gap.
            widest = 3 * state.horizons[SLOW].scale * (1 + math.sqrt(event.steps / 500))
            unit = max(unit, min(unit * math.sqrt(event.steps), widest)) + abs(drift) / 4
        elif event.steps < 1 / 3:  # A rate over a shorter time is that much noisier.
            unit /= event.steps
        out.units[index] = max(unit, floor) + rough
    out.lead = _lead(state, out)


@kernel
def _read_cycles(state: Forecaster, event: Event, floor: float, out: Forecast) -> None:
    unit = max(state.horizons[FAST].scale, floor)
    out.above = out.below = out.month = 0.0
    for which in range(3):
        reading, swing = out.readings[which], 0.0
        reading.laps = 0
        if _fits(which, event.interval):
            # Only a rhythm that is in use has edges to allow for.
            edge = SHARP * unit if state.horizons[SLOW].rhythm > which else math.inf
            swing = profiles.read(state.profiles, which, event.clock, event.interval, edge, reading)
            out.above, out.below = max(out.above, reading.above), max(out.below, reading.below)
        if which != MONTHLY:
            out.seasons[which + 1], out.known[which + 1] = swing, reading.laps > 0
        elif reading.laps > 1 and abs(swing) > REACH * max(state.horizons[SLOW].scale, floor):
            out.month = swing  # Few days of the month are special, so only clear effects count.
    out.seasons[0], out.known[0] = 0.0, True
    for rhythm in range(3):
        out.seasons[rhythm] += out.month


@kernel
def _fits(which: int, interval: float) -> bool:
    """Whether events come often enough to show a pattern in this cycle."""
    return 0 < interval < (1.5 * DAY if which == MONTHLY else PERIODS[which] / 2.5)


@kernel
def _usable(state: Forecaster, forecast: Forecast, index: int) -> int:
    """The horizon's rhythm, or a simpler one at a time of which that knows nothing."""
    rhythm = state.horizons[index].rhythm
    while not forecast.known[rhythm]:
        rhythm -= 1
    return rhythm


@kernel
def _is_first_weekend(state: Forecaster, clock: float) -> bool:
    """Weekends often break a daily rhythm. Monday counts too, since it breaks the weekend's."""
    # Day 0 is a Thursday.
    return clock - state.start < WEEK + 2 * DAY and 2 <= math.floor(clock / DAY) % 7 <= 4


@kernel
def _lead(state: Forecaster, forecast: Forecast) -> int:
    """The horizon that errs least, or the slow one while the others have followed an incident."""
    apart = abs(forecast.values[MEDIUM] - forecast.values[SLOW]) > 2.5 * forecast.units[SLOW]
    # A series that wanders is often far from its slow level, and is not expected back.
    if apart and forecast.units[SLOW] < WANDERING * forecast.units[FAST]:
        return SLOW
    lead = SLOW
    for index in (MEDIUM, FAST):
        if forecast.units[index] < 0.95 * forecast.units[lead]:
            lead = index
    return lead


@kernel
def error_of(forecast: Forecast, index: int, value: float) -> float:
    """The error at one horizon, in usual errors, beyond what is tolerated at this time."""
    error = _beyond_tolerance(forecast, value - forecast.values[index])
    return clip(error / forecast.units[index], 1e150)


@kernel
def _beyond_tolerance(forecast: Forecast, error: float) -> float:
    return error - min(max(error, -forecast.below), forecast.above)


@kernel
def learn(state: Forecaster, forecast: Forecast, event: Event) -> None:
    """Take in the event that `forecast` was made for."""
    noise.follow_steps(state.steps, event.value, state.events)
    if state.events >= 3 and not noise.is_stuck(state.steps):
        _learn_profiles(state, forecast, event)
    if state.events < START:
        _start(state, event)
    else:
        _learn_levels(state, forecast, event)
        if not noise.is_stuck(state.steps) and event.steps >= 1 / 3:
            _learn_scales(state, forecast, event)
            _choose_rhythms(state)
    state.events += 1
    state.interval = event.interval if state.events >= START else 0.0


@kernel
def _start(state: Forecaster, event: Event) -> None:
    size = int(state.events) + 1
    state.first[size - 1] = event.value
    state.start = state.start or event.clock
    level, scale = small_median(state.first[:size]), 0.0
    # The largest distance is left out, as it may be a glitch.
    largest = 0.0
    for value in state.first[:size]:
        scale += min(abs(value - level), largest)
        largest = max(largest, abs(value - level))
    for index in range(3):
        state.horizons[index].scale = scale / max(size - 2, 1)
        state.horizons[index].errors = size / 2
        for rhythm in range(3 if size <= 3 else 1):
            if not rhythm or not state.profiles.cycles[rhythm - 1].visits:
                state.riders[rhythm].levels[index] = state.riders[rhythm].mark = level
    state.riders[0].points = state.riders[0].events = START


@kernel
def _learn_profiles(state: Forecaster, forecast: Forecast, event: Event) -> None:
    peak = 0.0
    for index in range(3):
        peak = max(peak, abs(event.value - forecast.values[index]))
    for which in range(3):
        if _fits(which, event.interval):
            reading = forecast.readings[which]
            if which == MONTHLY:
                error = event.value - forecast.values[SLOW] + forecast.month - reading.swing
            else:
                rider = state.riders[which + 1]
                # The slow level needs some events to catch up with what it missed in the first lap.
                level = rider.levels[SLOW if rider.events > SETTLING else FAST]
                error = event.value - forecast.seasons[which + 1] - level - rider.trend
            unit = forecast.units[SLOW]
            profiles.observe(state.profiles, which, reading, error, peak, event.interval, unit)
            if which == DAILY and reading.laps < 2:
                peak = 0.0  # It may be part of a daily pattern, which longer cycles must not learn.


@vectorised
def _learn_levels(state: Forecaster, forecast: Forecast, event: Event) -> None:
    span = min(max(DAY / 2 / max(event.interval, 1e-9), 200.0), 5000.0)
    memory = min(max(2 * WEEK / max(event.interval, 1e-9), 100.0), 200_000.0)
    tolerated = max(forecast.above, forecast.below)
    for rhythm in range(3):
        rider = state.riders[rhythm]
        for index in range(3):
            rider.levels[index] += rider.trend * event.steps
        if not forecast.known[rhythm]:
            continue
        rider.events += 1
        rider.compared = min(rider.compared + 1, memory)
        weight = 1 / (rider.compared + SETTLING)
        for index in range(3):
            error = event.value - forecast.seasons[rhythm] - rider.levels[index]
            used, unit = event.value - forecast.values[index], forecast.units[index]
            cut = 30 * unit
            rider.excess[index] += weight * (
                min(abs(error), cut) - min(abs(used), cut) - rider.excess[index]
            )
            reach = REACH * (unit + max(rider.excess[index], 0.0))
            if index == SLOW:
                # After a gap, the points from before it count for less.
                kept = span / (span + event.steps) if event.steps > 3 else 1.0
                rider.points = min(max(rider.points * kept, START) + 1, span)
                error = _beyond_tolerance(forecast, error)
                if abs(state.displaced) < START:  # It waits to see whether the shift lasts.
                    rider.levels[SLOW] += clip(error, reach) / rider.points
                continue
            # One wild value is ignored, but a second on the same side is believed.
            last = state.horizons[index].last_error
            reach += tolerated + abs(last) * (last * error > 0)
            if rhythm and rider.events <= SETTLING:
                reach += abs(error) if rider.events > 1 else 0.0
            rider.levels[index] += clip(error, reach) * min(max(event.steps, 1.0) / SPANS[index], 1)
        if rhythm and rider.events == SETTLING:
            _close_first_lap(state, rhythm, forecast)
        elif rider.events > SETTLING:
            _learn_trend(rider, span, event.steps)
    for index in range(3):
        state.horizons[index].last_error = event.value - forecast.values[index]
    _follow_shift(state, error_of(forecast, SLOW, event.value), event.interval)


@kernel
def _learn_trend(rider: Rider, span: float, steps: float) -> None:
    """A trend is used only while the level moves the same way in block after block of events."""
    rider.block += steps
    if rider.block < min(max(rider.events / 8, 4.0), span / 2):
        return
    slope = (rider.levels[MEDIUM] - rider.mark) / rider.block
    rider.mark, rider.block = rider.levels[MEDIUM], 0.0
    rider.blocks += 1
    if rider.blocks == 1:
        return  # There was no mark to start from.
    weight = 1 / min(rider.blocks - 1, 8)
    slope = clip(slope, 3 * rider.unevenness) if rider.blocks > 3 and rider.unevenness else slope
    rider.slope += weight * (slope - rider.slope)
    rider.unevenness += weight * (abs(slope) - rider.unevenness)
    needed = 0.6 if rider.trend else 0.9
    steady = rider.blocks > 6 and abs(rider.slope) > needed * rider.unevenness
    if steady and not rider.trend:
        rider.levels[SLOW], rider.points = rider.levels[MEDIUM], START  # It has lagged behind.
    rider.trend = rider.slope if steady else 0.0


@kernel
def _close_first_lap(state: Forecaster, rhythm: int, forecast: Forecast) -> None:
    """A level that has moved since the first lap shows a trend, which is no part of the rhythm."""
    rider = state.riders[rhythm]
    rider.levels[SLOW] = rider.levels[MEDIUM] = rider.levels[FAST]
    rise = rider.levels[FAST] - rider.mark
    rider.points = START
    if abs(rise) > REACH * forecast.units[FAST]:
        profiles.remove_ramp(state.profiles, rhythm - 1, rise)
    for index in range(3):
        rider.excess[index] = 0.0


@kernel
def _follow_shift(state: Forecaster, error: float, interval: float) -> None:
    """The slow level would take hours to follow a lasting shift, so in the end it jumps."""
    side = 0 if abs(error) < REACH else 1 if error > 0 else -1
    state.displaced = state.displaced + side if side * state.displaced >= 0 else side
    if not side:
        state.displaced -= clip(state.displaced, 2.0)
    if abs(state.displaced) >= max(32.0, 90 * MINUTE / max(interval, 1e-9)):
        jump_to_present(state)


@kernel
def jump_to_present(state: Forecaster) -> None:
    state.displaced = 0.0
    for rhythm in range(3):
        rider = state.riders[rhythm]
        rider.levels[SLOW], rider.points = rider.levels[MEDIUM], min(rider.points, 2.0 * START)


@kernel
def match_noise(state: Forecaster, recent: Floats) -> float:
    """Returns the factor by which the noise has changed. A new level often comes with other noise,
    which the usual learning would be slow to see."""
    step, trend = 0.0, trend_of(state)
    for index in range(1, len(recent)):
        step += abs(recent[index] - recent[index - 1] - trend) / (len(recent) - 1)
    ratio = step / max(1.25 * state.horizons[FAST].scale, noise.least_error(state.steps), 1e-150)
    if noise.is_stuck(state.steps) or not (ratio > 1.5 or 0.02 < ratio < 0.4):
        return 1.0
    state.steps.usual *= ratio
    scale = state.horizons[FAST].scale * ratio  # The slower horizons start again from the fast one.
    for index in range(3):
        horizon = state.horizons[index]
        horizon.scale = scale
        horizon.errors = min(horizon.errors, len(recent))
    return ratio


@kernel
def age_of(state: Forecaster) -> float:
    """The events that its usual error rests on. That starts afresh when the forecast changes."""
    errors = min(
        state.horizons[FAST].errors, state.horizons[MEDIUM].errors, state.horizons[SLOW].errors
    )
    age = state.events if errors >= 500 else min(state.events, 2 * errors)
    # In its first days, a series that swings is still learning its rhythm, spikes and all.
    slow = state.horizons[SLOW]
    swings = slow.rhythm > 0 or slow.scale > 1.2 * state.horizons[MEDIUM].scale
    return min(age, 200.0) if swings and state.events * state.interval < 2.5 * DAY else age


@kernel
def trend_of(state: Forecaster) -> float:
    return state.riders[state.horizons[SLOW].rhythm].trend


@kernel
def start_again(state: Forecaster) -> None:
    """Measure the level and the noise afresh."""
    state.events = state.interval = state.displaced = 0.0
    state.steps.changes = state.steps.longest = state.steps.run = 0.0
    for rhythm in range(3):
        state.riders[rhythm].trend = state.riders[rhythm].blocks = 0.0


@vectorised
def _learn_scales(state: Forecaster, forecast: Forecast, event: Event) -> None:
    per_hour = HOUR / max(event.interval, 1e-9)
    memory = min(max(24 * per_hour, 500.0), 10_000.0)
    if forecast.above or forecast.below:
        return
    for index in range(3):
        horizon = state.horizons[index]
        size = min(abs(event.value - forecast.values[index]), CUT * forecast.units[index])
        # Counting each error as a half forgets the rough forecasts of the start sooner.
        horizon.errors = min(horizon.errors + 0.5, memory)
        horizon.scale += (size / forecast.factor - horizon.scale) / horizon.errors
    usual = state.horizons[MEDIUM].scale * forecast.factor
    if usual > noise.least_error(state.steps):
        size = abs(event.value - forecast.values[MEDIUM]) / usual
        noise.learn_noise(state.noise, forecast.hour_bin, forecast.level_bin, size, per_hour)
    swing = abs(forecast.swing - forecast.month)
    state.noise.swing_size += (swing - state.noise.swing_size) / min(
        state.events, max(168 * per_hour, 50.0)
    )


@kernel
def _choose_rhythms(state: Forecaster) -> None:
    for index in range(3):
        horizon = state.horizons[index]
        for rhythm in range(3):
            rider = state.riders[rhythm]
            gain = -rider.excess[index]
            if gain > BETTER * horizon.scale and rider.events > 2 * SETTLING:
                for other in range(3):
                    state.riders[other].excess[index] += gain
                loser = state.riders[horizon.rhythm]
                loser.compared = min(loser.compared, rider.compared)
                horizon.rhythm = rhythm
                horizon.scale = max(horizon.scale - gain, horizon.scale / 2)
                horizon.errors = min(horizon.errors, rider.compared / 2)
