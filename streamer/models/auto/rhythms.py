"""What a series usually does at this time of the day, and of the week.

A cycle is cut into slots. A slot learns once per visit, after the visit, so the forecast comes
from earlier days alone, at any sampling interval. A cycle is used only while it forecasts well.
"""

import math

import numpy as np

from streamer.compile.jit import kernel
from streamer.events import Record

PERIODS = (86_400.0, 604_800.0)
SLOTS = 168  # an hour of the week, and a little under 9 minutes of the day
LAPS = 5  # that a slot averages over
JUDGED_OVER = 500  # visits

CYCLE = np.dtype(
    [
        ("slot", "i8"),  # being visited, counted from the epoch
        ("stride", "i8"),  # slots from the visit before to this one
        ("offered", "f8"),  # the value at hand, until it is known to be no outlier
        ("total", "f8"),
        ("events", "f8"),
        ("swing", "f8"),  # how far from `mean` the cycle puts this slot; 0 if it is not used
        ("used", "?"),
        ("known", "f8"),  # slots with a value, and...
        ("mean", "f8"),  # ...the mean of those values
        ("visits", "f8"),  # that had a forecast,
        ("error", "f8"),  # its mean squared error,
        ("plain_error", "f8"),  # and that of `mean` in its place
        ("laps", "u1", SLOTS),
        ("profile", "f8", SLOTS),
    ],
    align=True,
)


@kernel
def arrive(cycle: Record, clock: float, period: float) -> bool:
    """Move on to this time. Returns whether the cycle has just come into use."""
    slot = math.floor(clock * (SLOTS / period) + 0.5)  # round hours fall mid-slot
    if slot == cycle.slot:
        return False
    was_used, stride = cycle.used, max(1, slot - cycle.slot)
    if cycle.events > 0:
        # A sparse series fills the slots around its visit, so that jitter finds them filled. The
        # shorter of two strides leaves a gap in the data alone.
        _leave(cycle, min(stride, cycle.stride, SLOTS))
    cycle.slot, cycle.stride, cycle.total, cycle.events = slot, stride, 0.0, 0.0
    known = cycle.used and cycle.laps[slot % SLOTS] > 0
    cycle.swing = cycle.profile[slot % SLOTS] - cycle.mean if known else 0.0
    return bool(cycle.used and not was_used)


@kernel
def _leave(cycle: Record, width: int) -> None:
    profile, laps = cycle.profile, cycle.laps
    value, here = cycle.total / cycle.events, cycle.slot % SLOTS
    if laps[here]:
        cycle.visits = min(cycle.visits + 1, JUDGED_OVER)
        cycle.error += ((value - profile[here]) ** 2 - cycle.error) / cycle.visits
        cycle.plain_error += ((value - cycle.mean) ** 2 - cycle.plain_error) / cycle.visits
        needed = 0.95 if cycle.used else 0.7
        cycle.used = cycle.visits >= 12 and cycle.error < needed * cycle.plain_error
    reach = 3 * math.sqrt(cycle.error)  # an incident must not come back as tomorrow's forecast
    for offset in range(width):
        slot = (here - width // 2 + offset) % SLOTS
        laps[slot] = min(laps[slot] + 1, LAPS)
        step = value - profile[slot]
        if laps[slot] == 1:
            cycle.known += 1
            cycle.mean += (value - cycle.mean) / cycle.known
        else:
            step = (min(max(step, -reach), reach) if laps[slot] > 2 else step) / laps[slot]
            cycle.mean += step / cycle.known
        profile[slot] += step


@kernel
def is_new_weekend(week: Record) -> bool:
    """The slots start with the epoch, on a Thursday."""
    return bool(48 <= week.slot % SLOTS <= 96 and week.laps[week.slot % SLOTS] == 0)


@kernel
def observe(cycle: Record) -> None:
    cycle.total += cycle.offered
    cycle.events += 1


@kernel
def shift(cycle: Record, step: float) -> None:
    """Follow a lasting shift. In the first lap it may be the rhythm itself, such as a weekend."""
    cycle.total = cycle.events = 0.0
    if cycle.visits > 0:
        cycle.mean += step
        for slot in range(SLOTS):
            cycle.profile[slot] += step if cycle.laps[slot] else 0.0
