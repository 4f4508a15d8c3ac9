"""How often a series reports. The threshold, the forecast and incidents all go by that."""

from streamer.compile.jit import kernel
from streamer.structured import Record

OFF_BEAT = 3.0  # A gap this many times longer or shorter than the interval does not count in it.
CONVINCING = 16  # This many such gaps in a row mean that the interval has changed.
MEMORY = 64  # gaps


class Pace(Record):
    last: float  # The time of the latest event.
    interval: float  # The usual gap in seconds, or 0 before there has been one.
    gaps: int  # The gaps that `interval` is the mean of.
    odd_run: int  # Gaps in a row that were too long (above 0) or too short (below 0).
    early: float  # The share of gaps that are too short. It is large if events come at random.


@kernel
def keep_pace(pace: Pace, time: float, first: bool) -> float:
    """Take in an event's time. Returns the time since the last event, in intervals."""
    gap, pace.last = time - pace.last, time
    if first or gap <= 0:
        return 1.0
    if pace.gaps == 0:
        pace.interval = gap
    steps = gap / pace.interval
    odd = 1 if steps > OFF_BEAT else -1 if steps * OFF_BEAT < 1 else 0
    if odd * pace.odd_run <= 0:
        # A run of short gaps counts once it is over, since it may be the start of a new interval.
        pace.early += (min(max(-pace.odd_run, 0), 4) - pace.early) / MEMORY
        pace.odd_run = 0
    pace.odd_run += odd
    if abs(pace.odd_run) > min(pace.gaps, CONVINCING):
        pace.interval, pace.gaps, pace.odd_run = gap, 1, 0
        return 1.0
    if not odd:
        pace.gaps = min(pace.gaps + 1, MEMORY)
        pace.interval += (gap - pace.interval) / pace.gaps
    return 1.0 if odd < 0 and (pace.early > 0.02 or pace.gaps < MEMORY // 2) else steps
