"""What a series usually does at this time of the day, of the week and of the month.

Each cycle is cut into slots. A slot learns once per visit, when the visit is over, so a forecast
rests on earlier days alone, whatever the interval between events. A slot holds two things:

- its *swing*: how far from the level the series usually is at this time;
- its *spread*: how large an error keeps coming back at this time. That is how a job that is too
  short or too irregular for a mean stops being news.
"""

import math
from typing import Annotated

from streamer.compile.jit import kernel
from streamer.events import Floats
from streamer.models.base import DAY, HOUR, WEEK, clip
from streamer.structured import Record, Rows

DAILY, WEEKLY, MONTHLY = range(3)
PERIODS = (DAY, WEEK, 31 * DAY)
SLOTS = (288, 168, 31)  # Five minutes, an hour and a day.
FIRST = (0, SLOTS[0], SLOTS[0] + SLOTS[1])  # Where each cycle's slots start in the arrays.
LAPS = 8  # The visits that a swing is the mean of.
REACH = 4.0  # The most that one visit can teach a slot, in usual errors.
NOTABLE = 10.0  # A spread counts if it is this many times the largest error of an ordinary visit.
ALIKE = 1.4  # Two peaks may be of the same job if neither is this many times the other.
LARGEST = 1e30  # Slots are single precision.


class Outlook(Record):
    """What a profile says of one slot."""

    slot: int  # Counted from the epoch.
    laps: int  # The slot's visits so far.
    swing: float
    slope: float  # Across the slot.
    above: float  # How far the value may be above or below the swing without counting as an error.
    below: float
    plain: bool  # There is no edge and no notable spread within an hour.


class Cycle(Record):
    reading: Outlook  # Of the slot that is being visited.
    events: float  # The events of this visit so far,
    error: float  # the sum of their errors against this cycle,
    peak: float  # and their largest error against the forecast in use.
    usual_peak: float
    passed_peak: float  # The last lap's largest peak in the hour that has just passed,
    passed_slot: int  # and the slot of this lap that replaced it.
    visits: float
    filled: float  # The slots that have a swing,
    mean: float  # and the mean of those swings.
    first_slot: int


class Profiles(Record):
    cycles: Annotated[Rows[Cycle], 3]
    laps: Annotated[Rows[int], "u1", sum(SLOTS)]
    swing: Annotated[Floats, "f4", sum(SLOTS)]
    spread: Annotated[Floats, "f4", sum(SLOTS)]
    last_peak: Annotated[Floats, "f4", sum(SLOTS)]


@kernel
def read(
    profiles: Profiles, which: int, clock: float, interval: float, sharp: float, out: Outlook
) -> float:
    """The swing at this time. A step between two slots is an edge if it is over `sharp`."""
    width = PERIODS[which] / SLOTS[which]
    # Edges lie between events, so that jitter does not move an event to the next slot.
    position = (clock + min(interval, width) / 2) / width if which != MONTHLY else clock / DAY
    slot, visited = math.floor(position), profiles.cycles[which].reading
    if slot == visited.slot:
        _copy(visited, out)
    else:
        out.slot = slot
        _look_up(profiles, which, interval, sharp, out)
    return out.swing + out.slope * (position - slot - 0.5)


@kernel
def _look_up(profiles: Profiles, which: int, interval: float, sharp: float, out: Outlook) -> None:
    here = _place(which, out.slot)
    out.laps, out.swing, out.slope = profiles.laps[here], profiles.swing[here], 0.0
    out.plain = False
    out.above = out.below = _notable_spread(profiles, which, here)
    if which == MONTHLY:
        # A month's slot is a whole day, which is too long to be lenient on the word of one visit.
        if out.laps < 2:
            out.above = out.below = 0.0
        return
    width = PERIODS[which] / SLOTS[which]
    before, after = _shifted(which, here, -1), _shifted(which, here, 1)
    if 1.5 * interval < width and profiles.laps[before] and profiles.laps[after]:
        # The gentler of the two slopes follows a curve, and leaves a sharp edge sharp.
        rise, onward = out.swing - profiles.swing[before], profiles.swing[after] - out.swing
        out.slope = clip(rise, abs(onward)) if rise * onward > 0 else 0.0
    if interval < HOUR:
        _allow_for_edges(profiles, which, here, sharp, out)


