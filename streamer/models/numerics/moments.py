"""The mean and spread of a window, from running sums that do not drift.

The sums are of offsets from a centre, so a high level costs no precision. They are recomputed each
time the ring buffer wraps around. They are also recomputed when a very large value leaves the
window, because its rounding error would swamp what remains.

With `relative`, the spread is the gamma family's, x / mean - 1 - log(x / mean) in place of
(x - mean)², and zeros are left out.
"""

import math

from streamer.compile.jit import kernel
from streamer.events import Floats
from streamer.models.numerics.saddlepoint import divergence
from streamer.models.window import Ring, empty, push

CANCELLED = 1e-4  # A sum that falls to this fraction of its peak has lost too many digits.
TINY = 1e-150  # With `relative`, smaller values count as zero, so that ratios stay finite.


class Moments(Ring):
    points: float  # The number of values in the sums.
    centre: float
    offsets: float  # The sum of the values' offsets from the centre.
    distances: float  # The sum of their squares, or of their relative counterparts.
    peak: float  # The largest that `distances` has been since it was last recomputed.
    mean: float
    spread: float  # The sample variance, or its relative counterpart.


@kernel
def absorb(state: Moments, ring: Floats, value: float, relative: bool) -> None:
    """Add a value to the window, and bring `mean` and `spread` up to date."""
    oldest = push(state, ring, value)
    if state.size > 1 and state.points > 0 and state.next > 0:
        _add(state, value, 1, relative)
        state.peak = max(state.peak, state.distances)
        if not math.isnan(oldest):
            _add(state, oldest, -1, relative)
        if state.points > 0 and _settle(state, relative):
            return
    _refresh(state, ring[: state.size], value, relative)


@kernel
def start_from(state: Moments, ring: Floats, values: Floats, relative: bool) -> None:
    """Replace the window with these values."""
    empty(state)
    for value in values:
        absorb(state, ring, value, relative)


@kernel
def _add(state: Moments, value: float, weight: int, relative: bool) -> None:
    if not relative or value >= TINY:
        state.points += weight
        state.offsets += weight * (value - state.centre)
        state.distances += weight * _distance(value - state.centre, value, state.centre, relative)


@kernel
def _distance(offset: float, value: float, centre: float, relative: bool) -> float:
    return divergence(offset / centre, value / centre) if relative else offset * offset


@kernel
def _settle(state: Moments, relative: bool) -> bool:
    """Set the mean and spread from the sums. Returns False if rounding has spoiled them."""
    offset = state.offsets / state.points
    state.mean = state.centre + offset
    if relative and state.mean < CANCELLED * state.centre:
        return False
    about_mean = state.distances - state.points * _distance(
        offset, state.mean, state.centre, relative
    )
    state.spread = max(0.0, about_mean) / max(1.0, state.points - 1)
    return bool(about_mean >= CANCELLED * state.peak)


@kernel
def _refresh(state: Moments, values: Floats, newest: float, relative: bool) -> None:
    """Recompute the sums from the window."""
    # Measuring from the newest value gives a flat window exactly that value as its centre.
    origin = 0.0 if relative else newest
    points = total = 0.0
    for value in values:
        if not relative or value >= TINY:
            points, total = points + 1, total + (value - origin)
    state.points = state.offsets = state.distances = state.peak = state.mean = state.spread = 0.0
    if points > 0:
        state.centre = origin + total / points
        for value in values:
            _add(state, value, 1, relative)
        _settle(state, relative)
