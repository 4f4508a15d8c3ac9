"""What the intake does with an event that has a writer: find its seat, and then take its turn."""

import math

from streamer.compile.jit import kernel
from streamer.detector.series.interval import advance, is_scheduled
from streamer.detector.series.points import Note, Point, emit
from streamer.detector.series.policy import Policy
from streamer.detector.series.record import Fleet, Series
from streamer.detector.writers.cycles import (
    blend_counts,
    blend_levels,
    call_roll,
    is_over,
    is_scored,
    note_report,
    open_cycle,
    start_over,
)
from streamer.detector.writers.roster import (
    MAX_WRITERS,
    UNKNOWN_MEMORY,
    CountedFrom,
    Roster,
    Sharing,
    Writer,
    WriterTurn,
    find_seat,
    forget_the_dead,
    is_delta,
    take_seat,
)
from streamer.events import Blend
from streamer.structured import Rows


@kernel
def find_writer(
    series: Series, fleet: Fleet, sharing: Sharing, index: int, time: float
) -> tuple[int, int]:
    """Returns a note, and the further bytes that the writer needs. The series is not changed."""
    turn = sharing.turns[index]
    roster, writers = sharing.rosters[turn.roster], sharing.writers[turn.roster + 1 :]
    extra = find_seat(series, fleet, roster, writers, turn, time)
    if turn.seat == MAX_WRITERS:
        return Note.WRITER_LIMIT.value, 0
    if turn.shared and not (series.shared or roster.interval):
        # Its writers were all there from the start, so it has learned parts in place of the whole.
        # One event of a counter or a histogram has taught it nothing wrong.
        learned = series.seen > 1 or not (series.counter or turn.quantile)
        if learned and time - series.clock.first < UNKNOWN_MEMORY:
            return Note.SEVERAL_WRITERS.value, 0
    return 0, extra


@kernel
def take_turn(
    series: Series,
    policy: Policy,
    fleet: Fleet,
    sharing: Sharing,
    index: int,
    starts: bool,
    time: float,
    value: float,
    points: Rows[Point],
    at: int,
) -> tuple[int, int]:
    """Returns the points' end, and a note. `starts` says that the series' clock was just set.

    The point of a sole writer's event is left to the caller, who takes it like any other event's.
    """
    turn = sharing.turns[index]
    roster, writers = sharing.rosters[turn.roster], sharing.writers[turn.roster + 1 :]
    writer, end = writers[turn.seat], at
    if starts:
        start_over(roster, writers, time)
    if turn.known and time <= writer.last and (turn.shared or writer.gone):
        return at, Note.LATE.value
    take_seat(series, fleet, roster, writers, turn, time)
    since = min(writer.last, roster.opened, time)
    note_report(roster, writer, turn, series.counter, time, value)
    turn.waits, note = turn.shared and not is_over(roster, writers, time), Note.MERGED.value
    if not turn.shared:
        note = _follow_on(series, roster, turn)
    elif not turn.waits:
        end, note = _end_cycle(series, policy, roster, writers, turn, time, points, at)
    if turn.shared and turn.quantile:
        # Observations are sound in any cycle, and the stage that takes quantiles pools them.
        end, note, turn.kept = emit(points, at, time, value), 0, turn.size > 0
        points[at].since = since
    if not turn.waits:
        open_cycle(roster, writers, time)
        forget_the_dead(series, fleet, roster, writers, time)
    return end, note


@kernel
def _follow_on(series: Series, roster: Roster, turn: WriterTurn) -> int:
    """See that a successor's count is not compared with that of the writer before it."""
    roster.disturbed = turn.baseline != CountedFrom.PREVIOUS.value
    if not is_scored(roster):
        turn.baseline = CountedFrom.UNKNOWN.value
    if not (roster.disturbed and series.counter):
        return 0
    counter, from_zero = series.cumulative, turn.baseline == CountedFrom.ZERO.value
    counter.sample, counter.run, counter.fallen = 0.0, int(from_zero), False
    return 0 if from_zero else Note.COUNTER_RESET.value


@kernel
def _end_cycle(
    series: Series,
    policy: Policy,
    roster: Roster,
    writers: Rows[Writer],
    turn: WriterTurn,
    time: float,
    points: Rows[Point],
    at: int,
) -> tuple[int, int]:
    """The series' clock counts cycles, so that its silence does not depend on their stagger."""
    clock, counter, present = series.clock, series.cumulative, call_roll(roster, writers, time)
    advance(clock, policy, time)
    if present > 1 and is_scheduled(clock, policy):
        clock.punctuality = 0  # A cycle that waits for a dead writer would pass for a missed run.
    # If this writer is the only one left, the series goes on from its sample.
    series.shared = present > 1 or roster.disturbed
    counter.sample, counter.run, counter.fallen = writers[turn.seat].sample, 1, False
    if series.counter:
        total, since = blend_counts(roster, writers, time, not policy.takes_fractions)
    elif is_delta(turn) or (turn.blend == Blend.SUM.value and roster.disturbed):
        # Levels are weighted by time here, or a writer and its successor would count as two.
        total, since = blend_counts(roster, writers, time, turn.blend == Blend.DELTA.value)
    else:
        total, since = blend_levels(roster, writers, turn.blend == Blend.MEAN.value)
    if not is_scored(roster) or math.isnan(total):
        return at, Note.WRITERS_CHANGED.value
    end = emit(points, at, time, total)
    points[at].since = min(since, time)
    return end, 0
