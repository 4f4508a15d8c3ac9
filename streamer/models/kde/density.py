"""A Gaussian kernel density estimate over a window: its weights, bandwidth and mode."""

import math

import numpy as np

from streamer.compile.jit import kernel, vectorised
from streamer.events import Floats
from streamer.models.base import DUST, clip
from streamer.models.numerics.order import sort_few

SAMPLE = 128  # A bandwidth is chosen from at most this many points.
SCRATCH = 2 * SAMPLE  # The scratch space that this takes.
NARROWEST = 1e-150
FARTHEST = 1e100  # Distances are capped at so many bandwidths, to keep their squares finite.
# Taylor's series for the 64th root of exp(-t), from its highest power down.
ROOT = tuple((-1 / 64) ** degree / math.factorial(degree) for degree in range(7, -1, -1))
STARTS = 12  # The search for the mode starts from the best of so many points.


@vectorised
def _add_distances(
    exponents: Floats, points: Floats, at: float, width: float, period: float, first: bool
) -> float:
    """Add half of each point's squared distance from `at`, in bandwidths. Returns the least sum.

    On an axis with a period, such as the hour of the day, the shorter way round counts.
    """
    # Floats that are not negative sort as their bits do when read as integers, and only a search
    # for the least integer vectorises.
    scale, least = math.sqrt(0.5) / width, np.float64(math.inf).view(np.int64)
    for index in range(len(points)):
        distance = points[index] - at
        if period > 0:
            distance = min(abs(distance), period - abs(distance))
        exponent = min((distance * scale) ** 2, FARTHEST**2)
        exponents[index] = exponent = exponent if first else exponent + exponents[index]
        least = min(least, np.float64(exponent).view(np.int64))
    return float(np.int64(least).view(np.float64))


@vectorised
def _exponentiate(exponents: Floats, least: float) -> float:
    """Replace each exponent t by the weight exp(least - t), and return the sum of the weights."""
    total = 0.0
    for index in range(len(exponents)):
        exponents[index] = weight = _decay(exponents[index] - least)
        total += weight
    return total


@vectorised
def _decay(t: float) -> float:
    """exp(-t) to within 1e-13, in arithmetic that vectorises where a call to libm does not."""
    power = ROOT[0]
    for index in range(1, len(ROOT)):
        power = power * t + ROOT[index]
    for _ in range(6):
        power *= power
    return float(power) if t < 48 else 0.0


@kernel
def kernel_weights(
    columns: Floats, size: int, at: Floats, widths: Floats, periods: Floats, weights: Floats
) -> tuple[float, float]:
    """Weigh the first `size` points by their nearness to `at`, which has an entry per column.

    Far from all points every weight would be zero, so they are scaled until the largest is 1.
    Returns the logarithm of that factor, and the sum of the weights.
    """
    least = 0.0
    if not len(at):
        fill(weights, 0.0)
    for axis in range(len(at)):
        points = columns[axis][:size]
        least = _add_distances(weights, points, at[axis], widths[axis], periods[axis], axis == 0)
    return least, _exponentiate(weights, least)


@kernel
def joint_density(
    columns: Floats, size: int, at: Floats, widths: Floats, periods: Floats, scratch: Floats
) -> float:
    least, total = kernel_weights(columns, size, at, widths, periods, scratch[:size])
    logarithm = math.log(total / size) - least
    for axis in range(len(at)):
        logarithm -= math.log(math.sqrt(2 * math.pi) * widths[axis])
    return math.exp(min(logarithm, 700.0))


@vectorised
def mode(values: Floats, weights: Floats, width: float, starts: int) -> float:
    """The value at which the weighted density is highest.

    It picks `starts` points in proportion to their weights, and climbs from the densest of them.
    """
    total = 0.0
    for weight in weights:
        total += weight
    # The odd start of `passed` keeps the picks from coinciding with a pattern in the weights.
    best, highest, passed = values[0], -1.0, 0.382
    for index in range(len(values)):
        passed += weights[index] * (starts / total)
        if passed >= 1:
            passed %= 1
            height = _rough_height(values, weights, values[index], width)
            if height > highest:
                best, highest = values[index], height
    for _ in range(100):
        step = _ascent(values, weights, best, width)
        best += step * width
        if abs(step) < 1e-3:  # The error of Newton's method is about the last step squared.
            break
    return float(best)


