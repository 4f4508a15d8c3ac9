"""The writers of a series: recognising them, giving each a seat, and forgetting the dead ones."""

import math
from enum import IntEnum
from typing import Annotated, NamedTuple

from streamer.compile.jit import kernel
from streamer.detector.series.record import Fleet, Series
from streamer.events import Authorship, Blend, Records
from streamer.structured import Record, Rows

MAX_WRITERS = 256
DEFAULT_INTERVAL = 60.0  # OpenTelemetry's, which is assumed until a writer has reported twice.
# A writer that has gone is remembered for this many intervals, in case it was only held up. While
# no interval is known, it is remembered for this many seconds.
REMEMBERED, UNKNOWN_MEMORY = 10, 7200.0
TOGETHER = 2.0  # No process exports twice within this many seconds of starting.


class Writer(Record):
    identity: Annotated[int, "u8"]
    start: float
    last: float  # The time of its last report,
    sample: float  # and the value.
    interval: float  # Its usual seconds between reports, or 0 if it has yet to show them.
    amount: float  # What it has counted in this cycle, or its level times seconds,
    span: float  # and in how many seconds.
    serial: int  # No other writer of the series has had this number.
    size: Annotated[int, "i4"]  # The bytes that are set aside for its last histogram.
    gone: bool  # No cycle waits for it.
    reported: bool  # It has reported in this cycle.
    arrived: bool  # It came, or came back, in this cycle.
    off_beat: bool  # Its last report was early or late.
    unsure: bool  # No increase can be taken from `sample`.


class Roster(Record):
    """It has the size of a `Writer`, so that one buffer can hold it and then its writers."""

    count: int
    interval: float  # The interval that a writer has last kept, or 0.
    # No writer that has been forgotten reported after this time. So one that started later is
    # truly new, and all of its count is news.
    horizon: float
    opened: float  # When this cycle began.
    settles: float  # Each writer must report after this time for the cycle to be over.
    arrivals: int  # The new writers that have yet to take the place of a missing one.
    unrest: int
    restless: bool  # Writers come and go all the time.
    disturbed: bool  # A writer has come, gone, been reset or missed its beat in this cycle.
    padding: Annotated[Rows[int], 2]


WRITER_BYTES = Writer.dtype.itemsize
OBJECT_BYTES = 128  # What Python adds to a stored roster, and to each stored histogram.


class CountedFrom(IntEnum):
    """What a cumulative event's increase is taken from."""

    PREVIOUS = 0  # Its writer's event before.
    UNKNOWN = 1
    ZERO = 2  # Its writer has just started.


class WriterTurn(Authorship):
    """An event's writer, and what the intake makes of it."""

    roster: int  # The place of its series' roster, which the writers follow.
    quantile: bool  # Its point is to be taken from a histogram.
    size: int  # The bytes that its histogram would take, if that is cumulative.
    # The intake sets the rest.
    seat: int
    serial: int
    baseline: Annotated[int, "i1"]  # A `CountedFrom`.
    known: bool  # Its writer already has the seat.
    shared: bool  # Its series has several writers at once.
    kept: bool  # Its histogram is its writer's next baseline.
    waits: bool  # Its cycle goes on.


class Sharing(NamedTuple):
    """The rosters of a round's series, with room for a new writer at each event."""

    turns: Rows[WriterTurn]
    rosters: Rows[Roster]
    writers: Records  # The same memory, as `Writer` records.


@kernel
def interval_of(roster: Roster, writer: Writer) -> float:
    return writer.interval or roster.interval or DEFAULT_INTERVAL


@kernel
def is_delta(turn: WriterTurn) -> bool:
    return turn.blend == Blend.DELTA.value or turn.blend == Blend.DELTA_RATE.value


@kernel
def find_seat(
    series: Series,
    fleet: Fleet,
    roster: Roster,
    writers: Rows[Writer],
    turn: WriterTurn,
    time: float,
) -> int:
    """Fill in the turn, and change nothing else. Returns the further bytes that it needs.

    The turn's seat is MAX_WRITERS if none is left.
    """
    turn.seat, turn.shared = _recognise(roster, writers, turn, time), series.shared
    turn.known = turn.seat < roster.count
    sole = _sole(roster, writers) if not series.shared else -1
    if sole >= 0 and turn.known:
        turn.shared = turn.seat != sole and time > writers[turn.seat].last
    elif sole >= 0:
        turn.shared = not _succeeds(roster, writers[sole], turn, time)
    size = turn.size if turn.shared else 0
    spare = fleet.memory_limit - fleet.memory
    if not turn.known and (roster.count == MAX_WRITERS or spare < WRITER_BYTES + size):
        turn.seat = _longest_gone(roster, writers)
        if turn.seat == roster.count and sole >= 0 and not turn.shared:
            turn.seat = sole
    if turn.seat < roster.count:
        return max(size - writers[turn.seat].size, 0)
    return size + WRITER_BYTES + (0 if roster.count else WRITER_BYTES + OBJECT_BYTES)


