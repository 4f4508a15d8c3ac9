"""How `auto` turns one view's statistic into a p-value.

The fitted tail gives the chance, and the evidence of the events just before lowers it. Two things
raise it: precedents, since what has happened several times will happen again, and a small size,
since few care for a record that is barely off the mean.

The constants were chosen on labelled series, among those that hold the stated rate on simulated
healthy ones. `benchmarks.detection` and `benchmarks.calibration` measure both.
"""

import math
from typing import NamedTuple

from streamer.compile.jit import kernel
from streamer.events import Record
from streamer.models.auto.kinds import counts_explain
from streamer.models.auto.views import LEVEL, LEVEL_SPAN, RHYTHM, VALUE, is_tested, usual_peak
from streamer.models.kde.spread import Caution, deviations, fit_tail, outward, unit_of
from streamer.models.kde.tails import Fit, exceeds, quantile, survival, tempered, untempered
from streamer.models.numerics.count_tails import count_bounds, count_p, is_count

# Weighted Bonferroni: the upper and lower tail of each view, then the valleys. They add up to 1.
SHARES = (0.02, 0.18, 0.33, 0.04, 0.003, 0.003, 0.16, 0.16, 0.003, 0.011)
VALLEY_SHARE = 1 - sum(SHARES)
SLACK = 7.0  # by which the cautions below overstate a view's p-value, in simulation

CAUTION = Caution(heaviest=1.5, doubt=1.1, censored=0.15, cluster=0.0, drift=4.0)
# By view. The two averages tend to be normal, and volatility does not wander as a level may.
CAUTIONS = (*[CAUTION] * 3, CAUTION._replace(doubt=0.0), CAUTION._replace(doubt=0.0, drift=1.0))
SMALL, SMALL_FACTOR = 3.1, 1e4  # around this many mean deviations, size starts to count
PRECEDENT, ALIKE = 0.04, 0.03  # a precedent's weight, and how far short of the value it may fall
EVIDENCE, FADING = 0.3, 0.85  # what an event passes on of its surprise, and what each next keeps
FIRST_WEEKEND = 300.0
YOUNG = 480  # events


class Side(NamedTuple):
    """One side of a view, with its values negated if it is the lower."""

    fit: Fit
    centre: float
    unit: float  # of size
    factor: float  # on the chance, known before the event


