"""Measures how far a new value lies from a skewed sample, as a normal deviate (a z-score).

The value and the sample are tested for a common mean, so the error in the sample's mean is
allowed for. With r the signed root of the likelihood ratio and u the Wald statistic, the deviate is
Barndorff-Nielsen's r* = r + log(u / r) / r. It is close to normal far into the tails, and costs
only a few logarithms however large the values are.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from streamer.compile.jit import kernel
from streamer.models.transforms import LARGEST

LARGEST_CORRECTION = 1.5  # The correction overshoots near the mean of a very skewed sample.
TOLERANCE = 1e-9


class Sample(NamedTuple):
    mean: float  # It must be above zero.
    dispersion: float  # 1 / shape. The variance is this times mean², plus the mean for counts.
    size: float


@kernel
def divergence(step: float, ratio: float) -> float:
    """step - log(ratio), where ratio = 1 + step.

    The caller passes both, because deriving one from the other loses digits where either is tiny.
    """
    if abs(step) > 0.01:
        return step - math.log(ratio)
    series = 1 / 4 - step * (1 / 5 - step * (1 / 6 - step * (1 / 7 - step / 8)))
    return step * step * (1 / 2 - step * (1 / 3 - step * series))


@kernel
def gamma_deviate(value: float, sample: Sample) -> float:
    """The deviate of a positive value against a gamma sample."""
    mean, dispersion, points = sample
    pooled = (points * mean + value) / (points + 1)
    step = (value - mean) / (points + 1) / pooled
    deviance = divergence(points * step, value / pooled) + points * divergence(-step, mean / pooled)
    wald = step * math.sqrt(points * (points + 1) / dispersion)
    skewness = 2 * math.sqrt(dispersion)
    return _corrected(deviance / dispersion, wald, skewness, points)


@kernel
def count_deviate(cut: float, sample: Sample) -> float:
    """The deviate of a half-integer `cut`, against a negative binomial or Poisson sample."""
    mean, dispersion, points = sample
    pooled = (points * mean + cut) / (points + 1)
    step = (cut - mean) / (points + 1)
    deviance = _count_deviance(cut, pooled, points * step, dispersion)
    deviance += points * _count_deviance(mean, pooled, -step, dispersion)
    ratio = 1 + dispersion * pooled
    wald = step * math.sqrt(points * (points + 1) / (pooled * ratio))
    skewness = (2 * ratio - 1) / math.sqrt(pooled * ratio)
    return _corrected(deviance, wald, skewness, points)


@kernel
def _count_deviance(value: float, mean: float, step: float, dispersion: float) -> float:
    """Half the deviance of value = mean + step, as two positive terms that cannot cancel."""
    ratio = 1 + dispersion * mean
    growth = (1 + dispersion * value) / ratio
    deviance = value * divergence(-step / (value * ratio), growth * mean / value)
    if dispersion > 0:
        deviance += divergence(dispersion * step / ratio, growth) / dispersion
    return deviance


@kernel
def _corrected(deviance: float, wald: float, skewness: float, points: float) -> float:
    root = math.copysign(math.sqrt(2 * deviance), wald)
    if abs(root) > 1e-4:
        correction = math.log(wald / root) / root
    else:  # The formula nears 0 / 0 here, so its limit is used.
        correction = skewness / 6 * (points - 1) / math.sqrt(points * (points + 1))
    return root + min(correction, LARGEST_CORRECTION)


@kernel
def invert(deviate: Callable[[float, Sample], float], sample: Sample, target: float) -> float:
    """The value at which `deviate` reaches `target`, by the secant method on its logarithm."""
    mean = sample.mean
    low, high = math.log(1 / LARGEST / mean), math.log(LARGEST / mean)
    before, missed = 0.0, deviate(mean, sample) - target
    # Start from Wilson and Hilferty's cube root, which is close unless the skew is large.
    slope = (deviate(mean * 1.001, sample) - target - missed) / 0.001
    at = 3 * math.log(max(1 - missed / slope / 3, 0.1))
    for _ in range(100):
        if not low < at < high:
            at = (low + high) / 2
        miss = deviate(mean * math.exp(at), sample) - target
        low, high = (low, at) if miss > 0 else (at, high)
        if abs(miss) < TOLERANCE or high - low < 1e-13 or miss == missed:
            break
        before, missed, at = at, miss, at - miss * (at - before) / (miss - missed)
    return mean * math.exp(at)