@kernel
def _allow_for_edges(profiles: Profiles, which: int, here: int, sharp: float, out: Outlook) -> None:
    """Scheduled work starts late and runs long, so an edge may be up to an hour off its time."""
    reach = int(HOUR * SLOTS[which] / PERIODS[which])
    visited, newest = profiles.cycles[which].reading, _shifted(which, here, reach)
    if visited.plain and 0 < out.slot - visited.slot < reach + 1:
        out.plain = True  # Only the slots that are new to the search can change that.
        for back in range(out.slot - visited.slot):
            place = _shifted(which, newest, -back)
            step = profiles.swing[place] - profiles.swing[_shifted(which, place, -1)]
            out.plain &= abs(step) <= sharp and not _notable_spread(profiles, which, place)
        if out.plain:
            return
    in_use = out.laps > 0 and sharp < math.inf
    highest = lowest = previous = edge = 0.0  # Relative to this slot's swing.
    for offset in range(-reach, reach + 1):
        place = _shifted(which, here, offset)
        if profiles.laps[place] > 1:
            swing = (profiles.swing[place] - out.swing) * in_use
            spread = _notable_spread(profiles, which, place)
            if spread:
                out.above = max(out.above, swing + spread)
                out.below = max(out.below, spread - swing)
            edge = max(edge, abs(swing - previous) * (offset > -reach))
            highest, lowest, previous = max(highest, swing), min(lowest, swing), swing
    out.plain = edge <= sharp and not (out.above or out.below)
    if edge > sharp and edge > (highest - lowest) / 3:  # A steep but smooth slope is no edge.
        out.above, out.below = max(out.above, highest), max(out.below, -lowest)


@kernel
def _notable_spread(profiles: Profiles, which: int, place: int) -> float:
    spread = float(profiles.spread[place])
    return spread if spread > NOTABLE * profiles.cycles[which].usual_peak else 0.0


@kernel
def observe(
    profiles: Profiles,
    which: int,
    reading: Outlook,
    error: float,
    peak: float,
    interval: float,
    unit: float,
) -> None:
    """Count an event in its visit, and learn from the last visit if this event ends it."""
    cycle = profiles.cycles[which]
    if reading.slot != cycle.reading.slot:
        if cycle.events:
            _learn_visit(profiles, which, interval, unit)
        _copy(reading, cycle.reading)
        cycle.events = cycle.error = cycle.peak = 0.0
    cycle.events += 1
    cycle.error += error
    cycle.peak = max(cycle.peak, peak)


