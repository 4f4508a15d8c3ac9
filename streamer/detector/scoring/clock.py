"""Local time, and the features that derive from it."""

from datetime import datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np

from streamer.events import Floats

PERIODS = {"hour": 24.0, "weekday": 7.0}
QUARTER_HOUR = 900  # Time zones change their offsets only at multiples of this.


def local_clock(times: Floats, zone: str) -> Floats:
    """Seconds since the epoch, as a wall clock in the zone shows them."""
    if zone == "UTC":
        return times
    quarters, which = np.unique(times // QUARTER_HOUR, return_inverse=True)
    offsets = np.array([_offset(quarter, zone) for quarter in quarters.tolist()])
    return np.asarray(times + offsets[which])


def derive(name: str, clocks: Floats) -> Floats:
    # The epoch fell on a Thursday, and Monday is 0.
    return clocks / 3600 % 24 if name == "hour" else (clocks // 86400 + 3) % 7


@lru_cache(maxsize=4096)
def _offset(quarter: float, zone: str) -> float:
    offset = datetime.fromtimestamp(quarter * QUARTER_HOUR, ZoneInfo(zone)).utcoffset()
    return offset.total_seconds() if offset else 0.0
