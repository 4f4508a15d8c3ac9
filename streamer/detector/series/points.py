"""What the intake makes of events: a note on each, and the points that the models score."""

from enum import IntEnum
from typing import Annotated

from streamer.compile.jit import kernel
from streamer.structured import Record, Rows

TICK = -1  # The `event` of a point that no event brought.


class Point(Record):
    """An event's value, a counter's rate or a bucket's count."""

    time: float
    since: float  # For a rate: the time of the sample before. Otherwise it equals `time`.
    value: float
    row: int
    slot: Annotated[int, "i4"]
    event: Annotated[int, "i4"]  # The place in its round of the event that yielded it.
    group: Annotated[int, "i2"]
    # The budget sets these once the point is scored.
    notable: bool  # It is flagged, or its incident has changed.
    page: bool  # Its incident is a page.
    promoted: bool  # Its incident has become a page at this point.


class Note(IntEnum):
    """What became of an event, as bits. In lower case, the names are the reasons that users see."""

    # It was rejected.
    NOT_A_NUMBER = 1 << 0
    BAD_TIMESTAMP = 1 << 1
    OUT_OF_DOMAIN = 1 << 2
    BAD_FEATURE = 1 << 3
    TOO_MANY_FEATURES = 1 << 4
    SERIES_LIMIT = 1 << 5
    MEMORY_LIMIT = 1 << 6
    WRITER_LIMIT = 1 << 7
    # It was sound, but gave no point.
    IGNORED = 1 << 8
    LATE = 1 << 9
    EARLY = 1 << 10
    COUNTER_START = 1 << 11
    COUNTER_RESET = 1 << 12
    UNSCORED = 1 << 13
    FEW_OBSERVATIONS = 1 << 14
    MERGED = 1 << 15  # It goes into the point that ends its cycle.
    WRITERS_CHANGED = 1 << 16
    # It changed the standing of its series.
    ADMITTED = 1 << 17
    GROWN = 1 << 18  # The series is to leave the nursery.
    RETURNED = 1 << 19  # The series was silent.
    # The round ended before it, because the table must first be changed in a way that a kernel
    # cannot do.
    NEEDS_SLOT = 1 << 20
    NEEDS_MEMORY = 1 << 21
    OTHER_KIND = 1 << 22  # The series must switch between counter and gauge.
    NO_SERIES = 1 << 23  # The series has turned out to be one that is not scored.
    SEVERAL_WRITERS = 1 << 24  # What the series has learned so far came from only some of them.
    OTHER_FEATURES = 1 << 25


REJECTS = Note.IGNORED - Note.NOT_A_NUMBER
SKIPS = Note.ADMITTED - Note.IGNORED
MOVES = Note.ADMITTED | Note.GROWN
BLOCKS = 2 * Note.OTHER_FEATURES - Note.NEEDS_SLOT


@kernel
def emit(points: Rows[Point], at: int, time: float, value: float) -> int:
    """Add a point at this place, and return the next place."""
    points[at].time, points[at].since, points[at].value = time, time, value
    return at + 1
