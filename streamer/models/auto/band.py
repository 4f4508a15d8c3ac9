"""What an alert says of its event: the expected value, and the bounds at which flagging starts."""

import math

from streamer.compile.jit import kernel
from streamer.events import DRIFT, LEVEL, VALLEY, VOLATILITY, Floats, Score
from streamer.models import window
from streamer.models.auto import drift, evidence, exact, verdict
from streamer.models.auto.exact import ERROR_CAUTION, MEAN_CAUTION
from streamer.models.auto.forecasting.prediction import trend_of
from streamer.models.auto.forecasting.records import SLOW
from streamer.models.auto.state import (
    LEAST_MEAN,
    Memory,
    Shared,
    error_unit,
    is_constant,
)
from streamer.models.base import Event, differs, view_of
from streamer.models.kde import model as kde
from streamer.models.kde.model import Bench
from streamer.models.numerics.count_tails import count_bounds, is_count

FARTHEST = 1e4  # In usual errors. The fitted score does not grow beyond it.
SEARCH_STEPS = 6


@kernel
def describe(
    memory: Memory,
    ring: Floats,
    bench: Bench,
    shared: Shared,
    event: Event,
    side: int,
    level: float,
    out: Score,
) -> None:
    """A flagged event is described in the view that fired, and any other by its value's band."""
    if is_constant(memory):
        window.describe_flat(memory.window, out)
        if verdict.is_rare_count(memory, 0.0) and is_count(event.value):
            out.upper = verdict.RARE
        return
    flagged, forecast = out.p_value < level, shared.forecast
    drifted = drift.distance(memory.drift, memory.forecaster, event.clock)
    # A drift explains whatever else fires with it, and says more.
    if flagged and drift.chance(drifted) < level * verdict.DRIFT_SHARE and side * drifted >= 0:
        out.view, out.score, out.direction = DRIFT, abs(drifted), window.sign(drifted)
    out.slope = trend_of(memory.forecaster) / max(event.interval, 1e-9)
    if flagged and view_of(out) == DRIFT:
        _describe_drift(memory, shared, event, level, out)
    elif flagged and view_of(out) == LEVEL:
        _describe_level(memory, shared, level, out)
    elif flagged and view_of(out) == VOLATILITY:
        out.observed, out.expected = 0.0, memory.forecaster.steps.usual
        out.lower, out.upper = out.expected / 1000, math.inf
    else:
        _describe_value(memory, shared, event, level, out)
        if flagged and view_of(out) == VALLEY:
            scratch, share = bench.scratch, verdict.VALLEY_SHARE
            out.expected = kde.likeliest(memory.window, ring, scratch)
            kde.describe_valley(memory.window, ring, scratch, event.value, level * share, out)
        elif not flagged:
            out.view = verdict.value_view(memory, forecast)
            # The search is not exact, and the flag has the last word.
            out.lower = min(out.lower, event.value) if side <= 0 else out.lower
            out.upper = max(out.upper, event.value) if side >= 0 else out.upper
    kde.enclose(event.value if math.isnan(out.observed) else out.observed, level, out)


@kernel
def _describe_drift(memory: Memory, shared: Shared, event: Event, level: float, out: Score) -> None:
    swing = shared.forecast.swing
    reach = -math.log(level * verdict.DRIFT_SHARE) * drift.unit(memory.drift, memory.forecaster)
    out.expected, out.observed = memory.drift.anchor + swing, memory.drift.level + swing
    out.lower, out.upper = out.expected - reach, out.expected + reach
    out.slope = drift.slope(memory.drift, event.interval)


@kernel
def _describe_level(memory: Memory, shared: Shared, level: float, out: Score) -> None:
    forecast = shared.forecast
    out.expected, unit = forecast.values[SLOW], forecast.units[SLOW]
    out.observed = out.expected + unit * shared.evidence.shift
    for way in (1, -1):
        bound = exact.tail_bound(memory.means, way, level * verdict.LEVEL_SHARE / 2, MEAN_CAUTION)
        kde.set_bound(way, out.expected + way * unit * max(bound, LEAST_MEAN), out)


@kernel
def _describe_value(memory: Memory, shared: Shared, event: Event, level: float, out: Score) -> None:
    forecast = shared.forecast
    out.expected = forecast.values[forecast.lead]
    if memory.resigned and not differs(event.value, memory.forecaster.steps.previous):
        out.expected = event.value
    for way in (1, -1):
        distance = _tail_distance(memory, shared, way, level)
        distance = _search(memory, shared, event, way, level, distance)
        kde.set_bound(way, _value_at(shared, way, distance), out)


@kernel
def _value_at(shared: Shared, way: int, distance: float) -> float:
    """The value whose error at the leading horizon is this large."""
    forecast = shared.forecast
    tolerated = forecast.above if way > 0 else forecast.below
    reach = min(distance * forecast.units[forecast.lead], 1e300)
    return float(forecast.values[forecast.lead] + way * (tolerated + reach))


@kernel
def _tail_distance(memory: Memory, shared: Shared, way: int, level: float) -> float:
    """The error at which `verdict.tail_p` falls to the level."""
    forecast, chance = shared.forecast, level * verdict.TAIL_SHARE / 2
    if verdict.counts_explain(memory, forecast, way):
        ring = memory.window
        lower, upper = count_bounds(ring.mean, ring.spread, ring.points, way, chance)
        beyond = way * ((upper if way > 0 else lower) - _value_at(shared, way, 0.0))
        distance = beyond / forecast.units[forecast.lead]
    elif not verdict.knows_tails(memory) or chance <= verdict.least_chance(memory):
        distance = math.inf
    else:
        distance = exact.tail_bound(memory.errors, way, chance, ERROR_CAUTION) * error_unit(memory)
    return max(distance, verdict.LEAST_ERROR)


@kernel
def _search(
    memory: Memory, shared: Shared, event: Event, way: int, level: float, far: float
) -> float:
    """The error at which the fitted score flags, if that is nearer than `far`.

    Against the logarithm of the error, that of the p-value is nearly straight, so a few steps of
    false position find the crossing.
    """
    low, high, under = (
        math.log(evidence.LEAST_ERROR),
        math.log(min(far, FARTHEST)),
        -math.log(level),
    )
    over = _excess(memory, shared, event, way, level, high)
    if over >= 0:
        return far if far <= FARTHEST else math.inf  # A bound farther out is of no use.
    middle = high
    for _ in range(SEARCH_STEPS):
        middle = low + (high - low) * under / (under - over)
        excess = _excess(memory, shared, event, way, level, middle)
        if abs(excess) < 0.02:
            break
        if excess < 0:
            high, over, under = middle, excess, under * 0.7
        else:
            low, under, over = middle, excess, over * 0.7
    return math.exp(middle)


@kernel
def _excess(
    memory: Memory, shared: Shared, event: Event, way: int, level: float, log_distance: float
) -> float:
    """The logarithm of the fitted p-value over the level, for a value this far out."""
    value = _value_at(shared, way, math.exp(log_distance))
    evidence.measure(memory.history, shared.forecast, value, shared.evidence)
    return math.log(max(verdict.fitted_p(memory, shared, event), 1e-305) / level)
