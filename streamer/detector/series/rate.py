"""How many tests a series makes in a day, by its own timestamps."""

from streamer.compile.jit import kernel
from streamer.structured import Record

PARTS = 1024  # A load counts in this fraction of a test a day, so that sums of loads are exact.
SPAN = 512  # The rate is measured over the last one to two times this many points.


class Rate(Record):
    load: int  # It is 0 in warm-up, and once the series has gone quiet.
    points: int
    older: float  # The times of the points that began the last two spans.
    newer: float


@kernel
def measure_rate(rate: Rate, time: float, tested: bool) -> int:
    """Count a point, and return the change in the series' load."""
    step, before = rate.points % SPAN, rate.load
    if step == 0:
        rate.older, rate.newer = rate.newer if rate.points else time, time
    if tested:
        steps = step + SPAN if rate.points >= SPAN else step
        rate.load = int(PARTS * 86400 * steps / max(abs(time - rate.older), 1.0))
    rate.points += 1
    return rate.load - before
