"""`kde`: a kernel density over the window, with fitted tails and a test for its valleys."""

from typing import NamedTuple

import numpy as np

from streamer.compile.jit import kernel, methods
from streamer.compile.prefetch import LINE, prefetch
from streamer.config.model import ModelSettings
from streamer.events import MODELS, VALLEY, VALUE, Floats, Score
from streamer.models.base import Event, differs, view_of
from streamer.models.kde.density import SCRATCH, STARTS, fill, joint_density, mode, value_width
from streamer.models.kde.spread import (
    Caution,
    Distribution,
    add_to_tails,
    deviations,
    fit_tail,
    outward,
    restart,
    track,
)
from streamer.models.kde.tails import exceeds, quantile, survival, tempered, untempered
from streamer.models.kde.valleys import fit_edge, locate, valley_p
from streamer.models.window import (
    Ring,
    copy_points,
    describe_flat,
    empty,
    is_flat,
    judge_flat,
    push,
    sign,
)
from streamer.structured import Rows

KDE = MODELS.index("kde")
VALLEY_SHARE = 0.1  # The valleys get this share of the false alarms, and the tails the rest.
GENERATION = 4  # The tails remember between this many windows of events and twice as many.
FEW = 3  # A flat series counts as constant until it has jumped one way more often than this.
CAUTION = Caution(heaviest=0.9, doubt=2.0, censored=0.15, cluster=0.5, drift=2.0)


class Kernels(Ring):
    width: float  # The bandwidth.
    stale: int  # The number of points learned since it was chosen.


class Estimate(Distribution, Kernels):
    """All that `kde` keeps of a series, apart from the window's values."""


class Bench(NamedTuple):
    """The constants and the scratch space that all series of a model share. They are not stored."""

    bandwidth: float  # With 0, it is chosen from the data.
    caution: Caution
    scratch: Floats


@methods
class Kde(NamedTuple):
    """The score is the distance from the mean, in mean deviations."""

    bench: Bench
    state: Rows[Estimate]
    window: Floats

    def accepts(self, value: float) -> bool:
        return True

    def prefetch(self, row: int) -> None:
        prefetch(self.state[row], LINE)

    def prepare(self, row: int, event: Event) -> float:
        return 0.0

    def judge(self, row: int, event: Event, side: int, out: Score) -> None:
        judge_value(self.state[row], self.window[row], self.bench, event.value, side, out)

    def describe(self, row: int, event: Event, side: int, level: float, out: Score) -> None:
        state, ring, scratch = self.state[row], self.window[row], self.bench.scratch
        out.expected = likeliest(state, ring, scratch)
        out.density = density_at(state, self.window[row : row + 1], event.value, scratch)
        describe_bounds(state, ring, self.bench, event.value, side, level, out)

    def learn(self, row: int, event: Event, outlier: bool) -> None:
        learn_value(self.state[row], self.window[row], self.bench, event.value, outlier)

    def rebaseline(self, row: int, recent: Floats) -> None:
        empty(self.state[row])
        restart(self.state[row])
        for value in recent:
            learn_value(self.state[row], self.window[row], self.bench, value, False)

    def points(self, row: int, into: Floats) -> int:
        return copy_points(self.state[row], self.window[row], into)


@kernel
def judge_value(
    state: Estimate, ring: Floats, bench: Bench, value: float, side: int, out: Score
) -> None:
    """Test both tails and the valleys, with a Bonferroni correction for making three tests."""
    out.model, out.view = KDE, VALUE
    if is_constant(state):
        judge_flat(state, value, side, out)
        return
    out.score, out.direction = deviations(state, value), sign(value - state.mean)
    for which in range(2):
        tail, way = state.tails[which], outward(which)
        if exceeds(tail, way * value):
            chance = survival(fit_tail(state, tail, way, bench.caution), way * value)
            out.p_value = tempered(min(1.0, chance / _share(side))) if side * way >= 0 else 1.0
            out.direction = way
            return
    higher, lower, near = locate(ring[: state.size], value, state.width)
    rank = higher if side > 0 else lower if side < 0 else min(higher, lower)
    out.p_value = min(1.0, max(rank, state.tails[0].kept / state.tails[0].events[0]) / _share(side))
    if not near:
        judge_valley(state, ring, bench.scratch, value, VALLEY_SHARE, out)


