"""The order in which a home scores the events that have been released."""

import math

import numpy as np

from streamer.compile.jit import entry
from streamer.events import Floats, Indices, Mask
from streamer.structured import Record, Rows

SEVERAL = -1


class HeldSeries(Record):
    source: int  # the one that all its held events came from, or SEVERAL
    latest: float  # the time of its latest released event


def leaving(series: Indices, sources: Indices, times: Floats, released: Mask) -> Indices:
    """The places of the held events that are scored now, in the order to score them.

    They are the released events, and any earlier ones of the same series. They go by their times,
    except that a series which came from only one source keeps the order that it had there.
    `series` numbers the series from 0.
    """
    chosen, ranks = np.empty(len(times), np.int64), np.empty(len(times))
    held = np.empty(series.max(initial=0) + 1, HeldSeries.dtype)
    count = _choose(series, sources, times, released, held, chosen, ranks)
    return chosen[ranks[:count].argsort(kind="stable")]


def compile_order() -> None:
    """Compile now, so that the first events need not wait for it."""
    leaving(np.zeros(1, np.int64), np.zeros(1, np.int64), np.zeros(1), np.ones(1, np.bool_))


@entry
def _choose(
    series: Indices,
    sources: Indices,
    times: Floats,
    released: Mask,
    held: Rows[HeldSeries],
    chosen: Indices,
    ranks: Floats,
) -> int:
    """Fill in the place of each event that leaves, and the time to sort it by. Returns how many."""
    for event in range(len(series)):
        own = held[series[event]]
        own.source, own.latest = sources[event], -math.inf
    for event in range(len(series)):
        own = held[series[event]]
        if own.source != sources[event]:
            own.source = SEVERAL
    for event in range(len(series)):
        own = held[series[event]]
        if released[event] and own.source == SEVERAL:
            own.latest = max(own.latest, times[event])
    count = 0
    for event in range(len(series)):
        own, rank = held[series[event]], times[event]
        if own.source != SEVERAL:
            if not released[event]:
                continue
            rank = own.latest = max(own.latest, rank)
        elif not (released[event] or rank < own.latest):
            continue
        chosen[count], ranks[count] = event, rank
        count += 1
    return count
