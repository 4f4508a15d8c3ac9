"""The scores of R's `outliers` package, which judge each value against a sample that holds it."""

import math
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from streamer.compile.jit import entry
from streamer.config.fields import build
from streamer.config.model import ModelSettings
from streamer.errors import StreamerError
from streamer.events import Floats, Mask
from streamer.models.parametric.robust import iqr_yardstick, mad_yardstick
from streamer.models.transforms import forward, in_domain
from streamer.stats.samples import as_finite, require

Method = Literal["z", "t", "chisq", "iqr", "mad"]


class OutlierScores(NamedTuple):
    score: Floats  # negative below the centre, except for chisq
    probability: Floats  # the distribution function at the score. NaN for iqr, which has none
    flagged: Mask


def outlier_scores(
    values: ArrayLike,
    method: Method = "z",
    *,
    transform: str = "none",
    level: float = 0.95,
    limit: float = 1.5,
) -> OutlierScores:
    """Score a sample, and flag scores beyond the `level` quantile, or for iqr beyond `limit`.

    As in R, z, t and mad flag both tails at a one-sided level, so 0.95 flags a tenth of normal
    noise. Where the sample has no spread, its centre scores 0 and any other value infinity.

    >>> outlier_scores([1, 2, 3, 4, 14], "iqr").score.tolist()
    [-0.5, 0.0, 0.0, 0.0, 5.0]
    """
    if method not in get_args(Method):
        raise StreamerError(f"Unknown method {method!r}. Use z, t, chisq, iqr or mad.")
    if not (0 < level < 1 and limit >= 0):
        raise StreamerError("`level` must be between 0 and 1, and `limit` 0 or more.")
    values = _transformed(as_finite(values, "values"), transform, 3 if method == "t" else 2)
    score, degrees = _standardised(values, method), len(values) - 2
    if method == "iqr":
        return OutlierScores(score, np.full_like(score, math.nan), abs(score) > limit)
    if method == "chisq":
        score = score**2
        return OutlierScores(score, special.chdtr(1, score), score > special.chdtri(1, 1 - level))
    if method == "t":
        score = score * np.sqrt(degrees / (degrees + 1 - score**2))
        flagged = abs(score) > special.stdtrit(degrees, level)
        return OutlierScores(score, special.stdtr(degrees, score), flagged)
    return OutlierScores(score, special.ndtr(score), abs(score) > special.ndtri(level))


def _standardised(values: Floats, method: Method) -> Floats:
    if method in ("mad", "iqr"):
        low, high, unit = (mad_yardstick if method == "mad" else iqr_yardstick)(np.sort(values))
    else:
        values = values - values[0]  # Equal values then have a spread of exactly 0.
        low, high, unit = float(values.mean()), float(values.mean()), float(values.std(ddof=1))
    outside = values - np.clip(values, low, high)
    with np.errstate(divide="ignore"):
        return np.divide(outside, unit, out=outside, where=outside != 0)


def _transformed(values: Floats, transform: str, least: int) -> Floats:
    if values.ndim != 1 or len(values) < least:
        raise StreamerError(f"`values` must be one row of {least} or more numbers.")
    into = np.empty_like(values)
    _forward(values, build(ModelSettings, {"transform": transform}).power, into)
    require(~np.isnan(into), values, "values", f"in the domain of transform={transform!r}")
    return into


@entry
def _forward(values: Floats, power: float, into: Floats) -> None:
    for index, value in enumerate(values):
        into[index] = forward(value, power) if in_domain(value, power) else math.nan
