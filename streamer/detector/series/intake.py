"""From events to the points that the models score: checks, admission, counters and buckets."""

import math
from typing import Annotated

from streamer.compile.jit import entry, kernel
from streamer.compile.prefetch import prefetch
from streamer.detector.series.buckets import HEADROOM, count_event, start_counting
from streamer.detector.series.counters import (
    acts_as_counter,
    acts_as_gauge,
    increase_of,
    is_settled,
    is_slip,
    note_sample,
)
from streamer.detector.series.interval import advance, reach, start_clock, was_ahead
from streamer.detector.series.points import Note, Point, emit
from streamer.detector.series.policy import Policy
from streamer.detector.series.record import AHEAD, HOT_BYTES, Fleet, Series, address
from streamer.detector.series.silence import end_wait
from streamer.detector.writers.roster import Sharing
from streamer.detector.writers.turns import find_writer, take_turn
from streamer.events import EARLIEST, LATEST, Floats, Kind
from streamer.models.transforms import LARGEST, forward, in_domain
from streamer.structured import Record, Rows

LACKING = 256  # After this many events in a row without one of its features, a series drops it.


class Hint(Record):
    """What else is known of an event. Most events have a hint of zeros."""

    size: Annotated[int, "i4"]  # If its key is new: the bytes that the key and labels would take.
    kind: Annotated[int, "i1"]  # A `Kind`.
    # It is -1 if the event lacks a feature that its series could do without, and 1 if it has all
    # of its series' features and more that the series could use.
    features: Annotated[int, "i1"]
    muted: bool  # If so, it is no evidence of its series' kind or features.


@entry
def take_events(
    table: Rows[Series],
    policies: Rows[Policy],
    fleets: Rows[Fleet],
    slots: Rows[int],
    times: Rows[float],
    values: Rows[float],
    features: Floats,
    hints: Rows[Hint],
    notes: Rows[int],
    points: Rows[Point],
    sharing: Sharing | None,
) -> tuple[int, int, int]:
    """Take events in order, until they end, the points fill up or an event is blocked.

    A blocked event has changed nothing. A single hint stands for every event. Returns the number
    of events taken, the number of points given, and the union of the notes.

    Without `sharing`, numba compiles a loop that has nothing of the writers in it.
    """
    fleet, at, noted = fleets[0], 0, 0
    for index in range(len(slots)):
        prefetch(table[slots[min(index + AHEAD, len(slots) - 1)]], HOT_BYTES)
        series, time, value = table[slots[index]], times[index], values[index]
        policy, hint = policies[series.group], hints[min(index, len(hints) - 1)]
        if at + (HEADROOM if policy.bucket else 1) > len(points):
            return index, at, noted
        kind = series.kind
        if series.guessed or not series.seen:
            kind = decide_kind(policy.counter, hint.kind, kind)
        counter = series.counter if series.seen else kind == Kind.COUNTER.value
        note = series.refusal or _fault(policy, counter, time, value)
        if not note and kind == Kind.UNSCORED.value:
            if series.seen:
                return index, at, noted | Note.NO_SERIES.value
            note = Note.UNSCORED.value
        if not note and hint.features and _needs_other_features(series, hint):
            return index, at, noted | Note.OTHER_FEATURES.value
        if not note and not _has_features(policy, features, index):
            note = Note.BAD_FEATURE.value
            if hint.features < 0 and not hint.muted:
                series.lacking, series.dirty = series.lacking + 1, True
        if not note and series.guessed and _is_other_kind(series, policy, hint, time, value):
            return index, at, noted | Note.OTHER_KIND.value
        extra = 0
        if sharing is not None and not note and sharing.turns[index].blend:
            note, extra = find_writer(series, fleet, sharing, index, time)
            if note == Note.SEVERAL_WRITERS.value:
                return index, at, noted | note
        if not note and (series.newcomer or extra or not series.seen):
            note = _find_room(series, policy, fleet, hint, extra)
            if note >= Note.NEEDS_SLOT.value:
                return index, at, noted | note
            if note == Note.ADMITTED.value:
                series.counter, series.kind, series.guessed = counter, kind, policy.counter < 0
        if not note or note >= Note.ADMITTED.value:
            if series.guessed and hint.kind:
                series.kind, series.guessed = kind, False
            start = at
            note |= _hear(series, fleet, time)
            if sharing is not None and sharing.turns[index].blend:
                at, skipped = _take_with_writer(
                    series, policy, fleet, hint, sharing, index, time, value, points, at
                )
            else:
                at, skipped = _take_alone(series, policy, hint, time, value, points, at)
            address(points, start, at, index, slots[index], series)
            note |= skipped
        if series.moved:
            series.moved, series.dirty = False, True
        notes[index] = note
        noted |= note
    return len(slots), at, noted