@kernel
def judge_valley(
    state: Kernels, ring: Floats, scratch: Floats, value: float, share: float, out: Score
) -> None:
    """A valley's score is the distance to the nearest point, in bandwidths."""
    chance, distance = valley_p(ring[: state.size], value, state.width, scratch)
    if chance / share < out.p_value:
        out.p_value, out.view, out.score = chance / share, VALLEY, distance / state.width


@kernel
def describe_bounds(
    state: Estimate, ring: Floats, bench: Bench, value: float, side: int, level: float, out: Score
) -> None:
    """Set `lower` and `upper` around `expected`."""
    if is_constant(state):
        describe_flat(state, out)
        return
    for which in range(2):
        way = outward(which)
        fit = fit_tail(state, state.tails[which], way, bench.caution)
        set_bound(way, way * quantile(fit, untempered(level) * _share(side)), out)
    if view_of(out) == VALLEY and out.p_value < level:
        describe_valley(state, ring, bench.scratch, value, level * VALLEY_SHARE, out)
    enclose(value, level, out)


@kernel
def describe_valley(
    state: Kernels, ring: Floats, scratch: Floats, value: float, level: float, out: Score
) -> None:
    """Move the bound on the value's side of the mode to where the value's valley begins."""
    out.direction = way = sign(value - out.expected)
    fit = fit_edge(ring[: state.size], value, way, state.width, scratch)
    set_bound(way, way * quantile(fit, level), out)


@kernel
def enclose(value: float, level: float, out: Score) -> None:
    """Make the bounds agree with the verdict: the mode lies inside, and a flagged value outside.

    The bounds come from the fitted tails, so a value that its rank has flagged may be inside them.
    """
    if out.p_value < level and out.lower <= value <= out.upper:
        out.direction = way = sign(value - out.expected)
        set_bound(way, np.nextafter(value, out.expected), out)
    out.lower, out.upper = min(out.lower, out.expected), max(out.upper, out.expected)


@kernel
def set_bound(way: int, bound: float, out: Score) -> None:
    if way > 0:
        out.upper = bound
    else:
        out.lower = bound


@kernel
def likeliest(state: Kernels, ring: Floats, scratch: Floats) -> float:
    weights = scratch[: state.size]
    fill(weights, 1.0)
    return mode(ring[: state.size], weights, state.width, STARTS)


@kernel
def density_at(state: Kernels, columns: Floats, value: float, scratch: Floats) -> float:
    query = scratch[-3:]
    query[0], query[1], query[2] = value, state.width, 0.0
    return joint_density(columns, state.size, query[:1], query[1:2], query[2:], scratch)


@kernel
def learn_value(state: Estimate, ring: Floats, bench: Bench, value: float, outlier: bool) -> None:
    """Outliers skip the window but enter the tails, which discount a few and adapt to many."""
    if not outlier:
        push(state, ring, value)
        renew_width(state, ring, bench)
        track(state, value, float(GENERATION * len(ring)))
    add_to_tails(state, value, GENERATION * len(ring), 1)


@kernel
def renew_width(state: Kernels, ring: Floats, bench: Bench) -> None:
    """Choose the bandwidth again whenever a third of the window has been replaced."""
    state.stale += 1
    if 3 * state.stale >= state.size:
        fixed = bench.bandwidth
        state.width = fixed if fixed > 0 else value_width(ring[: state.size], bench.scratch)
        state.stale = 0


@kernel
def is_constant(state: Estimate) -> bool:
    """True if the window is flat, and the tails hold too few other values to give a scale."""
    if not is_flat(state):
        return False
    for which in range(2):
        tail = state.tails[which]
        if tail.sizes[0] > FEW and differs(outward(which) * tail.peaks[0, FEW], state.constant):
            return False
    return True


@kernel
def _share(side: int) -> float:
    """The share of the false alarms that one outer tail gets."""
    return (1 - VALLEY_SHARE) * (1.0 if side else 0.5)


def bench(settings: ModelSettings, caution: Caution) -> Bench:
    size = max(settings.window, SCRATCH) + 3
    # SIMD stores take twice as long unless the array starts on a cache line.
    room = np.empty(size + LINE // 8)
    start = -room.ctypes.data % LINE // 8
    return Bench(settings.bandwidth or 0.0, caution, room[start : start + size])


def create(settings: ModelSettings) -> Kde:
    return Kde(
        bench(settings, CAUTION), np.zeros(0, Estimate.dtype), np.zeros((0, settings.window))
    )
