"""Finds the events and the points of a round that the table's mutes cover."""

import math

import numpy as np

from streamer.detector.scoring.pool import NONE_MUTED
from streamer.detector.table.table import Table
from streamer.events import Batch, Indices, Mask, Records


def muted_events(table: Table, batch: Batch, slots: Indices) -> Mask | None:
    """Which of the batch's first events, whose slots these are, are muted. None if none is."""
    if not (table.mutes.all and ((times := batch.times[: len(slots)]) < table.mutes.end).any()):
        return None
    written = np.array([-math.inf]) if batch.written is None else batch.written[: len(slots)]
    muted = table.mutes.covering(table.series, table.keys, slots, (times, times), written)
    return muted if muted.any() else None


def muted_points(table: Table, points: Records, batch: Batch, now: float = -math.inf) -> Mask:
    """Which points are muted. The mask may be empty if none is.

    A rate or a bucket covers a span of time, and is muted if any of that span is. A point counts
    as written when its event was, or at the time `now` if the batch does not say.
    """
    if not (table.mutes.all and (points["since"] < table.mutes.end).any()):
        return NONE_MUTED
    written = np.array([now]) if batch.written is None else batch.written[points["event"]]
    times, widths = points["time"], table.policies["bucket"][points["group"]]
    span = points["since"], np.maximum(times, np.nextafter(times + widths, -math.inf))
    return table.mutes.covering(table.series, table.keys, points["slot"], span, written)
