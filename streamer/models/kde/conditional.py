"""`kde` for events with features: how unusual is the value, given those features?

An event's neighbours are the past points with similar features. Weighted by their similarity, they
give a local centre and a local scale, and so a standardised residual. The residuals of all events
go into one ordinary `kde`. So eight Wednesdays are enough to judge a ninth: they only have to give
its centre and scale, and the shape of the noise is learned from every day.
"""

import math
from typing import NamedTuple

import numpy as np

from streamer.compile.jit import kernel, methods, vectorised
from streamer.compile.prefetch import LINE, prefetch
from streamer.config.model import ModelSettings
from streamer.events import Floats, Score
from streamer.models.base import DUST, Event
from streamer.models.kde import model as kde
from streamer.models.kde.density import (
    STARTS,
    choose_widths,
    fill,
    joint_density,
    kernel_weights,
    mode,
)
from streamer.models.kde.model import Bench, describe_bounds, judge_value, learn_value
from streamer.models.kde.spread import Caution, Spread, track
from streamer.structured import Record, Rows

# Few points share any one set of features, so CAUTION takes residuals to be normal as soon as they
# look it. That is safe down to a p-value of NEAR. Smaller p-values are extrapolated far beyond the
# data, where the tail may be heavier than it has yet shown, so they use FAR_CAUTION.
CAUTION = Caution(heaviest=0.9, doubt=0.5, censored=0.07, cluster=0.5, drift=2.0)
FAR_CAUTION = Caution(heaviest=1.2, doubt=3.0, censored=0.07, cluster=0.5, drift=2.0)
NEAR = 1e-3
SUPPORTED = 0.5  # A residual is learned only if the event's neighbours weigh at least this much.
BORROWED = 24.0  # A local scale is pulled towards the overall one, as if by so many points.


class Local(Record):
    learned: int  # The number of points learned so far.
    stale: int  # The number learned since the bandwidths were chosen.
    centre: float  # The value that the current event's neighbours predict.
    scale: float  # The uncertainty of that prediction, as a multiple of `error`.
    support: float  # The neighbours' total weight. A point with the very same features weighs 1.
    error: float  # The mean absolute residual.
    errors: float  # The number of residuals in that mean.
    offset: float  # The mean of the latest residuals. A rebaseline shifts the window by it.
    common: float  # The value that most points have, if there is such a value.
    lead: int  # By how many points that value outnumbers all the others.
    shifted: float  # The sum of the shifts that rebaselines have applied to the window.


class Axes(NamedTuple):
    """Each array has an entry for the value, and then one for each feature."""

    periods: Floats  # The period of a feature that wraps around, such as the hour, or else 0.
    query: Floats  # Scratch space for the current event.


@methods
class Conditional(NamedTuple):
    bench: Bench
    state: Rows[kde.Estimate]
    window: Floats  # It holds standardised residuals.
    axes: Axes
    local: Rows[Local]
    overall: Rows[Spread]  # The spread of the values, regardless of their features.
    widths: Floats  # The bandwidth of each axis.
    columns: Floats  # The past points, indexed by row, axis and point.
    errors: Floats  # The absolute residual that each point had when it arrived.

    def accepts(self, value: float) -> bool:
        return True

    def prefetch(self, row: int) -> None:
        prefetch(self.state[row], LINE)

    def prepare(self, row: int, event: Event) -> float:
        if self.local[row].learned == 0:
            return event.value
        _locate(self, row, event.features)
        return self.local[row].centre - self.local[row].shifted

    def judge(self, row: int, event: Event, side: int, out: Score) -> None:
        residual = _standard(self.local[row], event.value)
        judge_value(self.state[row], self.window[row], self.bench, residual, side, out)
        if out.p_value < NEAR:
            judge_value(self.state[row], self.window[row], _far(self.bench), residual, side, out)
            out.p_value = min(out.p_value, NEAR)
        if self.state[row].size < 2:  # Too few events have had neighbours to judge a residual.
            out.p_value = 1.0

    def describe(self, row: int, event: Event, side: int, level: float, out: Score) -> None:
        local, columns, widths = self.local[row], self.columns[row], self.widths[row]
        size, query, periods = _size(self, row), self.axes.query, self.axes.periods
        weights = self.bench.scratch[:size]
        kernel_weights(columns[1:], size, event.features, widths[1:], periods[1:], weights)
        expected = mode(columns[0][:size], weights, widths[0], STARTS)
        residual, likeliest = _standard(local, event.value), _standard(local, expected)
        out.expected = likeliest
        bench = self.bench if level > NEAR else _far(self.bench)
        describe_bounds(self.state[row], self.window[row], bench, residual, side, level, out)
        out.expected = expected
        out.lower = max(local.centre + local.scale * out.lower, -1e300)
        out.upper = min(local.centre + local.scale * out.upper, 1e300)
        for axis in range(len(query)):
            query[axis] = event.features[axis - 1] if axis else event.value
        out.density = joint_density(columns, size, query, widths, periods, self.bench.scratch)

    def learn(self, row: int, event: Event, outlier: bool) -> None:
        local, error = self.local[row], 0.0
        if local.learned > 0:
            residual = _standard(local, event.value)
            local.offset += (event.value - local.centre - local.offset) / 8
            if local.support >= SUPPORTED:
                learn_value(self.state[row], self.window[row], self.bench, residual, outlier)
            if outlier:
                return
            error = abs(event.value - local.centre) / math.sqrt(1 + 1 / max(local.support, 1.0))
            if local.support < SUPPORTED:
                error = local.error
            else:
                local.errors = min(local.errors + 1, self.errors.shape[1])
                local.error += (error - local.error) / local.errors
        _store(self, row, event, error)

    def rebaseline(self, row: int, recent: Floats) -> None:
        local, values = self.local[row], self.columns[row, 0]
        for index in range(_size(self, row)):
            values[index] += local.offset
        self.overall[row].mean += local.offset
        local.common += local.offset
        local.shifted += local.offset
        local.offset = 0.0

    def points(self, row: int, into: Floats) -> int:
        size, columns = _size(self, row), self.columns[row]
        for index in range(size):
            for axis in range(len(columns)):
                into[index, axis] = columns[axis, (self.local[row].learned + index) % size]
        return size


