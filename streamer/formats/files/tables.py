"""Turns the rows of a table into events."""

import logging
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamer.errors import StreamerError
from streamer.events import Batch, Features, Floats, Indices
from streamer.formats.decoder import Decoded
from streamer.formats.files.cells import Ambiguous, NumberReader, TableRows, distinct, quoted, tidy
from streamer.formats.files.dates import TimeReader
from streamer.formats.files.layout import Column, find_layout, may_name_series
from streamer.formats.files.source import Input
from streamer.formats.records.columns import take
from streamer.formats.records.rejects import Fault, Losses, Sieve
from streamer.formats.records.series import Memo, series_keys, too_long
from streamer.formats.records.times import plausible

LOOKAHEAD = 128 << 20  # bytes of rows that may wait for a later one to settle their meaning
log = logging.getLogger(__name__)


def to_events(body: Iterable[TableRows], source: Input, truths: Sequence[str]) -> Iterator[Decoded]:
    reader, held, count, size = None, deque[tuple[TableRows, int]](), 0, 0
    for rows in body:
        if not len(rows.lines):
            nothing = Batch([], np.zeros(0), np.zeros(0), origins=rows.lines)
            yield Decoded(nothing, rows.rejects, Counter())
            continue
        reader = reader or TableReader(rows, source, truths)
        if held:
            with suppress(Ambiguous):
                reader.events(rows, count)  # These rows may settle how to read the held ones.
        held.append((rows, count))
        count, size = count + len(rows.lines), size + sum(cells.nbytes for cells in rows.columns)
        try:
            while held:
                yield reader.events(*held[0])
                held.popleft()
            size = 0
        except Ambiguous as doubt:
            if size > LOOKAHEAD:
                raise
            if source.slow and len(held) == 1:
                log.warning("%s: waiting for a row that settles this. %s", source.shown, doubt)
    while reader and held:
        yield reader.events(*held.popleft())


