"""Which series give way when the table is full."""

import numpy as np

from streamer.events import Indices, Records

SHARE = 16  # a sweep frees one part in this many, which spreads its cost over as many new keys
IDLE = 5  # of its own longest gaps
GOLDEN = (5**0.5 - 1) / 2


def quota(room: int) -> int:
    return max(1, room // SHARE)


def victims(series: Records, room: int, arrivals: int, time: float) -> Indices:
    """The slots to free for a key that comes at this time. A series that keeps its beat stays."""
    once = np.flatnonzero(series["seen"] == 1)
    born = series["born"][once]
    # Oldest first would never let a steady key reach its second event in a flood of one-off
    # keys, so a few newcomers, spread evenly, get a far longer stay.
    stay = quota(room) / np.maximum(born * GOLDEN % 1, 1 / 256)
    once = once[np.lexsort((born, born + stay))]
    spare = max(0, len(once) - room // 2)
    if spare >= quota(room):
        return once[: quota(room)]
    order = [once[:spare], _idle(series, arrivals, time), once[spare:]]
    return np.concatenate(order)[: quota(room)]


def _idle(series: Records, arrivals: int, time: float) -> Indices:
    """Longest unheard first. The count of arrivals must agree, as the time may be wrong."""
    seen, heard = series["seen"], series["heard"]
    stride = (heard - series["born"]) / np.maximum(seen - 1, 1)
    overdue = (time - series["last"] >= IDLE * series["longest"]) & (arrivals - heard > 2 * stride)
    idle = np.flatnonzero((seen > 1) & (overdue | series["silent"]))
    return np.asarray(idle[np.argsort(heard[idle])])
