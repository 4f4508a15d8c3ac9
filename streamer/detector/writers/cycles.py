"""Adds up the reports of a series' writers, once in each export cycle.

Each writer's rate is taken over its own span of time, so the sum does not depend on how their
exports are staggered. When a writer comes or goes, part of its count is lost or arrives out of
step. Such a cycle is not scored, just as the interval of a counter's reset is not.
"""

import math

import numpy as np

from streamer.compile.jit import kernel
from streamer.detector.writers.roster import Roster, Writer, WriterTurn, interval_of, is_delta
from streamer.events import Blend
from streamer.structured import Rows

OVERDUE = 1.5  # A cycle waits for a writer until this many intervals after its last report.
GONE = 3.0  # Until this many, a successor may yet come, so the cycles without it are disturbed.
JITTER = 0.25  # A report that is off by more than this share of the interval has missed its beat.
# A disturbed cycle adds 1 to the unrest, and a calm one takes 2 off. From this much until it is
# back at 0, disturbed cycles are the series' normal state, and they are scored.
RESTLESS = 12


@kernel
def note_report(
    roster: Roster, writer: Writer, turn: WriterTurn, counter: bool, time: float, value: float
) -> None:
    """Add an event to what its writer has counted in this cycle."""
    span = time - (turn.start if is_delta(turn) and turn.start else writer.last)
    if turn.known and span > 0:
        _keep_beat(roster, writer, span)
    if writer.gone:
        writer.gone, writer.arrived = False, True
        roster.arrivals += 1
    if counter:
        fell = value < writer.sample
        if fell or writer.unsure:
            roster.disturbed = True
        else:
            writer.amount, writer.span = writer.amount + value - writer.sample, writer.span + span
        writer.unsure = fell  # The fall may be a bad reading, which the next one would undo.
    elif span > 0:
        writer.amount += value if turn.blend == Blend.DELTA.value else value * span
        writer.span += span
    writer.start, writer.last, writer.sample, writer.reported = turn.start, time, value, True


@kernel
def _keep_beat(roster: Roster, writer: Writer, span: float) -> None:
    """One odd span is a stall or a last flush, and the second in a row is a new interval."""
    usual = interval_of(roster, writer) if roster.interval else span
    off_beat = abs(span - usual) > JITTER * usual
    if not off_beat:
        roster.interval, writer.interval = usual, usual + (span - usual) / 32
    elif writer.off_beat:
        writer.interval = span
    writer.off_beat = off_beat
    roster.disturbed |= off_beat


@kernel
def is_over(roster: Roster, writers: Rows[Writer], time: float) -> bool:
    for seat in range(roster.count):
        writer = writers[seat]
        done = writer.gone or (writer.reported and writer.last >= roster.settles)
        if not (done or time - writer.last > OVERDUE * interval_of(roster, writer)):
            return False
    return time > roster.opened


@kernel
def call_roll(roster: Roster, writers: Rows[Writer], time: float) -> int:
    """See who has come or is missing, at the end of a cycle. Returns how many have reported."""
    present = 0
    for seat in range(roster.count):
        writer = writers[seat]
        if writer.reported:
            present += 1
            roster.disturbed |= writer.arrived
        elif not writer.gone:
            roster.disturbed = True
            writer.gone = roster.arrivals > 0 or time - writer.last > GONE * interval_of(
                roster, writer
            )
            roster.arrivals = max(roster.arrivals - 1, 0)
    return present


@kernel
def blend_levels(roster: Roster, writers: Rows[Writer], mean: bool) -> tuple[float, float]:
    """The sum or the mean of the values in this cycle, and the time of the earliest."""
    level, since, count = 0.0, math.inf, 0
    for seat in range(roster.count):
        writer = writers[seat]
        if writer.reported:
            count, since = count + 1, min(since, writer.last)
            level += (writer.sample - level) / count if mean else writer.sample
    return level, since


@kernel
def blend_counts(
    roster: Roster, writers: Rows[Writer], time: float, per_interval: bool
) -> tuple[float, float]:
    """What was counted in this cycle, per second or per interval, and since when.

    It is NaN if no writer's increase is known.
    """
    total, since, whole = 0.0, math.inf, per_interval
    for seat in range(roster.count):
        writer = writers[seat]
        if writer.span > 0:
            # One that was there for only a part of the cycle counts for that part.
            usual = interval_of(roster, writer)
            span = max(
                writer.span, time - roster.opened if writer.arrived else (1 - JITTER) * usual
            )
            total += writer.amount * (usual if per_interval else 1.0) / span
            since, whole = min(since, writer.last - writer.span), whole and writer.amount % 1 == 0
    if since == math.inf:
        return math.nan, time
    return np.rint(total) if whole else total, since


@kernel
def is_scored(roster: Roster) -> bool:
    """Count this cycle toward the unrest, and say whether it gives a point."""
    roster.unrest = (
        min(roster.unrest + 1, RESTLESS) if roster.disturbed else max(roster.unrest - 2, 0)
    )
    roster.restless = roster.unrest >= (1 if roster.restless else RESTLESS)
    return roster.restless or not roster.disturbed


@kernel
def open_cycle(roster: Roster, writers: Rows[Writer], time: float) -> None:
    # Processes that started together export together. If a disturbed cycle has ended in the middle
    # of such a bunch, the next runs on to the end of the next bunch, and later ones keep to that.
    bunch = roster.interval / 16
    roster.settles = time + bunch if roster.disturbed else -math.inf
    if not roster.disturbed:
        roster.arrivals = 0
    roster.opened, roster.disturbed = time, False
    for seat in range(roster.count):
        writer = writers[seat]
        writer.reported = writer.arrived = False
        writer.amount = writer.span = 0.0


@kernel
def start_over(roster: Roster, writers: Rows[Writer], time: float) -> None:
    """The series' clock has been set anew, so nothing is known of who still writes."""
    open_cycle(roster, writers, time)
    roster.horizon = time
    for seat in range(roster.count):
        writer = writers[seat]
        writer.gone = writer.unsure = True
        writer.last = min(writer.last, time - interval_of(roster, writer))
