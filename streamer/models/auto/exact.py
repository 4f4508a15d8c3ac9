"""The tests that stand beside the fitted score, and rest on statistics alone.

People label only large deviations, so a score that is fitted to their labels misses textbook cases
such as an 8σ spike on clean noise. These tests find them. Each gives the chance of the event under
its own assumptions, and `model.py` applies Bonferroni's correction.
"""

import math
from typing import Annotated

import numpy as np

from streamer.compile.jit import kernel
from streamer.events import MODELS, Floats
from streamer.models.auto.forecasting.noise import Differences, is_stuck
from streamer.models.base import clip
from streamer.models.kde.model import KDE, Kernels
from streamer.models.kde.spread import Caution, Distribution, add_to_tails, fit_tail, track
from streamer.models.kde.tails import Fit, Tail, exceeds, quantile, survival, tempered, untempered
from streamer.models.numerics.count_tails import count_p
from streamer.models.numerics.moments import Moments
from streamer.structured import Rows

POISSON, NEGATIVE_BINOMIAL = MODELS.index("poisson"), MODELS.index("negative-binomial")
GENERATION = 9600  # The tails remember this many events, to twice as many.
MEMORY = 2000.0  # The events that the bulk of a statistic is measured over.
ERROR_CAUTION = Caution(heaviest=4.0, doubt=1.1, censored=0.1, cluster=0.5, drift=2.0)
# A mean of errors tends to be normal, so its largest peaks are more likely past incidents.
MEAN_CAUTION = Caution(heaviest=1.5, doubt=0.0, censored=0.6, cluster=1.0, drift=1.0)


class ShortTail(Tail):
    peaks: Annotated[Floats, "f4", 2, 21]


class Statistic(Distribution):
    """A statistic without a unit, whose tails are fitted as `kde` fits those of a value."""

    tails: Annotated[Rows[ShortTail], 2]  # type: ignore[assignment]


class RecentValues(Kernels, Moments):
    counts: int  # The values in a row that could be counts.
    has_gap: bool  # Whether the window had a valley when the bandwidth was last chosen.


@kernel
def tail_chance(statistic: Statistic, value: float, caution: Caution) -> float:
    """The chance of a value this far out, on its own side."""
    way, value = 1 if value > 0 else -1, _as_stored(value)
    if not exceeds(statistic.tails[(1 - way) // 2], way * value):
        return 1.0
    return tempered(survival(_fit(statistic, way, caution), way * value))


@kernel
def tail_bound(statistic: Statistic, way: int, chance: float, caution: Caution) -> float:
    """How far from zero the statistic must be for `tail_chance` to fall to `chance`."""
    if not statistic.tails[(1 - way) // 2].kept:
        return math.inf
    return quantile(_fit(statistic, way, caution), untempered(chance))


@kernel
def _fit(statistic: Statistic, way: int, caution: Caution) -> Fit:
    return fit_tail(statistic, statistic.tails[(1 - way) // 2], way, caution)


@kernel
def learn(statistic: Statistic, value: float, usual: float, patience: int) -> None:
    """A value beyond `usual` deviations is left out of the bulk. The tails hear of them all,
    and count as one peak those that come within `patience` events of each other."""
    if statistic.count < 100 or abs(value - statistic.mean) < usual * statistic.deviation:
        track(statistic, clip(value, 20.0), MEMORY)
    add_to_tails(statistic, _as_stored(clip(value, 1e3)), GENERATION, patience)


@kernel
def _as_stored(value: float) -> float:
    """Peaks have single precision, and a value that repeats one must still compare equal to it."""
    return float(np.float64(np.float32(value))) if abs(value) < 1e30 else value


@kernel
def kind(window: RecentValues) -> int:
    """The model that suits the window. Counts are whole numbers that scatter as a Poisson's do."""
    if window.counts < window.size or not window.mean / 2 <= window.spread <= 4 * window.mean:
        return KDE
    is_poisson = window.spread < window.mean * (1 + 3 * math.sqrt(2 / window.size))
    return POISSON if is_poisson else NEGATIVE_BINOMIAL


@kernel
def count_chance(window: RecentValues, count: float, way: int) -> float:
    return count_p(count, window.mean, window.spread, window.points, way)


@kernel
def stuck_chance(steps: Differences, expected: bool) -> float:
    """The chance of a run of repeats this long, given the longest so far.

    Many a healthy series is idle at night, so zeros count only where they are not `expected`.
    """
    if not is_stuck(steps) or (steps.previous == 0 and expected):
        return 1.0
    return math.pow((steps.longest + 4) / steps.run, 4) / min(steps.changes, 10_000)
