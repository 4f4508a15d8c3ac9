"""Order statistics of sorted values, and keeping them sorted."""

import math

import numpy as np

from streamer.compile.jit import kernel, vectorised
from streamer.events import Floats


@kernel
def ranks(ordered: Floats, first: float, second: float) -> tuple[int, int]:
    """How many values are less than `first`, and how many less than `second`.

    `ordered` must not be empty. With many series, a binary search spends its time on cache misses.
    Running both searches in one loop lets those overlap.
    """
    one, other, size = 0, 0, len(ordered)
    while size > 1:
        half = size >> 1
        one += half * (ordered[one + half - 1] < first)
        other += half * (ordered[other + half - 1] < second)
        size -= half
    return one + (ordered[one] < first), other + (ordered[other] < second)


@kernel
def replace(ordered: Floats, old: float, new: float) -> None:
    """Swap a value for another, keeping the order. If `old` is NaN, fill the spare last place."""
    if math.isnan(old):
        old = ordered[-1] = math.inf
    if old == new:
        return
    hole, place = ranks(ordered, old, new)
    # Unsigned indices spare the check for negative ones, which lets the moves use SIMD.
    if old < new:
        place -= 1
        for index in range(hole, place):
            ordered[np.uint64(index)] = ordered[np.uint64(index + 1)]
    else:
        for index in range(hole - place):
            ordered[np.uint64(hole - index)] = ordered[np.uint64(hole - index - 1)]
    ordered[place] = new


@kernel
def quantile(ordered: Floats, share: float) -> float:
    """The quantile by linear interpolation, as in NumPy and R."""
    position = share * (len(ordered) - 1)
    below = int(position)
    step = ordered[min(below + 1, len(ordered) - 1)] - ordered[below]
    return float(ordered[below] + (position - below) * step)


@kernel
def median_distance(ordered: Floats, centre: float, skipped: int = 0) -> float:
    """The median of the distances from the centre, leaving out the `skipped` smallest."""
    size = len(ordered)
    nearest = (size + skipped + 1) // 2
    # The `nearest` values closest to the centre form one slice. Search for its start.
    low, high = 0, size - nearest
    while low < high:
        middle = (low + high) >> 1
        too_low = centre - ordered[middle] > ordered[middle + nearest] - centre
        low, high = (middle + 1, high) if too_low else (low, middle)
    distance: float = max(centre - ordered[low], ordered[low + nearest - 1] - centre)
    if (size - skipped) % 2:
        return distance
    below = centre - ordered[low - 1] if low > 0 else math.inf
    above = ordered[low + nearest] - centre if low + nearest < size else math.inf
    return (distance + min(below, above)) / 2


@vectorised
def sort_few(values: Floats, into: Floats) -> None:
    """Put each value in the place that its rank gives it.

    That takes quadratic time, but it has no branch to mispredict, so for a hundred values it wins.
    """
    for place in range(len(values)):
        into[place] = -math.inf
    for value in values:
        rank = 0
        for index in range(len(values)):
            rank += values[index] < value
        into[rank] = value
    for place in range(1, len(values)):  # Equal values have all gone to the first of their places.
        into[place] = max(into[place], into[place - 1])


@kernel
def small_median(values: Floats) -> float:
    """The lower median of a few unsorted values. It takes quadratic time, but no scratch space."""
    median = math.inf
    for value in values:
        below = 0
        for other in values:
            below += other <= value
        if 2 * below >= len(values):
            median = min(median, value)
    return median
