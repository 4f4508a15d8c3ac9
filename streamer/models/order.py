"""Order statistics of sorted values, and keeping them sorted."""

import math

from streamer.events import Floats
from streamer.jit import kernel

STRIDE = 32


@kernel
def rank(ordered: Floats, value: float) -> int:
    """How many values are less than this one."""
    low, high = 0, len(ordered)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if ordered[middle] < value else (low, middle)
    return low


@kernel
def replace(ordered: Floats, old: float, new: float) -> None:
    """Swap a value for another, keeping the order. If `old` is NaN, fill the spare last place."""
    if old == new:
        return
    hole = len(ordered) - 1
    place = rank(ordered[:hole], new)
    if not math.isnan(old):
        hole = rank(ordered, old)
        place = rank(ordered, new) - (old < new)
    if hole < place:
        source, target = ordered[hole + 1 : place + 1], ordered[hole:place]
        for index in range(len(source)):
            target[index] = source[index]
    else:
        source, target = ordered[place:hole], ordered[place + 1 : hole + 1]
        for index in range(len(source) - 1, -1, -1):
            target[index] = source[index]
    ordered[place] = new


@kernel
def quantile(ordered: Floats, share: float) -> float:
    """By linear interpolation, as in NumPy and R."""
    position = share * (len(ordered) - 1)
    below = int(position)
    step = ordered[min(below + 1, len(ordered) - 1)] - ordered[below]
    return float(ordered[below] + (position - below) * step)


@kernel
def median_distance(ordered: Floats, centre: float, skipped: int = 0) -> float:
    """The median of the distances from the centre, leaving out the `skipped` smallest."""
    size = len(ordered)
    nearest = (size + skipped + 1) // 2
    # That many values nearest the centre lie side by side. Find the first of them.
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
