"""Builds the intake's hints: what it must know of each event, but cannot work out in a kernel."""

import numpy as np

from streamer.detector.series.intake import Hint
from streamer.detector.table.histograms import TALLY_BYTES
from streamer.detector.table.muted import muted_events
from streamer.detector.table.sizes import sizes
from streamer.detector.table.table import Found, Table
from streamer.events import Batch, Kind, Records

NO_HINTS = np.zeros(1, Hint.dtype)  # The intake applies a single hint to every event.


def hints_for(table: Table, batch: Batch, found: Found, fits: Records | None) -> Records:
    """A `Hint` for each event that was found. `fits` gives each hint's `features`."""
    muted = muted_events(table, batch, found.slots)
    if batch.kinds is None and fits is None and muted is None and not len(found.strangers):
        return NO_HINTS
    hints = np.zeros(len(found.slots), Hint.dtype)
    if batch.kinds is not None:
        hints["kind"] = batch.kinds[: len(hints)]
    if fits is not None:
        hints["features"] = fits
    if muted is not None:
        hints["muted"] = muted
    if strangers := _admissible(table, found, hints):
        keys, labels = (
            column and [column[event] for event in strangers]
            for column in (batch.keys, batch.labels)
        )
        hints["size"][strangers] = sizes(keys, labels)  # type: ignore[arg-type]
        if batch.kinds is not None:
            hints["size"][hints["kind"] >= Kind.HISTOGRAM] += TALLY_BYTES
    return hints


def _admissible(table: Table, found: Found, hints: Records) -> list[int]:
    """The events of new keys, without those that are turned away each time that they come."""
    if not len(found.strangers):
        return []
    series, slots = table.series, found.slots[found.strangers]
    given = hints["kind"][found.strangers]
    unscored = np.where(given, given, series["kind"][slots]) == Kind.UNSCORED
    unscored &= table.policies["counter"][series["group"][slots]] < 0
    return list(found.strangers[~unscored & (series["refusal"][slots] == 0)].tolist())
