"""The settings that turn a p-value into a flag, and the limits of the band that is reported."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamer.compile.jit import kernel
from streamer.config.model import FEWEST_TESTS, MOST_TESTS
from streamer.events import DRIFT, VOLATILITY, Score
from streamer.models.base import WEEK, view_of
from streamer.models.transforms import forward, in_domain, inverse
from streamer.structured import Record

USELESS = 1e9  # A bound this many times farther out than any value seen says nothing.


class Criteria(NamedTuple):
    warmup: int
    alpha: float
    tests: float  # 0 to go by each series' interval.
    density_below: float  # 0 to go by the p-value.
    side: int
    power: float
    min_deviation: float
    min_relative_deviation: float
    least: float  # The two ends of `range`, or NaN.
    greatest: float
    waiting: int  # How many of a series' first points wait before the model learns them.


class Extent(Record):
    """The extremes of a series so far, with zero counted among its values."""

    least: float
    greatest: float
    percentage: bool  # Its key says that it is one.


@kernel
def threshold(criteria: Criteria, interval: Any) -> Any:
    """Bonferroni's correction, for the events of a week unless `tests` is set.

    From Python it also takes an array of intervals.
    """
    weekly = np.minimum(np.maximum(WEEK / (interval + 1e-300), FEWEST_TESTS), MOST_TESTS)
    return criteria.alpha / (criteria.tests or weekly)


@kernel
def passes(criteria: Criteria, value: float, margin: float, out: Score) -> bool:
    """Whether no filter holds the flag back. `margin` is how far off the value may be."""
    if criteria.density_below > 0 and not out.density < criteria.density_below:
        return False
    deviation = abs((value if math.isnan(out.observed) else out.observed) - out.expected)
    least = max(criteria.min_deviation, criteria.min_relative_deviation * abs(out.expected))
    # The margin is the value's own. Only the volatility view expects something else, a spread.
    if (deviation if view_of(out) == VOLATILITY else abs(value - out.expected)) < margin:
        return False
    return criteria.side * out.direction >= 0 and deviation >= least


@kernel
def to_user_units(
    criteria: Criteria, extent: Extent, time: float, value: float, out: Score
) -> None:
    """Undo the transform, and keep the band to the values that the series can take."""
    least, greatest = _limits(criteria, extent)
    limit = greatest if out.slope > 0 else least
    if view_of(out) == DRIFT and out.slope * out.direction > 0 and in_domain(limit, criteria.power):
        wait = (forward(limit, criteria.power) - out.observed) / out.slope
        out.limit_time = time + wait if 0 <= wait < 520 * WEEK else math.nan
    out.observed = inverse(out.observed, criteria.power)
    # A value outside the range shows that the range does not hold, and the band must not hide it.
    seen = value if math.isnan(out.observed) else out.observed
    least, greatest = (
        -math.inf if seen < least else least,
        math.inf if seen > greatest else greatest,
    )
    out.expected = min(max(inverse(out.expected, criteria.power), least), greatest)
    out.lower = min(max(inverse(out.lower, criteria.power), least), greatest)
    out.upper = min(max(inverse(out.upper, criteria.power), least), greatest)
    far = USELESS * max(-extent.least, extent.greatest, 1.0)
    out.lower = out.lower if out.lower > -far else math.nan
    out.upper = out.upper if out.upper < far else math.nan


@kernel
def _limits(criteria: Criteria, extent: Extent) -> tuple[float, float]:
    """Without a `range`, go by the series. One that stops at exactly 100 is a percentage too."""
    if not math.isnan(criteria.least):
        return criteria.least, criteria.greatest
    if extent.least < 0:
        return -math.inf, math.inf
    percentage = extent.greatest == 100 or (extent.percentage and extent.greatest < 100)
    return 0.0, 100.0 if percentage else math.inf
