"""The record of one series, and the one that all the series of a detector share."""

from typing import Annotated

from streamer.compile.jit import kernel
from streamer.detector.series.buckets import Buckets
from streamer.detector.series.counters import Cumulative
from streamer.detector.series.interval import Clock
from streamer.detector.series.points import Point
from streamer.detector.series.rate import Rate
from streamer.detector.series.silence import Silence
from streamer.structured import Record, Rows


class Series(Record):
    """The fields that every event touches come first, so that they share cache lines.

    Keep its size off a power of two, or those lines would all compete for one part of the cache.
    """

    seen: int  # The events taken. It is 0 in a free slot, and for a key that is not yet admitted.
    heard: int  # The fleet's `arrivals` at its last event.
    row: Annotated[int, "i4"]
    lacking: Annotated[int, "i4"]  # The events in a row that lacked one of its features.
    group: Annotated[int, "i2"]
    refusal: Annotated[int, "i2"]  # The `Note` for a key that cannot be admitted.
    dirty: bool  # It has changed since the last snapshot.
    newcomer: bool  # It is in a nursery, and has no model yet.
    moved: bool  # It has been given other features, and has taken no event since.
    counter: bool
    guessed: bool  # No type was given for it, so its behaviour may still change `counter`.
    kind: Annotated[int, "i1"]  # Its `Kind`, by the settings, the format or else its name.
    overdue: bool  # A tick has passed since its next event was due.
    paged: bool  # Its open incident is a page.
    taught: bool  # It came from history, and has had no event since.
    shared: bool  # Several processes write it at once.
    rate: Rate
    clock: Clock
    cumulative: Cumulative
    buckets: Buckets
    silence: Silence
    born: int  # The fleet's `arrivals` at its first event.
    size: int  # The bytes that it takes, apart from its row.
    digest: Annotated[int, "u8"]  # A hash of its key, or 0 until one is needed.


class Fleet(Record):
    """`arrivals` is the detector's own measure of time, which no wrong clock can disturb."""

    arrivals: int  # The events taken, and those turned away for lack of room.
    live: int  # The series held,
    room: int  # and how many there may be.
    memory: int  # The bytes that they take,
    memory_limit: int  # and how many they may take.
    next_sweep: int  # No eviction is tried until `arrivals` has reached this.
    evicted: int
    load: int  # The sum of each series' `rate.load`.
    budget: float  # The false pages that are allowed in a day.


# The bytes at the start of a record that every event touches.
HOT_BYTES = Series.dtype["clock"].fields["first"][1] + Series.dtype.fields["clock"][1]  # type: ignore[index]
AHEAD = 8  # A loop prefetches the record that it will need this many events later.


@kernel
def address(
    points: Rows[Point], start: int, stop: int, event: int, slot: int, series: Series
) -> None:
    """Say which event and series these points come from."""
    for at in range(start, stop):
        point = points[at]
        point.event, point.slot, point.row, point.group = event, slot, series.row, series.group