@vectorised
def _rough_height(values: Floats, weights: Floats, at: float, width: float) -> float:
    """The unscaled density at a point, with a cheap polynomial in place of the Gaussian."""
    scale, height = 1 / width, 0.0
    for index in range(len(values)):
        distance = (values[index] - at) * scale
        bell = max(1 - distance * distance / 32, 0.0)
        for _ in range(4):
            bell *= bell
        height += weights[index] * bell
    return height


@vectorised
def _ascent(values: Floats, weights: Floats, at: float, width: float) -> float:
    """Newton's step on the log density. It is kept uphill, and within half a bandwidth."""
    scale, total, first, second = 1 / width, 0.0, 0.0, 0.0
    for index in range(len(values)):
        distance = clip((values[index] - at) * scale, FARTHEST)
        weight = weights[index] * _decay(0.5 * distance * distance)
        total += weight
        first += weight * distance
        second += weight * distance * distance
    slope = first / total
    curvature = 1 - second / total + slope * slope
    return slope / max(curvature, 2 * abs(slope), 1e-3)


@kernel
def choose_widths(columns: Floats, size: int, widths: Floats, scratch: Floats) -> None:
    """Set the bandwidths of the value and of each feature, from the first `size` points."""
    widths[0] = value_width(columns[0][:size], scratch)
    for axis in range(1, len(columns)):
        widths[axis] = feature_width(columns[axis][:size], len(columns) - 1, scratch)


@kernel
def value_width(values: Floats, scratch: Floats) -> float:
    """Silverman's rule of thumb, with the spread within a mode in place of the overall one."""
    sample = scratch[: _sort_sample(values, scratch, SAMPLE)]
    width = 0.9 * _local_scale(sample, scratch[SAMPLE:]) * len(values) ** -0.2
    return max(width, DUST * abs(float(values[0])), NARROWEST)


@kernel
def widest_gap(values: Floats, scratch: Floats) -> float:
    """The widest gap between adjacent values of a sorted sample, without its outer tenths."""
    sample, gap = scratch[: _sort_sample(values, scratch, SAMPLE // 4)], 0.0
    for index in range(len(sample) // 10 + 1, len(sample) - len(sample) // 10):
        gap = max(gap, sample[index] - sample[index - 1])
    return gap


@kernel
def feature_width(values: Floats, features: int, scratch: Floats) -> float:
    """A feature's bandwidth. It is narrow enough to keep categories such as weekdays apart."""
    sample = scratch[: _sort_sample(values, scratch, SAMPLE)]
    distinct, closest, whole = 1, math.inf, True
    for index in range(1, len(sample)):
        whole &= sample[index] == np.floor(sample[index])
        if sample[index] > sample[index - 1]:
            distinct, closest = distinct + 1, min(closest, sample[index] - sample[index - 1])
    if distinct > 1 and distinct <= max(len(sample) // 4, 12 if whole else 0):
        return max(closest / 4, NARROWEST)
    width = 0.5 * _local_scale(sample, scratch[SAMPLE:]) * len(values) ** (-1 / (4 + features))
    return float(max(width, DUST * abs(sample[0]), NARROWEST))


@kernel
def _local_scale(sample: Floats, room: Floats) -> float:
    """Estimate the standard deviation within a mode. This overwrites the sorted sample.

    It takes the median width of the ranges that hold an eighth of the points. Few of those ranges
    cross a gap between modes or reach an outlier, so neither inflates the result. Ranges of tied
    values are left out, and shrink the result in proportion to their number.
    """
    size, reach = len(sample), max(1, len(sample) // 8)
    spans = 0
    for index in range(size - reach):
        span = sample[index + reach] - sample[index]
        if span > DUST * abs(sample[index]):
            room[spans] = span
            spans += 1
    if spans == 0:
        return 0.0
    sort_few(room[:spans], sample)
    return float(sample[spans // 2] * spans / (size - reach) * 0.33 * size / reach)


@kernel
def _sort_sample(values: Floats, scratch: Floats, most: int) -> int:
    """Write up to `most` of the values to `scratch` in sorted order, and return their number."""
    size = min(len(values), most)
    picked = scratch[SAMPLE : SAMPLE + size]
    for index in range(size):
        # Multiples of the golden ratio spread evenly, and never line up with a period in the data.
        turns = index * 0.6180339887498949
        pick = index if size == len(values) else int((turns - math.floor(turns)) * len(values))
        picked[index] = values[pick]
    sort_few(picked, scratch)
    return size


@kernel
def fill(values: Floats, value: float) -> None:
    for index in range(len(values)):
        values[index] = value