@kernel
def _recognise(roster: Roster, writers: Rows[Writer], turn: WriterTurn, time: float) -> int:
    """The seat of the event's writer, or else the first free one.

    Among writers with one identity, it is the one with the event's start time, or else the one
    whose last report ended where the event starts.
    """
    found, nearest = roster.count, math.inf
    for seat in range(roster.count):
        writer = writers[seat]
        if writer.identity != turn.identity:
            continue
        if writer.start == turn.start or not (writer.start and turn.start):
            return seat
        # A delta's start may be a little off, and a writer that counted nothing sends no delta.
        pause = turn.start - writer.last
        follows = pause >= (turn.start - time) / 16 if is_delta(turn) else pause == 0
        repeats = is_delta(turn) and time <= writer.start  # It is an old one, sent again.
        if (follows or repeats) and abs(pause) < nearest:
            found, nearest = seat, abs(pause)
    return found


@kernel
def _sole(roster: Roster, writers: Rows[Writer]) -> int:
    """The seat of the one writer that has not gone, or -1 in an empty roster."""
    for seat in range(roster.count - 1, -1, -1):
        if not writers[seat].gone:
            return seat
    return -1


@kernel
def _succeeds(roster: Roster, writer: Writer, turn: WriterTurn, time: float) -> bool:
    """Whether a new writer seems to replace this one. If that is wrong, this one will be back."""
    if turn.start and turn.start >= writer.last:
        return True
    due = time - writer.last >= interval_of(roster, writer) / 2
    if turn.identity != writer.identity:
        return due and not turn.start
    # It may be the same process, if that works out its start time anew for each report.
    return due if roster.interval else time - writer.last >= TOGETHER


@kernel
def _longest_gone(roster: Roster, writers: Rows[Writer]) -> int:
    """Its seat, or else the first free one."""
    found, oldest = roster.count, math.inf
    for seat in range(roster.count):
        if writers[seat].gone and writers[seat].last < oldest:
            found, oldest = seat, writers[seat].last
    return found


@kernel
def take_seat(
    series: Series,
    fleet: Fleet,
    roster: Roster,
    writers: Rows[Writer],
    turn: WriterTurn,
    time: float,
) -> None:
    """Carry out what `find_seat` has found, and give the turn its baseline."""
    writer = writers[turn.seat]
    if not roster.count:
        roster.horizon = roster.opened = time
        _charge(series, fleet, WRITER_BYTES + OBJECT_BYTES)
    if not turn.known:
        sole = _sole(roster, writers) if not turn.shared else -1
        # A sole writer of which only the start time has changed may well be the same process.
        same = sole < 0 or writers[sole].identity == turn.identity
        same = same and not turn.shared and (sole < 0 or turn.start < writers[sole].last)
        if sole >= 0:
            writers[sole].gone = True
        if turn.seat == roster.count:
            roster.count, writer.size = roster.count + 1, 0
            _charge(series, fleet, WRITER_BYTES)
        else:
            roster.horizon = max(roster.horizon, writer.last)
        _enrol(roster, writer, turn, time, series.seen)
        if not same:
            turn.baseline = CountedFrom.UNKNOWN.value if writer.unsure else CountedFrom.ZERO.value
    elif turn.size and turn.shared and not writer.size:
        turn.baseline = CountedFrom.UNKNOWN.value
    if turn.shared and turn.size > writer.size:
        _charge(series, fleet, turn.size - writer.size)
        writer.size = turn.size
    series.shared, turn.serial = turn.shared, writer.serial


@kernel
def _enrol(roster: Roster, writer: Writer, turn: WriterTurn, time: float, serial: int) -> None:
    """A truly new writer is taken to have reported 0 at its start. It is `gone` for now."""
    writer.identity, writer.serial, writer.gone = turn.identity, serial, True
    writer.unsure = not (turn.start and turn.start >= roster.horizon)
    writer.last = time if writer.unsure else turn.start
    writer.sample = writer.interval = writer.amount = writer.span = 0.0
    writer.reported = writer.off_beat = False


@kernel
def forget_the_dead(
    series: Series, fleet: Fleet, roster: Roster, writers: Rows[Writer], time: float
) -> None:
    """Free their seats, and the histograms that a series with one writer has no use for."""
    for seat in range(roster.count - 1, -1, -1):
        writer = writers[seat]
        memory = REMEMBERED * interval_of(roster, writer) if roster.interval else UNKNOWN_MEMORY
        dead = writer.gone and time - writer.last > memory
        if dead or not series.shared:
            _charge(series, fleet, -writer.size)
            writer.size = 0
        if dead:
            roster.horizon, roster.count = max(roster.horizon, writer.last), roster.count - 1
            writers[seat] = writers[roster.count]
            _charge(series, fleet, -WRITER_BYTES)


@kernel
def _charge(series: Series, fleet: Fleet, size: int) -> None:
    series.size += size
    fleet.memory += size
