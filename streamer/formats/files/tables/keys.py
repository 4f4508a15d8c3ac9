"""The key of each row's series."""

import sys

import numpy as np
from numpy.typing import NDArray

from streamer.events import Indices
from streamer.formats.files.source import Source
from streamer.formats.files.tables.identity import may_name_series
from streamer.formats.files.tables.layout import Layout
from streamer.formats.files.tables.rows import Rows, distinct
from streamer.formats.records.rejects import Fault, Sieve
from streamer.formats.records.series import Memo, series_keys, too_long


class Keys:
    def __init__(self, layout: Layout, source: Source, limit: int, *, given: bool) -> None:
        """`given` says that the user has chosen the columns."""
        self._layout, self._source, self._limit = layout, source, limit
        self._keys = Memo(self._build)
        # Text that has not changed so far may turn out to name the series.
        nameless = not (given or layout.keys or layout.tags)
        self._suspects = [
            column for column in layout.unused if nameless and column.wordy and column.variety == 1
        ]

    def read(self, rows: Rows, sieve: Sieve) -> tuple[NDArray[np.object_], Indices]:
        """Keys, with a line for each identity and one for each value; and each row's line."""
        self._check_suspects(rows)
        layout = self._layout
        parts = [distinct(rows.columns[column.place]) for column in layout.keys + layout.tags]
        if len(parts) == len(layout.keys) == 1 and len(layout.values) <= 1:
            texts, identities = parts[0]
            keys = np.array(texts, object)[:, None]
        else:
            identities, firsts = np.zeros(len(rows), np.int64), np.zeros(1, np.int64)
            for texts, places in parts:
                pairs = identities * len(texts) + places
                _, firsts, identities = np.unique(pairs, return_index=True, return_inverse=True)
            cells = [np.array(texts, object)[places[firsts]].tolist() for texts, places in parts]
            each = zip(*cells, strict=True) if cells else [()]
            keys = np.array(list(map(self._keys.__getitem__, each)), object)
        lengths = np.fromiter(map(len, keys.flat), np.int64).reshape(keys.shape).max(axis=1)
        sieve.require(lengths[identities] > 0, lambda _: Fault("no_key", "the series has no name"))
        sieve.require(lengths[identities] <= self._limit, lambda _: too_long(self._limit))
        return keys, identities

    def _build(self, cells: tuple[str, ...]) -> list[str]:
        """Columns of values name the series of a wide table. Else the keys do, or the file."""
        layout, source = self._layout, self._source
        wide = len(layout.values) > 1
        naming = 0 if wide else len(layout.keys)
        tagged = zip((layout.keys + layout.tags)[naming:], cells[naming:], strict=True)
        tags = {column.name: cell for column, cell in tagged if cell}
        if wide:
            names = [column.name or str(column.place + 1) for column in layout.values]
        else:
            names = ["_".join(filter(None, cells[:naming])) if naming else source.name]
        if wide and source.among_others and not cells:
            tags["file"] = source.name
        return series_keys(names, tags, sys.maxsize)

    def _check_suspects(self, rows: Rows) -> None:
        for column in self._suspects:
            texts, places = distinct(rows.columns[column.place])
            for place, text in enumerate(texts):
                if text and text != column.texts[0]:
                    raise may_name_series(column, text, rows.lines[np.argmax(places == place)])
