"""`kde`: a kernel density over the window, with fitted tails and a test for its valleys."""

from typing import NamedTuple, Protocol

import numpy as np

from streamer.config.model import ModelSettings
from streamer.events import MODELS, VIEWS, Floats, Record, Records
from streamer.jit import kernel, methods
from streamer.models.base import Event, differs
from streamer.models.density import SAMPLE, STARTS, fill, joint_density, mode, value_width
from streamer.models.spread import SPREAD, Caution, deviations, fit_tail, track
from streamer.models.tails import TAIL, Fit, add, exceeds, quantile, survival
from streamer.models.valleys import fit_edge, locate, valley_p
from streamer.models.window import (
    WINDOW,
    copy_points,
    describe_flat,
    empty,
    is_flat,
    judge_flat,
    push,
    sign,
)

KDE, VALUE, VALLEY = MODELS.index("kde"), VIEWS.index("value"), VIEWS.index("valley")
VALLEY_SHARE = 0.1  # of the level; the tails have the rest
PEAKS = 64
FEW = 3
GENERATION = 4  # windows: the tails remember this many, to twice as many
CAUTION = Caution(heaviest=0.9, doubt=2.0, censored=0.15, cluster=0.5, drift=2.0)

KERNELS = [*WINDOW, ("width", "f8"), ("stale", "i8")]  # `stale`: points since the width was chosen


class Bench(NamedTuple):
    """What all the rows of a kernel model share. None of it is state."""

    bandwidth: float  # 0 to choose it from the data
    caution: Caution
    scratch: Floats


class Unconditional(Protocol):
    """The arrays that judge one number, be it a value or its residual."""

    @property
    def bench(self) -> Bench: ...
    @property
    def state(self) -> Records: ...
    @property
    def window(self) -> Floats: ...
    @property
    def spreads(self) -> Records: ...
    @property
    def tails(self) -> Records: ...
    @property
    def peaks(self) -> Floats: ...


@methods
class Kde(NamedTuple):
    """The score is the distance from the mean, in mean deviations."""

    bench: Bench
    state: Records
    window: Floats
    spreads: Records
    tails: Records  # [row, up or down]
    peaks: Floats

    def accepts(self, value: float) -> bool:
        return True

    def judge(self, row: int, event: Event, side: int, out: Record) -> None:
        judge_value(self, row, event.value, side, out)

    def describe(self, row: int, event: Event, side: int, level: float, out: Record) -> None:
        state, scratch = self.state[row], self.bench.scratch
        describe_mode(state, self.window[row], scratch, out)
        describe_bounds(self, row, event.value, out.expected, side, level, out)
        describe_density(state, self.window[row : row + 1], event.value, scratch, out)

    def learn(self, row: int, event: Event, outlier: bool) -> None:
        learn_value(self, row, event.value, outlier, self.bench.bandwidth)

    def rebaseline(self, row: int, recent: Floats) -> None:
        empty(self.state[row])
        self.spreads[row].count = 0.0
        for which in range(2):
            forget(self.tails[row, which])
        for value in recent:
            learn_value(self, row, value, False, self.bench.bandwidth)

    def points(self, row: int, into: Floats) -> int:
        return copy_points(self.state[row], self.window[row], into)


@kernel
def judge_value(model: Unconditional, row: int, value: float, side: int, out: Record) -> None:
    """Bonferroni across the upper tail, the lower tail and the valleys."""
    state, spread, tails = model.state[row], model.spreads[row], model.tails[row]
    out.model, out.view = KDE, VALUE
    if is_constant(state, model.tails[row], model.peaks[row]):
        judge_flat(state, value, side, out)
        return
    out.score, out.direction = deviations(spread, value), sign(value - spread.mean)
    for which in range(2):
        outward = 1 - 2 * which
        if exceeds(tails[which], outward * value):
            chance = survival(_fit(model, row, outward), outward * value)
            out.p_value = min(1.0, chance / _share(side)) if side * outward >= 0 else 1.0
            out.direction = outward
            return
    points = model.window[row][: state.size]
    higher, lower, near = locate(points, value, state.width)
    rank = higher if side > 0 else lower if side < 0 else min(higher, lower)
    out.p_value = min(1.0, max(rank, tails[0].kept / tails[0].events[0]) / _share(side))
    if not near:
        chance = valley_p(points, value, state.width, model.bench.scratch) / VALLEY_SHARE
        if chance < out.p_value:
            out.p_value, out.view = chance, VALLEY


