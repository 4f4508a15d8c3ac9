"""From the samples of a cumulative counter to its rate, and telling counters from gauges.

A counter rises, and falls only when it starts again from zero. Where no type is given, the name is
the first guess. The series is then watched, and becomes the other kind if it behaves like that.
"""

from typing import Annotated

import numpy as np

from streamer.compile.jit import kernel
from streamer.structured import Record

FEW_RISES = 8  # Until it has risen this often, a series has not shown itself to be a counter.
# Resets are rare. Each fall adds to the doubt that a series is a counter, and each rise takes 1 off
# it. So the limit is passed when falls are more than a fifth of the recent changes.
FALL_DOUBT, MOST_DOUBT = 4, 12
SETTLED = 32  # After this many falls, a series that falls often is a gauge for good.


class Cumulative(Record):
    sample: float  # The last value.
    rate: float  # The last rate.
    # The last sample before a fall, with its time. They count while `fallen` is set, which is
    # until the series rises again.
    peak: float
    peak_time: float
    fallen: bool
    slipped: bool  # As a counter, it has fallen part of the way, which no reset explains.
    fractional: bool  # It has had a value that is not a whole number.
    doubt: Annotated[int, "i2"]
    rises: int
    falls: int
    run: int  # The samples in a row that equal the last one.
    age: int  # The samples so far.
    climb: int  # The rises since it last did something that a counter does not,
    climb_start: int  # and its age at the first of them.


@kernel
def note_sample(counter: Cumulative, value: float) -> None:
    if counter.run and value > counter.sample:
        if not counter.climb:
            counter.climb_start = counter.age
        counter.rises, counter.climb = counter.rises + 1, counter.climb + 1
        counter.doubt = max(counter.doubt - 1, 0)
    elif counter.run and value < counter.sample:
        counter.falls += 1
        counter.doubt = min(counter.doubt + FALL_DOUBT, 2 * MOST_DOUBT)
        if is_slip(counter, value) or counter.doubt > MOST_DOUBT:
            counter.climb = 0
    if value < 0:
        counter.climb = 0
    counter.fractional |= np.floor(value) != value
    counter.run = counter.run + 1 if value == counter.sample else 1
    counter.sample, counter.age = value, counter.age + 1


@kernel
def increase_of(counter: Cumulative, last: float, time: float, value: float) -> float:
    """How much was counted since the sample at `last`. It is negative for a fall."""
    increase, elapsed = value - counter.sample, time - last
    if increase < 0 and not counter.fallen:
        counter.fallen, counter.peak, counter.peak_time = True, counter.sample, last
    elif increase > 0:
        if counter.fallen and value >= counter.peak:
            # Either it was reset and has counted all this since, or the fall was a bad reading
            # and it never stopped. The rate that is nearer to its last one tells which.
            bridged = (value - counter.peak) / (time - counter.peak_time) * elapsed
            usual = counter.rate * elapsed
            increase = bridged if abs(bridged - usual) < abs(increase - usual) else increase
        counter.fallen = False
    if not counter.fallen:
        counter.rate = increase / elapsed
    return increase


@kernel
def is_slip(counter: Cumulative, value: float) -> bool:
    """Whether the value is a fall that a new start from zero does not explain."""
    return value < counter.sample and (2 * value >= counter.sample or value < 0)


@kernel
def acts_as_gauge(counter: Cumulative, value: float, named: bool) -> bool:
    """Whether this value shows that a series which is read as a counter is a gauge.

    `error_count` may fall too often for a counter, and `mem_total` may fall without ever having
    risen, or only part of the way. A series that is `named` as a counter and has long risen may
    slip now and then, as a sum over several processes does when one of them restarts.
    """
    if value >= counter.sample:
        return False
    if counter.rises == 0 or counter.doubt + FALL_DOUBT > MOST_DOUBT:
        return True
    excused = counter.rises >= FEW_RISES and (named or not counter.slipped)
    return is_slip(counter, value) and not excused


@kernel
def acts_as_counter(counter: Cumulative, value: float, named: bool) -> bool:
    """Whether this value shows that a series which is read as a gauge is a counter.

    It must have climbed for over half of its life. A gauge that starts to leak also climbs, but it
    has a past, and the leak must not be learned as a normal rate. A series with fractions is more
    likely a growing measurement than a count, so it must also be seen to start again from zero.
    """
    if counter.climb < 2 * FEW_RISES or counter.age <= 2 * counter.climb_start:
        return False
    if not named and FEW_RISES * counter.falls > counter.rises:
        return False  # Very skewed noise often falls to near zero, which looks like a reset.
    if value >= counter.sample:
        return named or not counter.fractional
    return 8 * value < counter.sample and not acts_as_gauge(counter, value, named) and value >= 0


@kernel
def is_settled(counter: Cumulative) -> bool:
    """Whether a gauge need not be watched any longer."""
    return counter.falls >= SETTLED and FALL_DOUBT * counter.falls > counter.rises
