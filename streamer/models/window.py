"""Keeps a series' latest values in a ring buffer, and judges events when those are all equal."""

import math

from streamer.compile.jit import kernel
from streamer.events import Floats, Score
from streamer.models.base import DUST, differs, leaving_constant, sided
from streamer.structured import Record


class Ring(Record):
    size: int  # The number of points in the ring.
    next: int  # The place to write the next one.
    run: int  # The number of values in a row that equal `constant`, but for rounding.
    constant: float


@kernel
def push(state: Ring, ring: Floats, value: float) -> float:
    """Add a value. Returns the one that it displaces, or NaN while there is room."""
    if state.run == 0 or differs(value, state.constant):
        state.run, state.constant = 0, value
    state.run += 1
    oldest: float = ring[state.next] if state.size == len(ring) else math.nan
    ring[state.next] = value
    state.next = state.next + 1 if state.next + 1 < len(ring) else 0
    state.size = min(state.size + 1, len(ring))
    return oldest


@kernel
def empty(state: Ring) -> None:
    state.size = state.next = state.run = 0


@kernel
def copy_points(state: Ring, ring: Floats, into: Floats) -> int:
    size: int = state.size
    for index in range(size):
        into[index, 0] = ring[(state.next + index) % size]
    return size


@kernel
def is_flat(state: Ring) -> bool:
    return bool(state.run >= state.size)


@kernel
def judge_flat(state: Ring, value: float, side: int, out: Score) -> None:
    """A flat window has no spread, so the score is the change relative to the constant."""
    step = value - state.constant if differs(value, state.constant) else 0.0
    p_value = leaving_constant(state.run)
    out.p_value = sided(p_value if step > 0 else 1.0, p_value if step < 0 else 1.0, side)
    out.score, out.direction = standardise(abs(step), abs(state.constant) or 1.0), sign(step)


@kernel
def describe_flat(state: Ring, out: Score) -> None:
    dust = DUST * abs(state.constant)
    out.expected, out.lower, out.upper = (
        state.constant,
        state.constant - dust,
        state.constant + dust,
    )


@kernel
def standardise(deviation: float, scale: float) -> float:
    """deviation / scale, capped so that its square is finite."""
    return math.copysign(min(abs(deviation) / scale, 1e150), deviation) if deviation else 0.0


@kernel
def sign(deviation: float) -> int:
    return 1 if deviation >= 0 else -1
