"""The records that the series kernels share."""

from enum import IntEnum

import numpy as np

from streamer.compile.jit import kernel
from streamer.config.detector import MAX_LATE_BUCKETS
from streamer.events import Floats, Indices, Record

OPEN_BUCKETS = MAX_LATE_BUCKETS + 2

# What is known of a series outside its model. The fields that every event touches come first.
SERIES = np.dtype(
    [
        ("seen", "i8"),  # events taken; 0 for a free slot, and for a key not yet admitted
        ("heard", "i8"),  # the partition's `arrivals` at its last event
        ("last", "f8"),  # its latest event time
        ("longest", "f8"),  # its longest recent gap,
        ("interval", "f8"),  # and the second longest, which one outage leaves alone
        ("trust", "i4"),  # events since its clock last jumped
        ("strays", "i4"),  # events in a row from far behind `last`
        ("row", "i4"),
        ("group", "i2"),
        ("refusal", "i2"),  # the Note for a key that cannot be admitted
        ("dirty", "?"),  # changed since the last snapshot
        ("counter", "?"),
        ("guessed", "?"),  # a counter by its name alone
        ("holding", "?"),  # `held` awaits a second event
        ("noticed", "?"),  # a tick has found it overdue
        ("quiet", "?"),  # overdue for long enough to be silent
        ("silent", "?"),  # and reported as such
        ("paged", "?"),  # its incident is a page
        ("count", "i8"),  # as in its last SCORE, like the next two
        ("incident", "i8"),
        ("incident_time", "f8"),
        ("load", "i8"),  # its share of the partition's `load`
        ("since", "f8", 2),  # the times of two earlier points, to measure its rate from
        ("points", "i8"),
        ("born", "i8"),  # the partition's `arrivals` at its first event
        ("digest", "u8"),  # of its key
        ("first", "f8"),  # its first event time
        ("noticed_at", "f8"),  # the time of that tick
        ("wait", "f8"),  # seconds from that tick to its silence
        ("patience", "f8"),  # the least such wait, raised by each silence that proved false
        ("silence_time", "f8"),  # `last` and `seen` when it fell silent
        ("silence_count", "i8"),
        ("silence_page", "i8"),  # the partition's `arrivals` if that was a page, else 0
        ("previous", "f8"),  # a counter's last sample, or the last bucket's count
        ("rises", "i8"),  # of a counter
        ("falls", "i8"),
        ("held", "f8"),  # an event time far ahead of the others
        ("partial", "i8"),  # its first bucket
        ("cursor", "i8"),  # its oldest open bucket
        ("counts", "u4", OPEN_BUCKETS),
    ],
    align=True,
)

# A group's settings, as kernels read them.
POLICY = np.dtype(
    [
        ("power", "f8"),
        ("bucket", "f8"),
        ("lateness", "f8"),
        ("silence", "f8"),
        ("min_silence", "f8"),
        ("retire_after", "f8"),
        ("width", "i8"),  # supplied features
        ("counter", "i8"),  # 1, 0, or -1 to go by the format and the name
        ("takes_negatives", "?"),
        ("takes_zero", "?"),
        ("takes_fractions", "?"),
    ],
    align=True,
)

# What the series of a partition share. There is one such record.
FLEET = np.dtype(
    [
        ("arrivals", "i8"),  # events taken, and those turned away for lack of room
        ("live", "i8"),
        ("room", "i8"),
        ("next_sweep", "i8"),  # `arrivals` before which no eviction is tried
        ("evicted", "i8"),
        ("load", "i8"),  # tests a day, in whole parts so that sums are exact
        ("budget", "f8"),  # false pages a day
    ]
)

# Points on their way to the models are the columns of one integer array, with these rows.
EVENT, SLOT, ROW, GROUP, MARK = range(5)
TICK = -1  # the EVENT of a point that no event brought


class Note(IntEnum):
    """What became of an event, as bits. The names are the reasons that users see."""

    NOT_A_NUMBER = 1
    BAD_TIMESTAMP = 2
    OUT_OF_DOMAIN = 4
    BAD_FEATURE = 8
    TOO_MANY_FEATURES = 16
    SERIES_LIMIT = 32
    IGNORED = 64
    LATE = 128
    EARLY = 256
    COUNTER_START = 512
    COUNTER_RESET = 1024
    ADMITTED = 2048
    RETURNED = 4096
    # A round ends before an event with one of these, which Python must first see to.
    NEEDS_ROOM = 8192
    NO_COUNTER = 16384


@kernel
def emit(measures: Floats, at: int, time: float, value: float) -> int:
    """Add a point and return the next place. `address` then says whose points they are."""
    measures[0, at], measures[1, at] = time, value
    return at + 1


@kernel
def address(points: Indices, start: int, stop: int, event: int, slot: int, series: Record) -> None:
    for at in range(start, stop):
        points[EVENT, at], points[SLOT, at] = event, slot
        points[ROW, at], points[GROUP, at] = series.row, series.group
