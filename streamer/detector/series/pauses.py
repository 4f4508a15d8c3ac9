"""Telling a series' outages from its habits.

A pause is a gap that is long enough to be reported as a silence. Most pauses are outages, and they
must not delay the next report. But a shop closes every night and a job runs in bursts, and nobody
wants to hear of that each time. So the last few pauses are kept, and a stop that fits a pattern in
them is expected to last as long as they did.
"""

from typing import Annotated

from streamer.compile.jit import kernel
from streamer.structured import Record, Rows

KEPT = 8
DAY, WEEK = 86_400.0, 604_800.0
SLACK = 4500.0  # The most seconds by which a pause may start off schedule. Summer time fits in it.


class Pauses(Record):
    """The latest pause comes first."""

    count: int
    starts: Annotated[Rows[float], KEPT]
    lengths: Annotated[Rows[float], "f4", KEPT]


@kernel
def remember_pause(pauses: Pauses, start: float, length: float) -> None:
    for index in range(KEPT - 1, 0, -1):
        pauses.starts[index] = pauses.starts[index - 1]
        pauses.lengths[index] = pauses.lengths[index - 1]
    pauses.starts[0], pauses.lengths[0] = start, length
    pauses.count = min(pauses.count + 1, KEPT)


@kernel
def expected_pause(pauses: Pauses, stop: float, interval: float) -> float:
    """How many seconds a series that stops at this time may stay away, or 0 if it should not."""
    # Gaps between bursts vary widely, and scheduled ones hardly at all.
    scheduled = max(_by_calendar(pauses, stop, interval), _by_period(pauses, stop))
    return max(1.5 * scheduled, 5 * between_bursts(pauses, stop))


@kernel
def between_bursts(pauses: Pauses, stop: float) -> float:
    """The longest gap between bursts, if the series is away for most of its time. Otherwise 0."""
    bursts, longest, end = 0, 0.0, stop
    for index in range(min(pauses.count, KEPT)):
        length = pauses.lengths[index]
        active = end - pauses.starts[index] - length
        if length > 3 * active:
            bursts, longest = bursts + 1, max(longest, length)
        elif index == 0 and active > length:
            return 0.0  # It has now been sending for too long to be in a burst.
        end = pauses.starts[index]
    return longest if bursts >= 3 and 2 * bursts >= pauses.count else 0.0


@kernel
def _by_calendar(pauses: Pauses, stop: float, interval: float) -> float:
    """The longest pause that began at this time on an earlier day, if at least two did."""
    # A daily series always stops at the same time of day, so it goes by the day of the week.
    period = DAY if 4 * interval < DAY else WEEK
    matches, longest = 0, 0.0
    for index in range(min(pauses.count, KEPT) if 4 * interval < period else 0):
        length, age = pauses.lengths[index], stop - pauses.starts[index]
        offset = abs((age + period / 2) % period - period / 2)
        if age > period / 2 and offset <= min(length / 8, SLACK) + interval / 2:
            matches, longest = matches + 1, max(longest, length)
    return longest if matches >= 2 else 0.0


@kernel
def _by_period(pauses: Pauses, stop: float) -> float:
    """The length of the last pause, if this stop and the last six were evenly spaced."""
    if pauses.count < 6:
        return 0.0
    period = stop - pauses.starts[0]
    for index in range(5):
        if abs(pauses.starts[index] - pauses.starts[index + 1] - period) > period / 16:
            return 0.0
    return pauses.lengths[0]