@kernel
def describe_bounds(
    model: Unconditional,
    row: int,
    value: float,
    expected: float,
    side: int,
    level: float,
    out: Record,
) -> None:
    state = model.state[row]
    if is_constant(state, model.tails[row], model.peaks[row]):
        describe_flat(state, out)
        return
    out.upper = quantile(_fit(model, row, 1), level * _share(side))
    out.lower = -quantile(_fit(model, row, -1), level * _share(side))
    if out["view"] == VALLEY and out.p_value < level:
        points = model.window[row][: state.size]
        describe_valley(
            points, state.width, value, expected, level * VALLEY_SHARE, model.bench, out
        )
    enclose(value, expected, level, out)


@kernel
def enclose(value: float, expected: float, level: float, out: Record) -> None:
    """Keep the mode within the bounds, and a value flagged by its rank alone outside them."""
    if out.p_value < level and out.lower <= value <= out.upper:
        out.direction = sign(value - expected)
        if value > expected:
            out.upper = np.nextafter(value, expected)
        else:
            out.lower = np.nextafter(value, expected)
    out.lower, out.upper = min(out.lower, expected), max(out.upper, expected)


@kernel
def describe_valley(
    points: Floats,
    width: float,
    value: float,
    expected: float,
    level: float,
    bench: Bench,
    out: Record,
) -> None:
    """On the value's side of the mode, flagging starts where its valley does."""
    out.direction = outward = sign(value - expected)
    edge = outward * quantile(fit_edge(points, value, outward, width, bench.scratch), level)
    if outward > 0:
        out.upper = edge
    else:
        out.lower = edge


@kernel
def describe_mode(state: Record, ring: Floats, scratch: Floats, out: Record) -> None:
    weights = scratch[: state.size]
    fill(weights, 1.0)
    out.expected = mode(ring[: state.size], weights, state.width, STARTS)


@kernel
def describe_density(
    state: Record, columns: Floats, value: float, scratch: Floats, out: Record
) -> None:
    query = scratch[-3:]
    query[0], query[1], query[2] = value, state.width, 0.0
    out.density = joint_density(columns, state.size, query[:1], query[1:2], query[2:], scratch)


@kernel
def learn_value(
    model: Unconditional, row: int, value: float, outlier: bool, bandwidth: float
) -> None:
    """The tails hear of outliers too. They censor a few, and accept those that keep coming."""
    ring = model.window[row]
    if not outlier:
        add_point(model.state[row], ring, value, bandwidth, model.bench.scratch)
        track(model.spreads[row], value, float(GENERATION * len(ring)))
    for which in range(2):
        outward = 1 - 2 * which
        add(
            model.tails[row, which],
            model.peaks[row, which],
            outward * value,
            GENERATION * len(ring),
        )


@kernel
def add_point(state: Record, ring: Floats, value: float, bandwidth: float, scratch: Floats) -> None:
    """The width is chosen anew each time that a third of the window is new."""
    push(state, ring, value)
    state.stale += 1
    if 3 * state.stale >= state.size:
        state.width = bandwidth if bandwidth > 0 else value_width(ring[: state.size], scratch)
        state.stale = 0


@kernel
def is_constant(state: Record, tails: Records, peaks: Floats) -> bool:
    """Whether the window is flat, and has been left too seldom for the tails to know a scale."""
    if not is_flat(state):
        return False
    for which in range(2):
        if tails[which].sizes[0] > FEW and differs(abs(peaks[which, 0, FEW]), abs(state.constant)):
            return False
    return True


@kernel
def forget(tail: Record) -> None:
    tail.excursion = tail.offered = tail.kept = tail.cluster = 0
    for which in range(2):
        tail.events[which] = tail.sizes[which] = 0


@kernel
def _fit(model: Unconditional, row: int, outward: int) -> Fit:
    which = int(outward < 0)
    tail, peaks = model.tails[row, which], model.peaks[row, which]
    return fit_tail(model.spreads[row], tail, peaks, outward, model.bench.caution)


@kernel
def _share(side: int) -> float:
    return (1 - VALLEY_SHARE) * (1.0 if side else 0.5)


def bench(settings: ModelSettings, caution: Caution) -> Bench:
    return Bench(settings.bandwidth or 0.0, caution, np.empty(max(settings.window, SAMPLE) + 3))


def arrays(settings: ModelSettings) -> tuple[Records, Floats, Records, Records, Floats]:
    """Those of `Unconditional`, with no rows."""
    return (
        np.zeros(0, np.dtype(KERNELS, align=True)),
        np.zeros((0, settings.window)),
        np.zeros(0, SPREAD),
        np.zeros((0, 2), TAIL),
        np.zeros((0, 2, 2, PEAKS + 1)),
    )


def create(settings: ModelSettings) -> Kde:
    return Kde(bench(settings, CAUTION), *arrays(settings))
