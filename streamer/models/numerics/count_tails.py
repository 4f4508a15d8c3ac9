"""Tail probabilities of a count, and the range of counts that a test does not flag.

Upper tails are P(X >= x) and lower tails P(X <= x): both include the count itself.
"""

import math

from streamer.compile.jit import kernel
from streamer.models.numerics.saddlepoint import Sample, count_deviate, invert
from streamer.models.numerics.special import (
    gammainc,
    gammaincc,
    student_critical,
    student_tail,
    tail_level,
)

LARGEST_COUNT = 2.0**53
LARGEST_EXACT = 1e6  # Above this mean, the saddlepoint is more precise than SciPy's far tails.
KNOWN = 1e30  # A sample of this size stands for a mean that is known exactly.


@kernel
def is_count(value: float) -> bool:
    return 0 <= value <= LARGEST_COUNT and value == math.floor(value)


@kernel
def poisson_tail(count: float, mean: float, side: int) -> float:
    """The upper (side 1) or lower (side -1) tail at a known mean."""
    if side > 0 and count == 0:
        return 1.0
    if mean > LARGEST_EXACT:
        return student_tail(_deviate(count, Sample(mean, 0.0, KNOWN), side), math.inf)
    return gammainc(count, mean) if side > 0 else gammaincc(count + 1, mean)


@kernel
def poisson_p(count: float, mean: float, side: int) -> float:
    """The p-value at a known mean. Side 0 doubles the smaller tail."""
    if side:
        return poisson_tail(count, mean, side)
    # The median is within 1 of the mean. So only a count that close to the mean can have its
    # smaller tail on the other side.
    tail = poisson_tail(count, mean, 1 if count > mean else -1)
    if abs(count - mean) < 1:
        tail = min(tail, poisson_tail(count, mean, -1 if count > mean else 1))
    return min(1.0, 2 * tail)


@kernel
def poisson_bounds(mean: float, side: int, level: float) -> tuple[float, float]:
    """The least and the greatest count whose `poisson_p` is `level` or more."""
    tail = tail_level(level, side)
    if mean > LARGEST_EXACT:
        return sample_bounds(Sample(mean, 0.0, KNOWN), math.inf, side, level)
    return _poisson_edge(mean, tail, -1), _poisson_edge(mean, tail, 1)


@kernel
def _poisson_edge(mean: float, tail: float, side: int) -> float:
    """The most extreme count whose tail is at least `tail`, by stepping from an approximation."""
    z = student_critical(tail, math.inf)
    edge = float(max(0, round(mean + side * z * math.sqrt(mean) + (z * z - 1) / 6)))
    while edge + side >= 0 and poisson_tail(edge + side, mean, side) >= tail:
        edge += side
    while poisson_tail(edge, mean, side) < tail:
        edge -= side
    return edge


@kernel
def count_p(count: float, mean: float, variance: float, points: float, side: int) -> float:
    """The negative binomial p-value, given the mean and variance of two or more points."""
    sample, degrees = fit_counts(mean, variance, points)
    return sample_p(count, sample, degrees, side)


@kernel
def count_bounds(
    mean: float, variance: float, points: float, side: int, level: float
) -> tuple[float, float]:
    """The least and the greatest count whose `count_p` is `level` or more."""
    sample, degrees = fit_counts(mean, variance, points)
    return sample_bounds(sample, degrees, side, level)


@kernel
def fit_counts(mean: float, variance: float, points: float) -> tuple[Sample, float]:
    """Fit a negative binomial. Returns it, and the degrees of freedom of its dispersion.

    The variance is never taken to be below the mean. Where counts are rare or come in bursts, a few
    points hold most of the total, and only those tell of the dispersion. `carrying` estimates their
    number. Up to four degrees are added, so that a burst after a long run of zeros is still
    unlikely. The constants keep false alarms at the stated rate in simulation.
    """
    dispersion = carrying = 0.0
    if mean > 0:
        dispersion = max(0.0, variance - mean) / mean**2
        carrying = (points - 1) / (1 + 1.25 * (dispersion + 1 / mean))
    degrees = min(points - 1, carrying + min(4.0, 1 + points / 128))
    return Sample(mean, dispersion, float(points)), degrees


@kernel
def sample_p(count: float, sample: Sample, degrees: float, side: int) -> float:
    """A count's p-value, allowing for error in the mean and (by Student's t) in the dispersion."""
    if side:
        return student_tail(_deviate(count, sample, side), degrees)
    deviate = max(_deviate(count, sample, 1), _deviate(count, sample, -1))
    return 2 * student_tail(deviate, degrees) if deviate > 0 else 1.0


@kernel
def sample_bounds(sample: Sample, degrees: float, side: int, level: float) -> tuple[float, float]:
    critical = student_critical(tail_level(level, side), degrees)
    lower = 0.0
    if _deviate(0.0, sample, -1) > critical:
        lower = float(math.ceil(invert(count_deviate, _across(sample, -1), -critical) - 0.5))
    upper = invert(count_deviate, _across(sample, 1), critical)
    return lower, float(math.floor(min(upper + 0.5, LARGEST_COUNT)))


@kernel
def _deviate(count: float, sample: Sample, side: int) -> float:
    """The normal deviate whose upper tail equals the count's tail on this side."""
    others = _across(sample, side)
    if count < side or others.mean <= 0:
        return -math.inf
    return side * count_deviate(count - side / 2, others)


@kernel
def _across(sample: Sample, side: int) -> Sample:
    """The sample with the half count that the continuity correction takes from the value."""
    return Sample(sample.mean + side / 2 / sample.size, sample.dispersion, sample.size)
