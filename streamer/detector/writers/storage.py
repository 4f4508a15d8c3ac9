"""Unpacks the rosters of a round's series for the intake, and puts them back afterwards.

Few series have a roster, and those differ in size, so the table holds each as bytes.
"""

from itertools import compress, count

import numpy as np

from streamer.detector.table.table import StoredRoster, Table
from streamer.detector.writers.roster import (
    MAX_WRITERS,
    OBJECT_BYTES,
    WRITER_BYTES,
    Roster,
    Sharing,
    Writer,
    WriterTurn,
)
from streamer.events import Authorship, Batch, Indices, Kind

NO_ROSTER: StoredRoster = (b"", {})


class OpenRosters:
    """`sharing` is for the intake. After `close`, `baselines` is for the quantiles."""

    def __init__(self, table: Table, batch: Batch, slots: Indices) -> None:
        assert batch.authors is not None
        self._table, self._histograms = table, batch.histograms or ()
        self.turns = turns = np.zeros(len(slots), WriterTurn.dtype)
        self.baselines: dict[int, bytes] = {}  # By event: the last histogram of its writer.
        for name in Authorship.dtype.names or ():
            turns[name] = batch.authors[name][: len(slots)]
        turns["blend"][table.policies["bucket"][table.series["group"][slots]] > 0] = 0
        if batch.histograms is not None and batch.kinds is not None:
            kinds = batch.kinds[: len(slots)]
            turns["quantile"] = kinds >= Kind.HISTOGRAM
            events = np.flatnonzero((kinds == Kind.HISTOGRAM) | (kinds == Kind.SUMMARY))
            sizes = [len(batch.histograms[event] or b"") for event in events.tolist()]
            turns["size"][events] = OBJECT_BYTES + np.array(sizes, np.int64)
        events = np.flatnonzero(turns["blend"])
        self._slots, owners, comers = np.unique(
            slots[events], return_inverse=True, return_counts=True
        )
        self._stored = [each or NO_ROSTER for each in table.rosters[self._slots].tolist()]
        packed = [stored[0] for stored in self._stored]
        lengths = np.fromiter(map(len, packed), np.int64, len(packed))
        counts = np.clip(lengths // WRITER_BYTES - 1, 0, MAX_WRITERS)
        rooms = 1 + np.minimum(counts + comers, MAX_WRITERS)
        self._starts = rooms.cumsum() - rooms
        pairs = zip(packed, (WRITER_BYTES * rooms).tolist(), strict=True)
        self._data = bytearray().join([each[:size].ljust(size, b"\0") for each, size in pairs])
        self._rosters = np.frombuffer(self._data, Roster.dtype)
        self._writers = np.frombuffer(self._data, Writer.dtype)
        self._rosters["count"][self._starts] = counts
        turns["roster"][events] = self._starts[owners]
        self.sharing = Sharing(turns, self._rosters, self._writers)

    def close(self) -> None:
        """Store the rosters as the intake has left them."""
        counts, data = self._rosters["count"][self._starts], bytes(self._data)
        starts, ends = WRITER_BYTES * self._starts, WRITER_BYTES * (self._starts + 1 + counts)
        packed = [
            data[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)
        ]
        stored = np.fromiter(zip(packed, self._last_histograms(), strict=True), object, len(packed))
        self._table.rosters[self._slots[counts > 0]] = stored[counts > 0]

    def _last_histograms(self) -> list[dict[int, bytes]]:
        """For each roster, those of the writers that still have room for one."""
        lasts = [stored[1] for stored in self._stored]
        events = np.flatnonzero(self.turns["kept"])
        owners = self._starts.searchsorted(self.turns["roster"][events]).tolist()
        changed = {owner: dict(lasts[owner]) for owner in {*owners, *compress(count(), lasts)}}
        serials = self.turns["serial"][events].tolist()
        for event, owner, serial in zip(events.tolist(), owners, serials, strict=True):
            self.baselines[event] = changed[owner].get(serial, b"")
            changed[owner][serial] = self._histograms[event] or b""
        counts, sizes, serials = (
            self._rosters["count"],
            self._writers["size"],
            self._writers["serial"],
        )
        for owner, last in changed.items():
            seats = slice(start := self._starts[owner] + 1, start + counts[start - 1])
            pairs = zip(serials[seats].tolist(), sizes[seats].tolist(), strict=True)
            lasts[owner] = {
                serial: last[serial] for serial, size in pairs if size and serial in last
            }
        return lasts


def start_shared(table: Table, slot: int) -> None:
    """Drop what a new series has learned from single writers, now that it has several."""
    series, clock = table.series[slot], table.series["clock"]
    table.groups[series["group"]].pool.clear(series["row"])
    series["shared"] = series["dirty"] = True
    last, clock[slot] = clock["last"][slot], 0
    clock["first"][slot] = clock["last"][slot] = last
