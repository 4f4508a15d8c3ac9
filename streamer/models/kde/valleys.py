"""Tests a value that falls between two modes, where neither outer tail would find it unusual.

Such a value has no past point within a bandwidth. It lies in the upper tail of the points below it,
and in the lower tail of the points above it. That is rare, so both tails are fitted on demand.
"""

import math

from streamer.compile.jit import kernel, vectorised
from streamer.events import Floats
from streamer.models.kde.tails import SHARE, Fit, fit_peaks, insert_peak, survival

EDGE = 49  # An inner tail is fitted to at most this many of the nearest points.
BLOCK = 64
ENOUGH = 8  # Counting may stop once so many points lie on each side of the value.


@kernel
def locate(values: Floats, value: float, width: float) -> tuple[float, float, bool]:
    """The shares of points above and below the value, and whether one is within `width` of it.

    Ties count on both sides. Counting stops once enough points lie on each side, which for most
    values is after a block or two. The shares are still valid p-values (Besag and Clifford's
    sequential test).
    """
    seen = higher = lower = near = 0
    while seen < len(values) and (near == 0 or min(higher, lower) < ENOUGH):
        block = values[seen : seen + BLOCK]
        counts = _count(block, value, width)
        higher, lower, near = higher + counts[0], lower + counts[1], near + counts[2]
        seen += len(block)
    return (higher + 1) / (seen + 1), (lower + 1) / (seen + 1), near > 0


@vectorised
def _count(values: Floats, value: float, width: float) -> tuple[int, int, int]:
    higher = lower = near = 0
    for index in range(len(values)):
        higher += values[index] >= value
        lower += values[index] <= value
        near += abs(values[index] - value) <= width
    return higher, lower, near


@kernel
def fit_edge(values: Floats, value: float, side: int, width: float, scratch: Floats) -> Fit:
    """Fit the tail of the points below the value (side 1) or above it (side -1).

    For side -1 the fit is to the negated points. `scratch[0]` is left holding the nearest one.
    """
    edge, size, behind = scratch[:EDGE], 0, 0
    for point in values:
        if side * point < side * value:
            behind += 1
            if size < EDGE or side * point > edge[-1]:
                size = insert_peak(edge, size, side * point)
    if behind < 2:
        return Fit(side * value, 1.0, 0.0, math.inf, 1.0)
    kept = min(size - 1, max(1, int(SHARE * behind)))
    span = max(2 * (edge[0] - edge[kept]), width)
    return fit_peaks(edge[: kept + 1], float(len(values)), span, 0.2, 0.0)


@kernel
def valley_p(values: Floats, value: float, width: float, scratch: Floats) -> tuple[float, float]:
    """The chance of reaching the value from either side, and its distance to the nearest point."""
    chance, distance = 0.0, math.inf
    for side in range(-1, 2, 2):
        scratch[0] = -math.inf
        chance += survival(fit_edge(values, value, side, width, scratch), side * value)
        distance = min(distance, side * value - scratch[0])
    return chance, min(distance, 1e150 * width)
