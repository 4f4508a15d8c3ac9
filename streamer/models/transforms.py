"""The logarithm and the n-th roots, as one family: `power` is 1/n, or 0 for the logarithm."""

import math

from streamer.compile.jit import kernel
from streamer.models.base import differs

LARGEST = 1e150  # Larger values are refused, so that sums of squares stay finite.


@kernel
def in_domain(value: float, power: float) -> bool:
    if not abs(value) <= LARGEST:
        return False
    return power == 1 or value > 0 or (value == 0 and power > 0)


@kernel
def forward(value: float, power: float) -> float:
    if power == 1:
        return value
    if power > 0:
        return math.pow(value, power)
    # The logarithm of 1 is 0, beside which a rounding error would look like a large change.
    return math.log(value) if differs(value, 1.0) else 0.0


@kernel
def inverse(value: float, power: float) -> float:
    """Convert back to the user's units. A bound outside the domain moves to its edge."""
    if power == 1 or math.isnan(value):
        return value
    if power == 0:
        return math.exp(min(value, math.log(LARGEST)))
    return min(math.pow(max(value, 0.0), 1 / power), LARGEST)