@kernel
def _learn_visit(profiles: Profiles, which: int, interval: float, unit: float) -> None:
    cycle = profiles.cycles[which]
    here, error = _place(which, cycle.reading.slot), cycle.error / cycle.events
    laps, swing, peak = profiles.laps[here], float(profiles.swing[here]), min(cycle.peak, LARGEST)
    spread, last = float(profiles.spread[here]), float(profiles.last_peak[here])
    recurring = min(peak, last) > NOTABLE * cycle.usual_peak
    if which == DAILY and laps and interval < HOUR:
        last = max(last, _like_peak_nearby(profiles, here, peak))
    if not cycle.visits:
        cycle.first_slot = cycle.reading.slot
    if laps == 0:
        # One visit cannot tell a pattern from an incident, so the second may go either way.
        swing, spread = error, peak
    elif laps == 1:
        if abs(error) <= 2 * REACH * unit:
            swing += error / 2
        elif abs(swing + error - cycle.mean) < abs(swing - cycle.mean):
            swing += error  # The two disagree, and the one further from the mean was the incident.
            peak = 0.0
        spread = min(peak, last)
    else:
        swing += error / 2 if recurring else clip(error, REACH * unit) / min(laps + 1, LAPS)
        spread = max(min(peak, last), min(max(peak, last), spread))  # The median of the three.
    cycle.visits = min(cycle.visits + 1, SLOTS[which])
    cycle.usual_peak += (min(peak, 2 * cycle.usual_peak + unit) - cycle.usual_peak) / cycle.visits
    swing = clip(swing, LARGEST)
    # Where events are rarer than slots, a visit fills all the slots that are nearest to it.
    width = min(max(1, round(interval * SLOTS[which] / PERIODS[which])), SLOTS[which])
    for offset in range(-(width // 2), width - width // 2):
        place = _shifted(which, here, offset)
        if not profiles.laps[place]:
            cycle.filled += 1
        profiles.laps[place], profiles.swing[place] = min(laps + 1, LAPS), swing
        profiles.spread[place], profiles.last_peak[place] = spread, peak
    # A glitch must not stay in the mean, so each visit moves it only so far.
    reach = REACH * (unit + cycle.usual_peak) * SLOTS[which]
    cycle.mean += clip(swing - cycle.mean, reach) * width / cycle.filled / min(laps + 1, 4)


@kernel
def _like_peak_nearby(profiles: Profiles, here: int, peak: float) -> float:
    """Yesterday's peak of about this size within an hour of this slot, or else 0.

    Schedulers add a random delay, so a short job may never fall in the same slot twice.
    """
    cycle, reach = profiles.cycles[DAILY], SLOTS[DAILY] // 24
    # Today's peaks have replaced yesterday's in the earlier slots, so the largest is kept aside.
    last, slot = profiles.last_peak[here], cycle.reading.slot
    if last > cycle.passed_peak or slot - cycle.passed_slot > reach:
        cycle.passed_peak, cycle.passed_slot = last, slot
    found = 0.0
    if peak > NOTABLE * cycle.usual_peak:
        for ahead in range(reach + 1):
            other = profiles.last_peak[_shifted(DAILY, here, ahead)] if ahead else cycle.passed_peak
            if 1 / ALIKE < other / peak < ALIKE:
                found = max(found, other)
    return found


@kernel
def remove_ramp(profiles: Profiles, which: int, rise: float) -> None:
    """Take out of the first lap what a trend put there, so that the profile's two ends meet."""
    cycle = profiles.cycles[which]
    first = _place(which, cycle.first_slot)
    for offset in range(SLOTS[which]):
        place = _shifted(which, first, offset)
        profiles.swing[place] = clip(profiles.swing[place] - rise * offset / SLOTS[which], LARGEST)
    cycle.mean -= rise / 2


@kernel
def _place(which: int, slot: int) -> int:
    """Where a slot is in the arrays."""
    return FIRST[which] + (day_of_month(slot) if which == MONTHLY else slot % SLOTS[which])


@kernel
def _shifted(which: int, place: int, offset: int) -> int:
    place += offset
    if place < FIRST[which]:
        return place + SLOTS[which]
    return place - SLOTS[which] if place >= FIRST[which] + SLOTS[which] else place


@kernel
def day_of_month(day: int) -> int:
    """Counted from 0, but the last three days of every month are 28, 29 and 30."""
    for ahead in range(1, 4):
        if _date(day + ahead) == 0:
            return 31 - ahead
    return _date(day)


@kernel
def _date(day: int) -> int:
    """The day of the month, from 0. Years start in March here, which puts the leap day last."""
    of_era = (day + 719_468) % 146_097  # The calendar repeats every 400 years.
    years = (of_era - of_era // 1460 + of_era // 36_524 - of_era // 146_096) // 365
    of_year = of_era - (365 * years + years // 4 - years // 100)
    return of_year - (153 * ((5 * of_year + 2) // 153) + 2) // 5


@kernel
def _copy(reading: Outlook, into: Outlook) -> None:
    into.slot, into.laps, into.swing = reading.slot, reading.laps, reading.swing
    into.plain = reading.plain
    into.slope, into.above, into.below = reading.slope, reading.above, reading.below
