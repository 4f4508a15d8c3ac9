"""An event's p-value: the least among the tests, each divided by its share of the threshold."""

import math

from streamer.compile.jit import kernel
from streamer.events import CHANGE, DRIFT, LEVEL, RHYTHM, VALUE, VOLATILITY, Floats, Score
from streamer.models import window
from streamer.models.auto import drift, evidence, exact, score
from streamer.models.auto.exact import ERROR_CAUTION, MEAN_CAUTION
from streamer.models.auto.forecasting.prediction import age_of
from streamer.models.auto.forecasting.records import FAST, SLOW, Forecast
from streamer.models.auto.state import (
    LEAST_MEAN,
    Memory,
    Shared,
    error_unit,
    is_constant,
    is_ready,
)
from streamer.models.base import DAY, Event, differs
from streamer.models.kde.model import KDE, Bench, judge_valley
from streamer.models.kde.valleys import locate
from streamer.models.numerics.count_tails import is_count

# Weighted Bonferroni. The shares add up to 1, and a share with two sides is split between them.
SCORE_SHARE = 0.82
TAIL_SHARE = 0.08  # For counts, the Poisson or negative binomial tail takes it.
LEVEL_SHARE = 0.04
VALLEY_SHARE = 0.04
DRIFT_SHARE = 0.01
STUCK_SHARE = 0.01

LEAST_ERROR = 3.0  # No exact test flags a value within this many usual errors of its forecast.
ONSET = 20  # The events for which a shift can be flagged.
SELDOM = 0.1  # Counts with a mean up to this are rare.
RARE = 9.0  # The largest count that may follow a long run of zeros by chance.


@kernel
def judge(
    memory: Memory, ring: Floats, bench: Bench, shared: Shared, event: Event, side: int, out: Score
) -> None:
    """Changes nothing in `memory`."""
    forecast, value = shared.forecast, event.value
    out.model, out.view, out.proven_p = exact.kind(memory.window), VALUE, 1.0
    if is_constant(memory):
        window.judge_flat(memory.window, value, side, out)
        if is_rare_count(memory, value):
            out.p_value = max(out.p_value, 1 / (memory.window.run + 1))
        return
    errors = shared.evidence.errors
    evidence.measure(memory.history, forecast, value, shared.evidence)
    error, slow = errors[forecast.lead], errors[SLOW]
    out.p_value, out.score = 1.0, abs(error)
    out.direction = way = window.sign(value - forecast.values[forecast.lead])
    out.view = value_view(memory, forecast)
    steps = memory.forecaster.steps
    repeats = not differs(value, steps.previous)
    if not is_ready(memory, event) or (memory.resigned and repeats):
        return
    if side * way >= 0:
        # A fitted tail gives small p-values only where the noise has been clean.
        out.proven_p = tail_p(memory, shared, value, error)
        out.p_value = min(fitted_p(memory, shared, event), out.proven_p)
    mean = evidence.agreed(slow, shared.evidence.shift)
    # A shift is flagged as it begins. After that its incident speaks for it.
    if abs(mean) > LEAST_MEAN and memory.shifted_for < ONSET and knows_tails(memory):
        chance = exact.tail_chance(memory.means, mean, MEAN_CAUTION)
        _consider(LEVEL, chance / (LEVEL_SHARE / 2), mean, side, out)
    drifted = drift.distance(memory.drift, memory.forecaster, event.clock)
    if abs(drifted) > 6:
        _consider(DRIFT, drift.chance(drifted) / DRIFT_SHARE, drifted, side, out)
    if repeats:
        is_young = event.clock - memory.forecaster.start < 2 * DAY
        chance = exact.stuck_chance(steps, is_young or abs(slow) <= LEAST_ERROR)
        _consider(VOLATILITY, chance / STUCK_SHARE, -steps.run, side, out)
    if memory.window.has_gap and abs(slow) > 0 and side == 0 and out.model == KDE:
        _consider_valley(memory, ring, bench, value, out)


@kernel
def _consider(view: int, p_value: float, statistic: float, side: int, out: Score) -> None:
    if p_value < out.p_value and side * statistic >= 0:
        out.p_value, out.view = p_value, view
        out.score, out.direction = abs(statistic), window.sign(statistic)


@kernel
def _consider_valley(memory: Memory, ring: Floats, bench: Bench, value: float, out: Score) -> None:
    higher, lower, near = locate(ring[: memory.window.size], value, memory.window.width)
    if not near and min(higher, lower) > 0.05:
        judge_valley(memory.window, ring, bench.scratch, value, VALLEY_SHARE, out)


@kernel
def fitted_p(memory: Memory, shared: Shared, event: Event) -> float:
    """By the fitted score, for the value that was measured last."""
    forecast, found = shared.forecast, shared.evidence
    if not evidence.stands_out(memory.history, forecast, found):
        return 1.0
    evidence.gather(memory.history, memory.forecaster, forecast, found)
    weighed = score.weigh(shared.scorer, found.inputs)
    chance = score.p_value(shared.scorer, weighed, age_of(memory.forecaster), event.interval)
    return min(chance / SCORE_SHARE, 1.0)


@kernel
def tail_p(memory: Memory, shared: Shared, value: float, error: float) -> float:
    """By the tail of the count model if that suits the series, or else by that of past errors."""
    if abs(error) <= LEAST_ERROR:
        return 1.0
    way = window.sign(error)
    if is_count(value) and counts_explain(memory, shared.forecast, way):
        chance = exact.count_chance(memory.window, value, way)
    elif not knows_tails(memory):
        return 1.0
    else:
        chance = exact.tail_chance(memory.errors, error / error_unit(memory), ERROR_CAUTION)
        chance = max(chance, least_chance(memory))
    return min(chance / (TAIL_SHARE / 2), 1.0)


@kernel
def least_chance(memory: Memory) -> float:
    """A short run of heavy-tailed noise can look normal, and its fitted tail is then far too thin.
    That soon becomes unlikely, so this floor falls tenfold with every 30 events after the 100th."""
    return 4e-5 * math.pow(0.1, max(memory.errors.count - 100, 0.0) / 30)


@kernel
def knows_tails(memory: Memory) -> bool:
    """A series shows its tails only by moving, and a sparse one must move often to show them."""
    steps = memory.forecaster.steps
    return steps.changes >= 24 + 300 * steps.repeats


@kernel
def counts_explain(memory: Memory, forecast: Forecast, way: int) -> bool:
    """The count model judges a steady series, while it accounts for the largest values seen."""
    if exact.kind(memory.window) == KDE:
        return False
    history, horizons = memory.history, memory.forecaster.horizons
    wanders = horizons[FAST].scale < 0.8 * horizons[SLOW].scale
    # Counts are independent of each other. Rare ones seem to wander or to have a rhythm by chance.
    if memory.window.mean > SELDOM and (wanders or value_view(memory, forecast) != VALUE):
        return False
    peak = history.peaks[2 * evidence.VALUE + (1 - way) // 2, 1]
    count = max(round(history.mean + way * peak), 0)
    return exact.count_chance(memory.window, count, way) * history.events > 0.02


@kernel
def value_view(memory: Memory, forecast: Forecast) -> int:
    """The public name for a test of the value, which says what it was compared with."""
    if forecast.lead != SLOW:
        return CHANGE
    return RHYTHM if memory.forecaster.horizons[SLOW].rhythm or forecast.month else VALUE


@kernel
def is_rare_count(memory: Memory, value: float) -> bool:
    """Whether a flat window, then this value, may be counts of something rare."""
    return memory.window.constant == 0 and is_count(value) and value <= RARE
