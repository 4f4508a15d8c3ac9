"""How the levels, the trend, the usual errors and the choice of rhythm learn from an event."""

from streamer.compile.jit import kernel, vectorised
from streamer.events import Floats
from streamer.models.auto.forecasting import noise, profiles
from streamer.models.auto.forecasting.noise import CUT
from streamer.models.auto.forecasting.prediction import (
    beyond_tolerance,
    error_of,
    fits,
    is_tolerant,
    trend_of,
)
from streamer.models.auto.forecasting.profiles import DAILY, MONTHLY, REACH
from streamer.models.auto.forecasting.records import (
    BETTER,
    FAST,
    MEDIUM,
    SLOW,
    START,
    Forecast,
    Forecaster,
    Rider,
)
from streamer.models.base import DAY, HOUR, MINUTE, WEEK, Event, clip
from streamer.models.numerics.order import small_median

SPANS = (2.0, 8.0)  # The events that the fast and the medium level are a mean of.
SETTLING = 8  # Events of its second lap after which a rhythm can be chosen.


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
        if fits(which, event.interval):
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
    tolerant = is_tolerant(forecast)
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
                error = beyond_tolerance(forecast, error)
                if abs(state.displaced) < START:  # It waits to see whether the shift lasts.
                    rider.levels[SLOW] += clip(error, reach) / rider.points
                continue
            # Scheduled work may only be late, so the level waits. If it followed, work that never
            # came would show no error once the time for it is up.
            if tolerant and abs(error) > reach:
                error = beyond_tolerance(forecast, error)
            # One wild value is ignored, but a second on the same side is believed.
            last = state.horizons[index].last_error
            reach += abs(last) * (last * error > 0)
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
    if is_tolerant(forecast):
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
