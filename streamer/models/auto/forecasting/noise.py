"""How large a usual error is, and how that depends on the hour and on the level."""

import math
from typing import Annotated

from streamer.compile.jit import kernel, vectorised
from streamer.events import Floats
from streamer.models.base import HOUR, differs
from streamer.structured import Record

HOURS, LEVELS = 24, 6  # The bins of each kind.
GLITCH = 50.0  # Early on, a step this many times another is taken for a glitch.
CUT = 6.0  # An error counts for at most this many usual ones, so that an incident teaches little.


class Differences(Record):
    """The differences between one value and the next."""

    previous: float
    usual: float  # The mean size of those that are not zero,
    changes: float  # and how many there have been.
    least: float  # The smallest of late, which for rounded values is their resolution.
    repeats: float  # The share of values that repeat the one before.
    run: float  # Repeats in a row, up to now.
    longest: float  # The longest such run that has ended.


class Noise(Record):
    swing_size: float  # The mean distance of the rhythm from its own mean.
    factors: Annotated[Floats, "f4", HOURS + LEVELS]  # Less 1, so that a new series has zeros.
    counts: Annotated[Floats, "f4", HOURS + LEVELS]


@kernel
def follow_steps(steps: Differences, value: float, events: float) -> None:
    if events > 0 and differs(value, steps.previous):
        step = abs(value - steps.previous)
        steps.changes += 1
        if steps.changes == 1 or (steps.changes <= 4 and step * GLITCH < steps.usual):
            steps.usual = step  # The first steps may have been those of a glitch.
        reach = GLITCH if steps.changes <= 30 else CUT
        steps.usual += (min(step, reach * steps.usual) - steps.usual) / min(steps.changes, 500)
        steps.least = min(step, 1.01 * steps.least) if steps.changes > 1 else step
        steps.longest = max(steps.longest, steps.run)
        steps.run = 0
    elif events > 0:
        steps.run += 1
    if not is_stuck(steps):
        steps.repeats += ((steps.run > 0) - steps.repeats) / min(events + 1, 500)
    steps.previous = value


@kernel
def is_stuck(steps: Differences) -> bool:
    """True if a series that usually moves has repeated its value for longer than ever before."""
    return steps.run > steps.longest + 4 and steps.repeats < 0.5 and steps.changes >= 30


@kernel
def least_error(steps: Differences) -> float:
    """A floor under the usual error. A series that seldom moves has errors of nearly zero, and
    yet one of its ordinary steps is no surprise."""
    # The fewer steps it has made, the less is known of their size.
    sparse = steps.usual * (0.01 + steps.repeats**2 * (0.5 + 8 / max(steps.changes, 1)))
    return max(sparse, min(steps.least, steps.usual) * min(10 * steps.repeats, 0.5))


@kernel
def bins(noise: Noise, clock: float, swing: float) -> tuple[int, int]:
    """The bin of the hour, and that of the rhythm's height."""
    height = swing / (noise.swing_size + 1e-300) + LEVELS / 2
    return math.floor(clock / HOUR) % HOURS, HOURS + int(min(max(height, 0.0), LEVELS - 1))


@kernel
def factor(noise: Noise, hour: int, level: int) -> float:
    """How many times the usual noise to expect in these two bins."""
    return max((1.0 + noise.factors[hour]) * (1.0 + noise.factors[level]), 0.1)


@vectorised
def learn_noise(noise: Noise, hour: int, level: int, size: float, per_hour: float) -> None:
    """`size` is an error over the size that was expected of it, so its mean should be 1."""
    for index in (hour, level):
        # A bin starts as if it had seen two ordinary days. The level matters far more often than
        # the hour does, so a coarse series believes it sooner.
        prior = max(2 * per_hour, 16.0 if index == hour else 4.0)
        noise.counts[index] = count = min(noise.counts[index] + 1, max(8 * prior, 128.0))
        gain = (min(size, 3.0) - 1) / (prior + count)
        noise.factors[index] = min(max((1 + noise.factors[index]) * (1 + gain), 0.2), 5.0) - 1