@kernel
def _far(bench: Bench) -> Bench:
    return Bench(bench.bandwidth, FAR_CAUTION, bench.scratch)


@kernel
def _size(model: Conditional, row: int) -> int:
    return int(min(model.local[row].learned, model.errors.shape[1]))


@kernel
def _store(model: Conditional, row: int, event: Event, error: float) -> None:
    local, columns, widths = model.local[row], model.columns[row], model.widths[row]
    slot = local.learned % columns.shape[1]
    for axis in range(len(columns)):
        columns[axis, slot] = event.features[axis - 1] if axis else event.value
    model.errors[row, slot] = error
    track(model.overall[row], event.value, float(columns.shape[1]))
    # Boyer and Moore's majority vote finds the commonest value without counting every value.
    local.common = local.common if local.lead else event.value
    local.lead = min(local.lead + (1 if event.value == local.common else -1), columns.shape[1])
    local.learned += 1
    local.stale += 1
    size, fixed, scratch = _size(model, row), model.bench.bandwidth, model.bench.scratch
    if 4 * local.stale >= size:
        local.stale = 0
        if fixed > 0:
            fill(widths, fixed)
        else:
            choose_widths(columns, size, widths, scratch)


@kernel
def _standard(local: Local, value: float) -> float:
    """The value's standardised residual. A difference that is only rounding error gives 0."""
    offset = value - local.centre
    if abs(offset) <= 8 * DUST * abs(value):
        return 0.0
    return float(offset / local.scale)


@kernel
def _locate(model: Conditional, row: int, features: Floats) -> None:
    """Set `centre`, `scale` and `support` from the points that have similar features."""
    local, columns, widths = model.local[row], model.columns[row], model.widths[row]
    size, periods = _size(model, row), model.axes.periods
    weights, values = model.bench.scratch[:size], columns[0][:size]
    least, total = kernel_weights(columns[1:], size, features, widths[1:], periods[1:], weights)
    mean, errors = _weighted_sums(weights, values, model.overall[row].mean, model.errors[row])
    local.centre = mean = model.overall[row].mean + mean / total
    local.support = support = total * math.exp(-least)
    # If many values are equal, such as zeros, that value is the centre. Measured from the mean they
    # would all have small residuals, which would look like mild noise and make the rest extreme.
    # The common value must have over a quarter of the neighbours' weight. Since there may be few
    # neighbours, four imagined ones are added, which have it in proportion to its overall lead.
    if local.lead > 2:
        share = _weight_of(weights, values, local.common) / total
        if share * support + 4 * local.lead / size > (support + 4) / 4:
            local.centre = local.common
    # The scale is a multiple of the usual error, so the residuals keep the value's own units.
    # Otherwise those that were divided by a poor early estimate would stay wrong in the window.
    usual = max(local.error or model.overall[row].deviation, DUST * abs(mean), 1e-150)
    scale = (support / total * errors / usual + BORROWED) / (support + BORROWED)
    # With few neighbours the centre is uncertain. With none, the value may lie anywhere that the
    # series has been, so its overall variance is added.
    variance = scale * scale * (1 + 1 / max(support, 1.0))
    if least > 0:
        variance += min(model.overall[row].variance / usual**2, 1e100) / (1 + 2 * support) ** 4
    local.scale = math.sqrt(variance)


@vectorised
def _weighted_sums(
    weights: Floats, values: Floats, origin: float, errors: Floats
) -> tuple[float, float]:
    offsets = sizes = 0.0
    for index in range(len(weights)):
        offsets += weights[index] * (values[index] - origin)
        sizes += weights[index] * errors[index]
    return offsets, sizes


@vectorised
def _weight_of(weights: Floats, values: Floats, value: float) -> float:
    total = 0.0
    for index in range(len(weights)):
        total += weights[index] * (values[index] == value)
    return total


def create(settings: ModelSettings, periods: tuple[float, ...]) -> Conditional:
    axes = 1 + len(periods)
    return Conditional(
        kde.bench(settings, CAUTION),
        np.zeros(0, kde.Estimate.dtype),
        np.zeros((0, settings.window)),
        Axes(np.array([0.0, *periods]), np.empty(axes)),
        np.zeros(0, Local.dtype),
        np.zeros(0, Spread.dtype),
        np.zeros((0, axes)),
        np.zeros((0, axes, settings.window)),
        np.zeros((0, settings.window), np.float64),
    )
