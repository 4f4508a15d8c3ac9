"""Poisson tails, and a test of many counts with Bonferroni's correction."""

import math
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from streamer.compile.jit import entry
from streamer.config.fields import build
from streamer.config.model import ModelSettings
from streamer.errors import StreamerError
from streamer.events import Floats, Mask
from streamer.models.numerics.count_tails import LARGEST_COUNT, is_count, poisson_p
from streamer.stats.samples import as_finite, require

Direction = Literal["up", "down", "both"]
SIDES = {"up": 1, "down": -1, "both": 0}


class PoissonTest(NamedTuple):
    p_value: Floats
    flagged: Mask
    mean: Floats  # the mean that the counts were tested against
    threshold: float


def poisson_tail(counts: ArrayLike, mean: ArrayLike, direction: Direction = "up") -> Floats:
    """P(X >= count) for `up`, P(X <= count) for `down`, and twice the smaller for `both`.

    `counts` and `mean` broadcast against each other.

    >>> poisson_tail([0, 2], 0.01).round(7).tolist()
    [1.0, 4.97e-05]
    """
    if direction not in SIDES:
        raise StreamerError(f"Unknown direction {direction!r}. Use up, down or both.")
    counts, mean = as_finite(counts, "counts"), as_finite(mean, "mean")
    require((mean >= 0) & (mean <= LARGEST_COUNT), mean, "mean", "from 0 to 2^53")
    counts, mean = np.broadcast_arrays(counts, mean)
    tails = np.empty(counts.shape)
    _tails(counts.flatten(), mean.flatten(), SIDES[direction], tails.reshape(-1))
    require(~np.isnan(tails), counts, "counts", "whole numbers from 0 to 2^53")
    return tails[()]


def poisson_test(
    counts: ArrayLike,
    mean: ArrayLike | None = None,
    direction: Direction = "up",
    *,
    alpha: float = 0.05,
    tests: float = 1000,
) -> PoissonTest:
    """Flag counts whose tail is below alpha / tests. By default `mean` is that of all the counts.

    >>> poisson_test([30, 37], mean=15).flagged.tolist()
    [False, True]
    """
    threshold = build(ModelSettings, {"alpha": float(alpha), "tests": float(tests)}).threshold
    counts = as_finite(counts, "counts")
    require(counts >= 0, counts, "counts", "0 or more")
    if mean is None:
        mean = counts.sum() / max(counts.size, 1)
    p_value = poisson_tail(counts, mean, direction)
    return PoissonTest(p_value, p_value < threshold, as_finite(mean, "mean")[()], threshold)


@entry
def _tails(counts: Floats, means: Floats, side: int, into: Floats) -> None:
    for index, count in enumerate(counts):
        into[index] = poisson_p(count, means[index], side) if is_count(count) else math.nan