class TableReader:
    def __init__(self, first: TableRows, source: Input, truths: Sequence[str]) -> None:
        self._layout = layout = find_layout(first, source.settings, truths)
        self._source, self._keys = source, Memo(self._build_keys)
        self._times = TimeReader(source, " ".join(column.name for column in layout.times))
        self._numbers = NumberReader(source.settings.decimal, first.delimiter)
        # In a file that is sorted by series, the column that names them looks constant at first.
        unused = [] if source.settings.key or layout.keys or layout.tags else layout.unused
        self._suspects = [column for column in unused if column.wordy and column.variety == 1]
        if choice := layout.describe():
            log.info("%s: %s. --timestamp, --key and --value choose others.", source.shown, choice)

    def events(self, rows: TableRows, before: int) -> Decoded:
        """`before` rows came earlier, which gives the times of a table that has none."""
        layout, sieve = self._layout, Sieve(rows.lines, losses := Losses())
        seconds = before + np.arange(len(rows.lines), dtype=np.float64)
        times = self._read_times(rows, sieve) if layout.times else seconds
        keys, series = self._read_keys(rows, sieve)
        numbers = self._read_numbers(rows, [*layout.values, *layout.features.values()])
        values, supplied = np.hsplit(numbers, [len(layout.values)])
        for column, feature in zip(layout.features.values(), supplied.T, strict=True):
            sieve.require(np.isfinite(feature), partial(self._no_number, rows, column))
        values = values if layout.values else np.full((len(seconds), 1), np.nan)
        usable = np.isfinite(values) | self._source.settings.counting
        for row, place in np.argwhere(sieve.kept[:, None] & ~usable).tolist():
            losses.reject(rows.lines[row], self._no_number(rows, layout.values[place], row))
        kept, places = np.nonzero(sieve.kept[:, None] & usable)
        features = labels = None
        if layout.features:
            features = Features([tuple(layout.features)] * len(kept), supplied[kept])
        for texts, choices in (distinct(rows.columns[column.place]) for column in layout.truth):
            labels = take([{"label": text} for text in texts], choices[kept])
        names, lines = keys[series[kept], places].tolist(), rows.lines[kept]
        batch = Batch(names, times[kept], values[kept, places], features, labels, origins=lines)
        return Decoded(batch, sorted(rows.rejects + losses.rejects), losses.skipped)

    def _read_times(self, rows: TableRows, sieve: Sieve) -> Floats:
        cells, *clock = (rows.columns[column.place] for column in self._layout.times)
        cells = pc.binary_join_element_wise(*map(tidy, [cells, *clock]), " ") if clock else cells

        def fault(row: int) -> Fault:
            cell, line = _text(cells, row), rows.lines[row]
            if cell and cell in rows.names and [_text(c, row) for c in rows.columns] != rows.names:
                raise StreamerError(f"Line {line} starts a table of other columns. Save it apart.")
            cure = " (--time-format reads other spellings)" if any(map(str.isdigit, cell)) else ""
            return Fault("bad_timestamp", f"{quoted(cell)} is not a time from 1900 to 2199{cure}")

        sieve.require(plausible(times := self._times.parse(cells, rows.lines)), fault)
        return times

    def _read_keys(self, rows: TableRows, sieve: Sieve) -> tuple[np.ndarray, Indices]:
        """A matrix of keys with a column for each value column, and each row's place in it."""
        for column in self._suspects:
            texts, places = distinct(rows.columns[column.place])
            for place in (n for n, text in enumerate(texts) if text not in ("", column.texts[0])):
                raise may_name_series(column, texts[place], rows.lines[np.argmax(places == place)])
        layout, limit = self._layout, self._source.settings.max_key_length
        parts = [distinct(rows.columns[column.place]) for column in layout.keys + layout.tags]
        if len(parts) == len(layout.keys) == 1 and len(layout.values) <= 1:
            keys, series = np.array(parts[0][0], object)[:, None], parts[0][1]
        else:
            series, firsts = np.zeros(len(rows.lines), np.int64), np.zeros(1, np.int64)
            for texts, places in parts:
                pairs = series * len(texts) + places
                _, firsts, series = np.unique(pairs, return_index=True, return_inverse=True)
            cells = zip(*(take(texts, places[firsts]) for texts, places in parts), strict=True)
            keys = np.array([self._keys[each] for each in (cells if parts else [()])], object)
        lengths = np.fromiter(map(len, keys.flat), np.int64).reshape(keys.shape).max(axis=1)[series]
        sieve.require(lengths > 0, lambda _: Fault("no_key", "the series has no name"))
        sieve.require(lengths <= limit, lambda _: too_long(limit))
        return keys, series

    def _build_keys(self, cells: tuple[str, ...]) -> list[str]:
        """Several columns of values name their own series. Otherwise the keys do, or the file."""
        layout, source, wide = self._layout, self._source, len(self._layout.values) > 1
        naming = 0 if wide else len(layout.keys)
        tagged = zip((layout.keys + layout.tags)[naming:], cells[naming:], strict=True)
        tags = {column.name: cell for column, cell in tagged if cell}
        names = ["_".join(filter(None, cells[:naming])) if naming else source.name]
        if wide:
            names = [column.name or str(column.place + 1) for column in layout.values]
            tags = {"file": source.name} if source.among_others and not cells else tags
        return series_keys(names, tags)

    def _read_numbers(self, rows: TableRows, columns: list[Column]) -> Floats:
        """Columns of one type are read together, since any of them may show the decimal mark."""
        cells = [rows.columns[column.place] for column in columns]
        numbers = np.empty((len(cells), len(rows.lines)))
        for kind in {each.type for each in cells}:
            places = [place for place, each in enumerate(cells) if each.type == kind]
            joined = pa.concat_arrays([cells[place] for place in places])
            parsed = self._numbers.parse(joined, np.tile(rows.lines, len(places)))
            numbers[places] = parsed.reshape(len(places), -1)
        return numbers.T

    def _no_number(self, rows: TableRows, column: Column, row: int) -> Fault:
        found = self._numbers.describe(_text(rows.columns[column.place], row))
        reason = "bad_feature" if column in self._layout.features.values() else "not_a_number"
        return Fault(reason, f"{quoted(column.name)} is {found}")


def _text(cells: pa.Array, row: int) -> str:
    return "" if (cell := cells[row].as_py()) is None else str(cell).strip()
