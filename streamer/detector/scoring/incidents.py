"""Which flagged events belong together, and when a shift has lasted long enough to be normal."""

import math

import numpy as np

from streamer.compile.jit import kernel
from streamer.events import Floats, Record, Resolution
from streamer.models.transforms import inverse

CALM = 16  # events without a flag that end an incident
RECENT = 32  # values that a new baseline starts from
OUTLIER = 1e-6  # below this p-value an event is kept out of the baseline...
ALLOWANCE = 64.0  # ...but only so many in a row,
REFILL = 0.01  # and only this share in the long run: what keeps coming back is normal

TRACK = np.dtype(
    [
        ("count", "i8"),
        ("incident", "i8"),
        ("incident_time", "f8"),
        ("incident_p", "f8"),
        ("old_level", "f8"),
        ("calm", "i8"),
        ("strain", "f8"),
        ("withheld", "f8"),
        ("recent", "f8", RECENT),
    ],
    align=True,
)


@kernel
def withhold(track: Record, p_value: float) -> bool:
    """Whether to keep this event out of the baseline."""
    outlier: bool = p_value < OUTLIER and track.withheld < ALLOWANCE
    track.withheld = track.withheld + 1 if outlier else max(0.0, track.withheld - REFILL)
    return outlier


@kernel
def has_shifted(track: Record, strange: bool) -> bool:
    """True once most events have been strange for longer than the recent values reach back."""
    track.strain = track.strain + 1 if strange else max(0.0, track.strain - 1)
    if track.strain < RECENT + 8:
        return False
    track.strain = track.withheld = 0.0
    return True


@kernel
def follow(track: Record, time: float, shifted: bool, power: float, out: Record) -> None:
    """Open, extend or resolve the series' incident."""
    if out.flagged and not track.incident:
        out.opens = True
        track.incident, track.incident_time = track.count, time
        track.incident_p, track.old_level = (
            1.0,
            inverse(_median(track.recent[: track.count]), power),
        )
    if not track.incident:
        return
    track.calm = 0 if out.flagged else track.calm + 1
    if out.flagged:
        track.incident_p = min(track.incident_p, out.p_value)
    out.incident, out.incident_time = track.incident, track.incident_time
    out.incident_p = track.incident_p
    if shifted or track.calm >= CALM:
        out.resolves = Resolution.REBASELINED.value if shifted else Resolution.RECOVERED.value
        track.incident = 0
    if shifted:
        out.old_level, out.new_level = track.old_level, inverse(_median(track.recent[:]), power)


@kernel
def _median(values: Floats) -> float:
    """The least value that half of them do not exceed. They are too few to be worth sorting."""
    median = math.inf
    for value in values:
        below = 0
        for other in values:
            below += other <= value
        if 2 * below >= len(values):
            median = min(median, value)
    return median
