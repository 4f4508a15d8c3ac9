"""The drift view: a slow, steady move away from where the series has long been.

A forecast follows a leak so closely that its errors show nothing. This view compares the level
with a mean of the last two weeks instead, in units of how far the two are usually apart. A steady
trend or a random walk keeps that ratio small.
"""

import math

from streamer.compile.jit import kernel, vectorised
from streamer.models.auto.forecasting.profiles import REACH
from streamer.models.auto.forecasting.records import FAST, MEDIUM, Forecast, Forecaster
from streamer.models.base import DAY, HOUR, WEEK, Event, clip
from streamer.structured import Record


class Drift(Record):
    events: float
    level: float  # The fast level, less the rhythm.
    anchor: float  # Its long-run mean.
    scale: float  # The mean distance between the two.
    trailing: float  # Its mean over a few hours, which gives the slope.
    jumps: float  # The part of its latest moves that was sudden, and so is no drift.
    jumping: bool  # The last error was large, so the level's next move is sudden.


@kernel
def unit(drift: Drift, state: Forecaster) -> float:
    """A drift that is slight beside the noise or the rhythm does not count."""
    noise = max(state.horizons[MEDIUM].scale, state.steps.usual) / 2
    return drift.scale + noise + state.noise.swing_size / 4 + 1e-150


@kernel
def distance(drift: Drift, state: Forecaster, clock: float) -> float:
    """How far the level has drifted, in usual distances. It takes two days to know those."""
    if drift.events < 60 or clock - state.start < 2 * DAY:
        return 0.0
    gradual = drift.level - drift.anchor - drift.jumps
    # A drift takes hours, so the mean over those must have come part of the way too.
    moved = clip(drift.level - drift.anchor, 4 * abs(drift.trailing - drift.anchor))
    return clip(moved, abs(gradual)) / unit(drift, state) * (moved * gradual > 0)


@kernel
def chance(distance: float) -> float:
    """A bound on how often a random walk, the most restless healthy series, gets this far."""
    return math.exp(-abs(distance))


@kernel
def slope(drift: Drift, interval: float) -> float:
    """Per second."""
    return (drift.level - drift.trailing) / (_trail(interval) * interval)


@kernel
def _trail(interval: float) -> float:
    return max(6 * HOUR / interval, 8.0)


@vectorised
def learn(drift: Drift, state: Forecaster, forecast: Forecast, event: Event, error: float) -> None:
    """`error` is the event's at the fast horizon."""
    level, interval = forecast.values[FAST] - forecast.swing, max(event.interval, 1e-9)
    if not drift.events:
        drift.level = drift.anchor = drift.trailing = level
    drift.events += 1
    drift.jumps *= 1 - 1 / max(DAY / interval, 60.0)
    if drift.jumping:
        drift.jumps += level - drift.level
    drift.level, drift.jumping = level, abs(error) > REACH
    weight = 1 / min(drift.events, max(2 * WEEK / interval, 200.0))
    moved = level - drift.anchor
    cut = math.inf if drift.events < 60 else 3 * unit(drift, state)
    drift.scale += weight * (min(abs(moved), cut) - drift.scale)
    drift.anchor += weight * moved
    drift.trailing += (level - drift.trailing) / _trail(interval)


@kernel
def accept(drift: Drift) -> None:
    """Take the present level as the one to stay at."""
    drift.anchor, drift.trailing, drift.jumps = drift.level, drift.level, 0.0