@kernel
def decide_kind(counter: int, given: int, named: int) -> int:
    """A policy's `counter` outranks the kind that the format gives, which outranks the name."""
    kind = given or named
    if counter < 0 or kind >= Kind.HISTOGRAM.value:
        return kind
    if counter > 0:
        return Kind.COUNTER.value
    return kind if kind == Kind.SPORADIC.value else Kind.GAUGE.value


@kernel
def _is_other_kind(series: Series, policy: Policy, hint: Hint, time: float, value: float) -> bool:
    """Whether this event shows that a series of a guessed kind has been read wrongly."""
    if hint.kind:
        return series.counter != (hint.kind == Kind.COUNTER.value)
    if time <= series.clock.last or hint.muted:
        return False
    named = series.kind == Kind.COUNTER.value
    if series.counter:
        return acts_as_gauge(series.cumulative, value, named)
    level = policy.of_levels or series.kind == Kind.GAUGE.value
    return (named or not level) and acts_as_counter(series.cumulative, value, named)


@kernel
def _is_cumulative(hint: Hint) -> bool:
    """Whether the event sums up all observations so far, so that its point is of those since."""
    return hint.kind == Kind.HISTOGRAM.value or hint.kind == Kind.SUMMARY.value


@kernel
def _fault(policy: Policy, counter: bool, time: float, value: float) -> int:
    if not EARLIEST <= time <= LATEST:
        return Note.BAD_TIMESTAMP.value
    if policy.bucket:
        return 0
    if not math.isfinite(value):
        return Note.NOT_A_NUMBER.value
    if not (in_domain(value, 1.0) if counter else _is_scorable(policy, value)):
        return Note.OUT_OF_DOMAIN.value
    return 0


@kernel
def _is_scorable(policy: Policy, value: float) -> bool:
    """The pool checks this too, but by then the event would have changed its series."""
    if not in_domain(value, policy.power):
        return False
    value = forward(value, policy.power)
    if value <= 0 and not (policy.takes_negatives if value < 0 else policy.takes_zero):
        return False
    return policy.takes_fractions or value % 1 == 0


@kernel
def _has_features(policy: Policy, features: Floats, index: int) -> bool:
    for column in range(policy.width):
        if not (column < features.shape[1] and abs(features[index, column]) <= LARGEST):
            return False
    return True


@kernel
def _needs_other_features(series: Series, hint: Hint) -> bool:
    """Whether the events that chose the series' features have turned out to be the odd ones."""
    if series.moved or not series.seen or (hint.muted and not series.newcomer):
        return False
    if hint.features < 0:
        return series.newcomer or series.lacking + 1 >= min(series.seen, LACKING)
    # Its second event took features away, and its third shows that the second was the odd one.
    return series.newcomer and series.seen == 2


@kernel
def _find_room(series: Series, policy: Policy, fleet: Fleet, hint: Hint, extra: int) -> int:
    """Admit a new series, or let a newcomer have a model, if the limits allow. Returns a note.

    They must also allow `extra` bytes, which the event's writer will take.
    """
    if series.moved:
        return 0
    needed = policy.growth * series.newcomer if series.seen else hint.size + policy.row_bytes
    full = not series.seen and fleet.live >= fleet.room
    if full or fleet.memory + needed + extra > fleet.memory_limit:
        if fleet.arrivals >= fleet.next_sweep:
            return Note.NEEDS_SLOT.value if full else Note.NEEDS_MEMORY.value
        fleet.arrivals += 1
        return Note.SERIES_LIMIT.value if full else Note.MEMORY_LIMIT.value
    fleet.memory += needed
    grows, series.newcomer = series.newcomer, not series.seen
    if series.seen:
        return Note.GROWN.value if grows else 0
    fleet.live += 1
    series.born, series.size = fleet.arrivals + 1, hint.size
    return Note.ADMITTED.value


