"""Whether `auto` takes a series for counts, and which count model then suits it."""

import math

import numpy as np

from streamer.compile.jit import kernel
from streamer.events import MODELS, Record
from streamer.models.auto.views import VALUE
from streamer.models.kde.model import KDE
from streamer.models.kde.spread import outward
from streamer.models.numerics.count_tails import count_p, is_count

POISSON, NEGATIVE_BINOMIAL = MODELS.index("poisson"), MODELS.index("negative-binomial")
RARE = 9.0  # the largest count that may follow a long run of zeros by chance


@kernel
def kind(series: Record) -> int:
    """Counts are whole numbers that scatter about as a Poisson's do. The rest get fitted tails."""
    dispersion = series.spread / series.mean
    if series.counts < series.size or not 0.5 <= dispersion <= 4:
        return KDE
    return POISSON if dispersion < 1 + 3 * math.sqrt(2 / series.size) else NEGATIVE_BINOMIAL


@kernel
def counts_explain(series: Record, index: int, which: int) -> bool:
    """The count model judges a side only while it accounts for the greatest peak there."""
    if index != VALUE or kind(series) == KDE:
        return False
    tail, way = series.views[VALUE].tails[which], outward(which)
    peak = max(0.0, np.rint(way * tail.peaks[0, 0]))
    chance = count_p(peak, series.mean, series.spread, series.points, way)
    return bool(chance * tail.events[0] > 0.02)


@kernel
def is_rare_count(series: Record, value: float) -> bool:
    """Whether a flat window, then this value, may be counts of something rare."""
    return bool(series.constant == 0 and is_count(value) and value <= RARE)
