"""Which series give way when the table is full."""

import math

import numpy as np

from streamer.detector.table.table import Table
from streamer.events import Indices, Records

SHARE = 16  # A sweep frees this fraction of the table, so that many new keys share its cost.
IDLE = 5  # A series is idle once it has missed this many of its longest gaps.
GOLDEN = (5**0.5 - 1) / 2


def sweep(table: Table, time: float, asking: int, for_memory: bool) -> Indices:
    """The slots to free for an event of the slot `asking`. A series that keeps its beat stays."""
    fleet = table.fleet[0]
    order = _dispensable(table.used, int(fleet["live"]), int(fleet["arrivals"]), time)
    order = order[order != asking]
    if for_memory:
        count = _enough(table, order, fleet["memory_limit"] // SHARE)
    else:
        count = _quota(fleet["live"])
    if count > len(order):
        # Another sweep would find as little, so events are turned away for a while without one.
        fleet["next_sweep"] = fleet["arrivals"] + _quota(fleet["live"])
    return np.asarray(order[:count])


def surplus(table: Table) -> Indices:
    """The slots to free when the memory limit has been lowered to less than the series take."""
    fleet = table.fleet[0]
    if (excess := fleet["memory"] - fleet["memory_limit"]) <= 0:
        return np.zeros(0, np.int64)
    order = _dispensable(table.used, int(fleet["live"]), int(fleet["arrivals"]), -math.inf)
    # If active series must go too, the youngest have the least to lose.
    youngest = table.live()[::-1]
    order = np.concatenate([order, youngest[~np.isin(youngest, order)]])
    return order[: _enough(table, order, excess)]


def _quota(live: int) -> int:
    return max(1, live // SHARE)


def _enough(table: Table, order: Indices, wanted: int) -> int:
    """How many of these slots free that many bytes. It is one more than all, if they do not."""
    return int(np.searchsorted(table.bytes_of(order).cumsum(), wanted)) + 1


def _dispensable(series: Records, live: int, arrivals: int, time: float) -> Indices:
    """The one-off keys beyond half of the table, then idle series, then the other one-off keys."""
    once = np.flatnonzero(series["seen"] == 1)
    born = series["born"][once]
    # In a flood of one-off keys, evicting the oldest first would never let a steady key reach its
    # second event. So a few newcomers, spread evenly, get a far longer stay.
    stay = _quota(live) / np.maximum(born * GOLDEN % 1, 1 / 256)
    once = once[np.lexsort((born, born + stay))]
    spare = max(0, len(once) - live // 2)
    return np.concatenate([once[:spare], _idle(series, arrivals, time), once[spare:]])


def _idle(series: Records, arrivals: int, time: float) -> Indices:
    """The series that are silent or long overdue, starting with the one unheard for longest."""
    several = np.flatnonzero(series["seen"] > 1)
    seen, heard, born = (series[name][several] for name in ("seen", "heard", "born"))
    last, longest = (series["clock"][name][several] for name in ("last", "longest"))
    # The event's time may be wrong, so the count of arrivals must agree with it.
    stride = (heard - born) / (seen - 1)
    overdue = (time - last >= IDLE * longest) & (arrivals - heard > 2 * stride)
    idle = overdue | series["silence"]["reported"][several]
    return np.asarray(several[idle][np.argsort(heard[idle])])
