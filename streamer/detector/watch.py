"""The latest points of the few series that are exported as gauges."""

import numpy as np

from streamer.config.detector import DetectorSettings
from streamer.detector.outcome import Reading
from streamer.detector.series.patterns import shared_patterns
from streamer.detector.table.table import NO_SLOTS, Table
from streamer.events import Floats, Indices, Records


class Watch:
    """Watches the first series that match. No alert depends on them, so they are not stored."""

    def __init__(self, settings: DetectorSettings, table: Table) -> None:
        self._patterns = shared_patterns((settings.watch,)) if settings.watch else None
        self._room, self._table = settings.max_watched, table
        self._picked = self._owners = NO_SLOTS
        self.slots: dict[int, Reading | None] = {}
        self.offer(table.live())

    def offer(self, slots: Indices) -> None:
        if self._patterns is None:
            return
        for slot in slots.tolist():
            if len(self.slots) >= self._room:
                return
            if self._patterns.first(self._table.keys[slot]) is not None:
                self.slots.setdefault(slot, None)

    def drop(self, slots: Indices) -> None:
        for slot in self.slots.keys() & slots.tolist() if self.slots else ():
            del self.slots[slot]

    def pick(self, slots: Records) -> Indices:
        """The place of each watched series' last point, given the slot of every point."""
        watched = np.fromiter(self.slots, np.int64)
        latest_first = np.flatnonzero(np.isin(slots, watched, kind="table"))[::-1]
        self._owners, first = np.unique(slots[latest_first], return_index=True)
        self._picked = latest_first[first]
        return self._picked

    def read(self, values: Floats, scores: Records) -> None:
        """Keep the picked points, now that they are scored."""
        columns = [scores[name][self._picked].tolist() for name in Reading._fields[1:]]
        readings = map(Reading, values[self._picked].tolist(), *columns)
        self.slots.update(zip(self._owners.tolist(), readings, strict=True))

    def resume(self, readings: dict[str, Reading]) -> None:
        """Go on from the readings that were made before the table was copied."""
        slots = self._table.slots
        self.slots = {slots[key]: reading for key, reading in readings.items() if key in slots}
        self.offer(self._table.live())

    def readings(self) -> dict[str, Reading]:
        return {self._table.keys[slot]: reading for slot, reading in self.slots.items() if reading}
