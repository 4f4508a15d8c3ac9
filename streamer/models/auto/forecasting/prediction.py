"""The forecast for an event's time, and a value's error against it. Nothing is learned here."""

import math

from streamer.compile.jit import kernel
from streamer.models.auto.forecasting import noise, profiles
from streamer.models.auto.forecasting.profiles import (
    MONTHLY,
    PERIODS,
    REACH,
)
from streamer.models.auto.forecasting.records import (
    FAST,
    MEDIUM,
    SLOW,
    Forecast,
    Forecaster,
)
from streamer.models.base import DAY, DUST, WEEK, Event, clip

SHARP = 16.0  # A step between two slots is an edge if it is this many usual errors.
WANDERING = 5.0  # A series wanders if its slow errors are this many times its fast ones.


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
        if fits(which, event.interval):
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
def fits(which: int, interval: float) -> bool:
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
    error = beyond_tolerance(forecast, value - forecast.values[index])
    return clip(error / forecast.units[index], 1e150)


@kernel
def is_tolerant(forecast: Forecast) -> bool:
    """Whether scheduled work or a sharp edge is due at about this time."""
    return forecast.above > 0 or forecast.below > 0


@kernel
def beyond_tolerance(forecast: Forecast, error: float) -> float:
    return error - min(max(error, -forecast.below), forecast.above)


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
