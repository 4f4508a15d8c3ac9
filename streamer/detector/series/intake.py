"""From events to the points that the models score: checks, admission, counters and buckets."""

import math

from streamer.compile.jit import entry, kernel
from streamer.detector.series.buckets import HEADROOM, count_event, start_counting
from streamer.detector.series.interval import advance, was_ahead
from streamer.detector.series.state import Note, address, emit
from streamer.events import Floats, Indices, Kind, Record, Records
from streamer.models.transforms import LARGEST, forward, in_domain

EARLIEST, LATEST = -6e10, 2.5e11  # within the years that RFC 3339 can write


@entry
def take_events(
    table: Records,
    policies: Records,
    fleets: Records,
    slots: Indices,
    times: Floats,
    values: Floats,
    kinds: Records,
    features: Floats,
    notes: Records,
    points: Indices,
    measures: Floats,
) -> tuple[int, int, int]:
    """Take events until they end, the points fill up or Python is needed.

    `kinds` may be empty. Returns the events taken, the points given and the union of the notes.
    """
    fleet, at, noted = fleets[0], 0, 0
    for index in range(len(slots)):
        if at + HEADROOM > measures.shape[1]:
            return index, at, noted
        series, time, value = table[slots[index]], times[index], values[index]
        policy = policies[series.group]
        kind = kinds[index] if len(kinds) else Kind.UNTYPED.value
        counter = series.counter if series.seen else _is_counter(series, policy, kind)
        note = series.refusal or _fault(policy, counter, time, value, features, index)
        if not note and not series.seen and fleet.live >= fleet.room:
            if fleet.arrivals >= fleet.next_sweep:
                return index, at, noted | Note.NEEDS_ROOM.value
            fleet.arrivals += 1
            note = Note.SERIES_LIMIT.value
        if not note:
            if counter and _is_no_counter(series):
                return index, at, noted | Note.NO_COUNTER.value
            note = _hear(series, fleet)
            if note == Note.ADMITTED.value:
                series.counter = counter
                series.guessed &= policy.counter < 0 and kind == Kind.UNTYPED.value
            start = at
            at, skipped = _measure(series, policy, time, value, measures, at)
            address(points, start, at, index, slots[index], series)
            note |= skipped
        notes[index] = note
        noted |= note
    return len(slots), at, noted


@kernel
def _is_counter(series: Record, policy: Record, kind: int) -> bool:
    if policy.counter >= 0:
        return bool(policy.counter)
    return bool(series.guessed if kind == Kind.UNTYPED.value else kind == Kind.COUNTER.value)


@kernel
def _is_no_counter(series: Record) -> bool:
    """A gauge such as `error_count` has a counter's name, but falls too often to be one."""
    return bool(series.guessed and series.falls >= 4 and 4 * series.falls > series.rises)


@kernel
def _fault(
    policy: Record, counter: bool, time: float, value: float, features: Floats, index: int
) -> int:
    if not EARLIEST <= time <= LATEST:
        return Note.BAD_TIMESTAMP.value
    if policy.bucket:
        return 0
    if not math.isfinite(value):
        return Note.NOT_A_NUMBER.value
    if not (in_domain(value, 1.0) if counter else _is_scorable(policy, value)):
        return Note.OUT_OF_DOMAIN.value
    for column in range(policy.width):
        if not (column < features.shape[1] and abs(features[index, column]) <= LARGEST):
            return Note.BAD_FEATURE.value
    return 0


@kernel
def _is_scorable(policy: Record, value: float) -> bool:
    """The pool checks this too, but by then the event would have touched its series."""
    if not in_domain(value, policy.power):
        return False
    value = forward(value, policy.power)
    if value <= 0 and not (policy.takes_negatives if value < 0 else policy.takes_zero):
        return False
    return bool(policy.takes_fractions or value % 1 == 0)


@kernel
def _hear(series: Record, fleet: Record) -> int:
    fleet.arrivals += 1
    series.seen += 1
    series.heard, series.dirty = fleet.arrivals, True
    series.noticed = series.quiet = False
    if series.seen == 1:
        fleet.live += 1
        series.born = fleet.arrivals
        return Note.ADMITTED.value
    return Note.RETURNED.value if series.silent else 0


@kernel
def _measure(
    series: Record, policy: Record, time: float, value: float, measures: Floats, at: int
) -> tuple[int, int]:
    """Yield the event's points. Returns their end, and a note."""
    if series.silent:
        series.silent = False
        if time - series.last < series.wait:
            # No beat was missed: events come in bunches, or late.
            series.patience = 4 * series.wait
    starts = series.seen == 1 or was_ahead(series, policy, time)
    if starts:
        series.first = series.last = time
        series.trust = series.strays = 0
    if policy.bucket:
        if starts:
            start_counting(series, policy, time)
        return count_event(series, policy, time, measures, at)
    elapsed = time - series.last
    advance(series, policy, time)
    if not series.counter:
        return emit(measures, at, time, value), 0
    if elapsed <= 0 and not starts:
        return at, Note.LATE.value
    increase, series.previous = value - series.previous, value
    if starts:
        return at, Note.COUNTER_START.value
    if increase < 0:
        # What it counted before the reset is lost, so any rate would read too low.
        series.falls += 1
        return at, Note.COUNTER_RESET.value
    series.rises += increase > 0
    # The count models need whole numbers, so they get the increase in place of the rate.
    return emit(measures, at, time, increase / elapsed if policy.takes_fractions else increase), 0
