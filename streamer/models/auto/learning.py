"""How a series' memory takes in an event, a lasting shift or a new interval.

Nothing here depends on the score, apart from which values enter the window. So the evidence that
the score was fitted to is the evidence that it meets.
"""

import math

from streamer.compile.jit import kernel
from streamer.events import Floats
from streamer.models import window
from streamer.models.auto import drift, evidence, exact
from streamer.models.auto.forecasting import noise, updates
from streamer.models.auto.forecasting.prediction import is_tolerant
from streamer.models.auto.forecasting.records import FAST, SLOW
from streamer.models.auto.state import (
    FEW_CHANGES,
    LEAST_MEAN,
    Memory,
    Shared,
    error_unit,
    has_new_interval,
    is_ready,
)
from streamer.models.base import Event
from streamer.models.kde import spread
from streamer.models.kde.density import widest_gap
from streamer.models.kde.model import Bench, renew_width
from streamer.models.numerics.count_tails import is_count
from streamer.models.numerics.moments import absorb
from streamer.models.numerics.order import small_median

FEW_ERRORS = 60  # A history this short is dropped when a rhythm takes over.


@kernel
def learn(
    memory: Memory, ring: Floats, bench: Bench, shared: Shared, event: Event, outlier: bool
) -> None:
    state, predicted = memory.forecaster, shared.forecast
    if has_new_interval(memory, event):
        _start_again(memory)
    if is_ready(memory, event) and event.steps >= 1 / 3:
        evidence.measure(memory.history, predicted, event.value, shared.evidence)
        memory.history.shift = shift = shared.evidence.shift
        memory.shifted_for = memory.shifted_for + 1 if abs(shift) > LEAST_MEAN else 0
        # A flat line and a stuck value would teach that there is no noise.
        if state.steps.changes > 0 and not noise.is_stuck(state.steps):
            _learn_errors(memory, shared, event)
    rhythm = state.horizons[SLOW].rhythm
    updates.learn(state, predicted, event)
    if state.horizons[SLOW].rhythm > rhythm and memory.history.events < FEW_ERRORS:
        _forget_errors(memory)  # They were mostly the rhythm, which is now in the forecast.
        for index in range(3):
            state.horizons[index].errors = 2.0
    memory.resigned &= state.steps.run > 0
    if not outlier:
        _add_point(memory, ring, bench, event.value)


@kernel
def _learn_errors(memory: Memory, shared: Shared, event: Event) -> None:
    predicted, found = shared.forecast, shared.evidence
    evidence.remember(memory.history, predicted, event.value, found)
    error, tolerant = found.errors[predicted.lead], is_tolerant(predicted)
    memory.drift.jumping |= tolerant  # What the level does meanwhile is not seen to be gradual.
    if tolerant and not error:
        return  # It was tolerated. So many zeros would make the other errors look heavy-tailed.
    exact.learn(memory.errors, error / error_unit(memory), math.inf, 1)
    memory.restlessness += (min(abs(error), 4.0) - 1 - memory.restlessness) / 30
    exact.learn(memory.means, found.shift, 5.0, 6)
    if not tolerant:
        drift.learn(memory.drift, memory.forecaster, predicted, event, found.errors[FAST])


@kernel
def _add_point(memory: Memory, ring: Floats, bench: Bench, value: float) -> None:
    points = memory.window
    points.counts = points.counts + 1 if is_count(value) else 0
    if points.counts:
        absorb(points, ring, value, False)
    else:  # Only the count models need the moments, which are worked out afresh if they come back.
        window.push(points, ring, value)
        points.points = 0.0
    points.stale += 1
    # The width matters less here than to `kde`, so a full window is sorted only once a lap.
    if points.stale * (1 + (points.size < len(ring))) >= points.size:
        renew_width(points, ring, bench)
        gap = widest_gap(ring[: points.size], bench.scratch)
        points.has_gap = gap > 4 * points.width and gap > memory.history.deviation / 2


@kernel
def rebaseline(memory: Memory, ring: Floats, bench: Bench, shared: Shared, recent: Floats) -> None:
    """Move to the level of these values. The rhythms and the long memory of errors are kept."""
    state, predicted = memory.forecaster, shared.forecast
    # A line that was flat until this shift has no noise to carry over.
    was_flat = state.steps.changes <= FEW_CHANGES + 3 * len(recent) and state.steps.longest > 100
    memory.resigned = noise.is_stuck(state.steps)
    if was_flat:
        _start_again(memory)
    else:
        updates.jump_to_present(state)
        ratio, level = updates.match_noise(state, recent), small_median(recent)
        evidence.move(memory.history, level, ratio)
    drift.accept(memory.drift)
    memory.history.shift = 0.0
    window.empty(memory.window)
    for residual in recent:
        _add_point(memory, ring, bench, residual + predicted.swing)


@kernel
def _start_again(memory: Memory) -> None:
    """Forget the noise, and keep the rhythms."""
    updates.start_again(memory.forecaster)
    window.empty(memory.window)
    _forget_errors(memory)


@kernel
def _forget_errors(memory: Memory) -> None:
    evidence.forget(memory.history)
    spread.restart(memory.errors)
    spread.restart(memory.means)
    memory.drift.events = 0.0