@kernel
def _hear(series: Series, fleet: Fleet, time: float) -> int:
    fleet.arrivals += 1
    series.seen += 1
    series.heard, series.lacking, series.dirty = fleet.arrivals, 0, True
    if not series.overdue:
        return 0
    series.overdue = False
    return Note.RETURNED.value if end_wait(series.silence, time - series.clock.last) else 0


@kernel
def _take_with_writer(
    series: Series,
    policy: Policy,
    fleet: Fleet,
    hint: Hint,
    sharing: Sharing,
    index: int,
    time: float,
    value: float,
    points: Rows[Point],
    at: int,
) -> tuple[int, int]:
    """Yield the point of an event that has a writer. Returns the points' end, and a note."""
    shared = sharing.turns[index].shared
    starts = shared and _starts_anew(series, policy, time)
    at, note = take_turn(series, policy, fleet, sharing, index, starts, time, value, points, at)
    if shared or note == Note.LATE.value:
        return at, note
    at, skipped = _take_alone(series, policy, hint, time, value, points, at)
    return at, note or skipped


@kernel
def _starts_anew(series: Series, policy: Policy, time: float) -> bool:
    """Set the series' clock if it has none, or a wrong one, and say whether it was set."""
    clock = series.clock
    starts = series.seen == 1 or was_ahead(clock, policy, time)
    if starts:
        start_clock(clock, time)
    if series.taught:
        # Nothing is known of the time between the end of its history and this event.
        series.taught = False
        if policy.bucket or not 0 < time - clock.last <= reach(clock, policy):
            starts, clock.last, clock.trust = True, time, 0
    return starts


@kernel
def _take_alone(
    series: Series,
    policy: Policy,
    hint: Hint,
    time: float,
    value: float,
    points: Rows[Point],
    at: int,
) -> tuple[int, int]:
    """Yield the points of an event that speaks for its whole series."""
    last = series.clock.last
    end, note = _measure(series, policy, hint, time, value, points, at)
    spans = series.counter or (hint.kind >= Kind.HISTOGRAM.value and not policy.bucket)
    if spans and end > at:  # The point sums up the time since the last event.
        points[at].since = min(last, time)
    return end, note


@kernel
def _measure(
    series: Series,
    policy: Policy,
    hint: Hint,
    time: float,
    value: float,
    points: Rows[Point],
    at: int,
) -> tuple[int, int]:
    """Yield the event's points. Returns their end, and a note."""
    clock, counter, starts = series.clock, series.cumulative, _starts_anew(series, policy, time)
    if policy.bucket:
        if starts:
            start_counting(series.buckets, policy, time)
        return count_event(series.buckets, clock, policy, time, points, at)
    last = clock.last
    advance(clock, policy, time)
    if not series.counter:
        if _is_cumulative(hint) and time <= last and not starts:
            return at, Note.LATE.value
        if series.guessed and (starts or time > last) and not hint.muted:
            note_sample(counter, value)
            series.guessed = not is_settled(counter)
        return emit(points, at, time, value), 0
    if starts or not counter.run:
        counter.run, counter.fallen = 0, False
        note_sample(counter, value)
        return at, Note.COUNTER_START.value
    if time <= last:
        return at, Note.LATE.value
    if hint.muted:
        rate = max(value - counter.sample, 0.0) / (time - last)
        counter.sample, counter.run, counter.fallen = value, 1, False
        return emit(points, at, time, rate), 0
    # If only its rising made it a counter, it may be a growing gauge, whose fall must be scored.
    slip = series.guessed and series.kind != Kind.COUNTER.value and is_slip(counter, value)
    counter.slipped |= slip
    increase = increase_of(counter, last, time, value)
    note_sample(counter, value)
    if increase < 0 and not (slip and policy.takes_negatives):
        # What it counted just before the reset is lost, so any rate would read too low.
        return at, Note.COUNTER_RESET.value
    if policy.takes_fractions:
        return emit(points, at, time, increase / (time - last)), 0
    # The count models need whole numbers, so they get the increase in place of the rate. One that
    # was shared out across a bad reading may have a fraction, though the samples have none.
    return emit(points, at, time, increase if value % 1 else increase // 1), 0
