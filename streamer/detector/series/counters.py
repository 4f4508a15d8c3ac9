"""From the samples of a cumulative counter to its rate, and telling counters from gauges."""

from streamer.compile.jit import kernel
from streamer.structured import Record

FEW_RISES = 8  # Until it has risen this often, a series has not shown itself to be a counter.


class Cumulative(Record):
    sample: float  # The last value.
    rate: float  # The last rate.
    # The last sample before a fall, with its time. They count while `fallen` is set, which is
    # until the series rises again.
    peak: float
    peak_time: float
    fallen: bool
    rises: int
    falls: int
    run: int  # The samples in a row that equal the last one.


@kernel
def note_sample(counter: Cumulative, value: float) -> None:
    if counter.run:
        counter.rises += value > counter.sample
        counter.falls += value < counter.sample
    counter.run = counter.run + 1 if value == counter.sample else 1
    counter.sample = value


@kernel
def increase_of(counter: Cumulative, last: float, time: float, value: float) -> float:
    """How much was counted since the sample at `last`. It is negative for a reset."""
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
def is_gauge(counter: Cumulative, value: float) -> bool:
    """Whether this value shows that a series with a counter's name is a gauge.

    A counter rises, and falls only to start again from zero. `error_count` may fall too often for
    that, and `mem_total` may fall without ever having risen, or only part of the way.
    """
    if counter.falls >= 4 and 4 * counter.falls > counter.rises:
        return True
    if value >= counter.sample or counter.rises >= FEW_RISES:
        return False
    return counter.rises == 0 or 2 * value >= counter.sample


@kernel
def is_counter_after_all(counter: Cumulative) -> bool:
    """Whether the one fall that made a series look like a gauge was a reset."""
    return counter.falls <= 1 and counter.rises >= 2 * FEW_RISES
