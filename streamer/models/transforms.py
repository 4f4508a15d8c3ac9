"""The logarithm and the n-th roots, as one family: `power` is 1/n, or 0 for the logarithm."""

import math

from streamer.compile.jit import kernel
from streamer.models.base import differs

LARGEST = 1e150  # squares, and sums of them, stay finite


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
    # Near 1, rounding dust would become a large fraction of the logarithm.
    return math.log(value) if differs(value, 1.0) else 0.0


@kernel
def inverse(value: float, power: float) -> float:
    """Back to the user's units. A bound beyond the domain becomes the domain's edge."""
    if power == 1 or math.isnan(value):
        return value
    if power == 0:
        return math.exp(min(value, math.log(LARGEST)))
    return min(math.pow(max(value, 0.0), 1 / power), LARGEST)
