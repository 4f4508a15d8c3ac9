"""The gaps between modes, which the outer tails cannot see.

A value with no point within a bandwidth lies in the upper tail of the points below it, or in the
lower tail of those above. Both are fitted there and then.
"""

import math

from streamer.compile.jit import kernel, vectorised
from streamer.events import Floats
from streamer.models.kde.tails import SHARE, Fit, fit_peaks, insert_peak, survival

EDGE = 49  # points that an inner tail is fitted to
BLOCK = 64
ENOUGH = 8  # points on either side that place a value


@kernel
def locate(values: Floats, value: float, width: float) -> tuple[float, float, bool]:
    """The shares of points at least and at most this value, and whether it has a neighbour.

    Most values are placed after a block or two. Stopping once enough points lie on each side
    keeps the shares valid as p-values (Besag and Clifford's sequential test).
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
    """The tail that reaches `value` from below (side 1) or, negated, from above (side -1)."""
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
