"""`auto`: several views of a series, each with its own tails, and Bonferroni across them."""

from typing import NamedTuple

import numpy as np

from streamer.compile.jit import kernel, methods
from streamer.config.model import ModelSettings
from streamer.events import Floats, Record, Records
from streamer.models import window
from streamer.models.auto import kinds, rhythms, views
from streamer.models.auto.p_values import VALLEY_SHARE, small_valley, view_bound, view_p
from streamer.models.auto.views import LEVEL, PUBLIC, VALUE, VIEWS, in_value_units
from streamer.models.base import Event
from streamer.models.kde import model as kde
from streamer.models.kde.model import KDE, VALLEY, Bench, is_constant
from streamer.models.kde.spread import deviations, outward, restart
from streamer.models.kde.tails import exceeds
from streamer.models.kde.valleys import locate
from streamer.models.numerics.count_tails import is_count
from streamer.models.numerics.moments import MOMENTS, absorb

STATE = np.dtype(
    [
        *((name, MOMENTS[name]) for name in MOMENTS.names or ()),
        *kde.WIDTH,
        ("counts", "i8"),  # values in a row that could be counts
        ("measured", "?"),  # whether the views hold the event at hand
        *views.SIGNALS,
    ],
    align=True,
)


@methods
class Auto(NamedTuple):
    """The score is the distance of the view that fired from its mean, in mean deviations."""

    bench: Bench
    state: Records
    window: Floats

    def accepts(self, value: float) -> bool:
        return True

    def judge(self, row: int, event: Event, side: int, out: Record) -> None:
        series = self.state[row]
        _measure_once(series, event)
        out.model, out.view = kinds.kind(series), PUBLIC[VALUE]
        if is_constant(series, series.views[VALUE].tails):
            window.judge_flat(series, event.value, side, out)
            if kinds.is_rare_count(series, event.value):
                out.p_value = max(out.p_value, 1 / (series.run + 1))
            return
        _judge_bulk(series, self.window[row], self.bench.scratch, event.value, out)
        for index in range(VIEWS):
            view = series.views[index]
            for which in range(2):
                if exceeds(view.tails[which], outward(which) * view.statistic):
                    p_value = view_p(series, index, which, side)
                    if p_value < out.p_value and side * outward(which) >= 0:
                        out.p_value, out.view = p_value, PUBLIC[index]
                        out.score, out.direction = deviations(view, view.statistic), outward(which)

    def describe(self, row: int, event: Event, side: int, level: float, out: Record) -> None:
        series, ring, scratch = self.state[row], self.window[row], self.bench.scratch
        out.density = kde.density_at(series, self.window[row : row + 1], event.value, scratch)
        if is_constant(series, series.views[VALUE].tails):
            window.describe_flat(series, out)
            out.upper = kinds.RARE if kinds.is_rare_count(series, 0.0) else out.upper
            return
        index, observed = _described_view(series, level, out), event.value
        out.expected = in_value_units(series, index, series.views[index].mean)
        for which in range(2):
            bound = view_bound(series, index, which, side, level)
            kde.set_bound(outward(which), in_value_units(series, index, bound), out)
        if index == VALUE:
            mode = kde.likeliest(series, ring, scratch) if out.model == KDE else series.mean
            if out.lower <= mode <= out.upper:  # a short window may have run ahead of the tails
                out.expected = mode
        elif index >= LEVEL:
            out.observed = observed = in_value_units(series, index, series.views[index].statistic)
        if out["view"] == VALLEY:
            kde.describe_valley(series, ring, scratch, observed, level * VALLEY_SHARE, out)
        kde.enclose(observed, level, out)

    def learn(self, row: int, event: Event, outlier: bool) -> None:
        series = self.state[row]
        _measure_once(series, event)
        series.measured = False
        if not outlier:
            _add_point(series, self.window[row], self.bench, event.value)
            for index in range(2):
                rhythms.observe(series.cycles[index])
        for index in range(VIEWS):
            views.learn_view(series.views[index], index, outlier)

    def rebaseline(self, row: int, recent: Floats) -> None:
        series, level = self.state[row], 0.0
        plain = series.views[VALUE]
        was_constant = is_constant(series, plain.tails)  # and so has no scale to carry over
        for value in recent[-8:]:
            level += value / 8
        views.follow_shift(series, level)
        window.empty(series)
        if was_constant:
            for index in range(VIEWS):
                restart(series.views[index])
        for value in recent:
            _add_point(series, self.window[row], self.bench, value)
            if was_constant:
                plain.statistic = value
                views.learn_view(plain, VALUE, False)

    def points(self, row: int, into: Floats) -> int:
        return window.copy_points(self.state[row], self.window[row], into)


@kernel
def _measure_once(series: Record, event: Event) -> None:
    if not series.measured:
        series.measured = True
        views.measure(series, event.value, event.clock)


@kernel
def _judge_bulk(series: Record, ring: Floats, scratch: Floats, value: float, out: Record) -> None:
    """Between the value's tails, only a valley is of note."""
    plain = series.views[VALUE]
    out.p_value, out.score = 1.0, deviations(plain, value)
    out.direction = window.sign(value - plain.mean)
    if exceeds(plain.tails[0], value) or exceeds(plain.tails[1], -value) or out.model != KDE:
        return
    if not locate(ring[: series.size], value, series.width)[2]:
        kde.judge_valley(series, ring, scratch, value, VALLEY_SHARE, out)
    if out["view"] == VALLEY:
        factor = small_valley(out.score * series.width, plain.deviation)
        out.p_value = min(1.0, out.p_value * factor)


@kernel
def _add_point(series: Record, ring: Floats, bench: Bench, value: float) -> None:
    series.counts = series.counts + 1 if is_count(value) else 0
    absorb(series, ring, value, False)
    kde.renew_width(series, ring, bench)


@kernel
def _described_view(series: Record, level: float, out: Record) -> int:
    """The view that fired, or else the one that foretells the value best."""
    chosen = VALUE
    for index in range(1, VIEWS):
        sharper = series.views[index].deviation < series.views[chosen].deviation
        if out.p_value < level:
            chosen = index if out["view"] == PUBLIC[index] else chosen
        elif index < LEVEL and sharper and views.is_tested(series, index):
            chosen = index
    if out.p_value >= level:
        out.view = PUBLIC[chosen]
    return chosen


def create(settings: ModelSettings) -> Auto:
    bench = kde.bench(settings, kde.CAUTION)
    return Auto(bench, np.zeros(0, STATE), np.zeros((0, settings.window)))