@kernel
def view_p(series: Record, index: int, which: int, side: int) -> float:
    """For a statistic past its threshold, corrected for all the views. Notes its evidence."""
    view, way = series.views[index], outward(which)
    tail, value = view.tails[which], way * view.statistic
    ordinary = value < tail.peaks[0, tail.kept // 4] and deviations(view, view.statistic) < 3
    has_scale = index == VALUE or (tail.kept >= 8 and exceeds(tail, tail.peaks[0, 7]))
    if ordinary or not has_scale or not is_tested(series, index):
        return 1.0
    fitted = _side(series, index, which)
    if is_count(view.statistic) and counts_explain(series, index, which):
        chance = _count_chance(series, view.statistic, way)
    else:
        chance = survival(fitted.fit, value)
    if index < LEVEL and fitted.factor <= 1:  # the averages gather evidence by themselves
        novelty = min(1.0, view.step / (1.41 * view.deviation + 1e-300)) ** 0.25
        surprise = max(0.0, -math.log(chance * _smallness(fitted, value) + 1e-30))
        view.pending[which] = FADING * (view.evidence[which] + EVIDENCE * novelty * surprise)
    return tempered(_adjusted(fitted, tail, value, chance) / _share(series, index, which, side))


@kernel
def view_bound(series: Record, index: int, which: int, side: int, level: float) -> float:
    """The statistic at which `view_p` falls to `level`, by bisection."""
    tail, way = series.views[index].tails[which], outward(which)
    fitted = _side(series, index, which)
    level = untempered(level) * _share(series, index, which, side)
    if counts_explain(series, index, which):
        return _count_bound(series, fitted, which, level)
    near = far = quantile(fitted.fit, level / fitted.factor)
    for _ in range(12):
        if _adjusted(fitted, tail, far, survival(fitted.fit, far)) < level:
            break
        near, far = far, far + max(2 * (far - tail.threshold), fitted.unit)
    for _ in range(12):
        middle = (near + far) / 2
        if _adjusted(fitted, tail, middle, survival(fitted.fit, middle)) < level:
            far = middle
        else:
            near = middle
    return way * far


@kernel
def _count_chance(series: Record, count: float, way: int) -> float:
    """The count models are exact, and so leave less slack than a fitted tail."""
    return count_p(count, series.mean, series.spread, series.points, way) * SLACK / 2


@kernel
def _count_bound(series: Record, fitted: Side, which: int, level: float) -> float:
    """The last count that passes. Size and precedents put it beyond the count model's own."""
    tail, way = series.views[VALUE].tails[which], outward(which)
    mean, variance, points = series.mean, series.spread, series.points
    count = count_bounds(mean, variance, points, way, min(0.5, level / fitted.factor))[1 - which]
    stride = math.ceil(math.sqrt(variance) / 16)
    for _ in range(256):
        further = count + way * stride
        chance = _count_chance(series, max(further, 0.0), way)
        if further < 0 or _adjusted(fitted, tail, way * further, chance) < level:
            break
        count = further
    return count


@kernel
def small_valley(distance: float, deviation: float) -> float:
    """A factor on the p-value of a gap, which is large if the gap is a mere crack."""
    return _size_factor(distance / (deviation / 4 + 1e-300))


@kernel
def _side(series: Record, index: int, which: int) -> Side:
    view, way, plain = series.views[index], outward(which), series.views[VALUE]
    fit = fit_tail(view, view.tails[which], way, CAUTIONS[index])
    unit, scale = unit_of(view), fit.scale
    if index < LEVEL:  # a residual that is slight beside the series' own swings matters less
        unit *= math.sqrt(min(max(plain.deviation / unit, 1.0), 4.0))
    elif index == LEVEL:  # where the value has heavy tails, one ordinary peak moves the average
        source = series.views[RHYTHM if is_tested(series, RHYTHM) else VALUE]
        height = usual_peak(source.tails[which]) - way * source.mean - 4 * source.deviation
        scale += 0.7 * max(height, 0.0) / LEVEL_SPAN
    untried = series.first_weekend and index in (RHYTHM, LEVEL)
    factor = FIRST_WEEKEND if untried else math.exp(-view.evidence[which])
    fit = Fit(fit.threshold, fit.mass, fit.curvature, scale, fit.degrees)
    return Side(fit, way * view.mean, unit, factor)


@kernel
def _adjusted(fitted: Side, tail: Record, value: float, chance: float) -> float:
    if not exceeds(tail, value) or value <= fitted.centre:
        return math.inf
    precedents = 0.0
    for peak in tail.peaks[0][: tail.kept]:
        likeness = 1 + ((peak - tail.threshold) / (value - tail.threshold) - 1) / ALIKE
        if likeness <= 0:
            break
        precedents += min(1.0, likeness)
    chance *= fitted.factor
    if chance < 1e-3:  # a short history may have shown little of a heavy tail
        chance = min(1e-3, chance * (1 + (YOUNG / tail.events[0]) ** 2))
    # Precedents weigh less far beyond the fitted tail, where they were incidents themselves,
    # and in a young series, which has had little time to show what recurs.
    weight = PRECEDENT * math.sqrt(min(chance, 1e-4)) * tail.events[0] / 2000
    return float((chance + weight * precedents**1.5) * _smallness(fitted, value))


@kernel
def _smallness(fitted: Side, value: float) -> float:
    return _size_factor((value - fitted.centre) / fitted.unit / SMALL)


@kernel
def _size_factor(size: float) -> float:
    return 1 + SMALL_FACTOR / (1 + min(max(size, 0.0), 1e9) ** 10)


@kernel
def _share(series: Record, index: int, which: int, side: int) -> float:
    """A one-sided test has both tails' shares. The value has the rhythm's while there is none."""
    share = 0.0
    for half in range(2):
        if side or half == which:
            share += SHARES[2 * index + half]
            if index == VALUE and not is_tested(series, RHYTHM):
                share += SHARES[2 * RHYTHM + half]
    return share * SLACK
