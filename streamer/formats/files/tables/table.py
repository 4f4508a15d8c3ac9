"""A table's rows to events."""

import logging
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamer.config.settings import ScoreSettings
from streamer.errors import StreamerError
from streamer.events import Batch, Features, Floats
from streamer.formats.decoder import Decoded
from streamer.formats.files.source import Source
from streamer.formats.files.tables.column import Column
from streamer.formats.files.tables.dates import Times
from streamer.formats.files.tables.keys import Keys
from streamer.formats.files.tables.layout import find_layout
from streamer.formats.files.tables.numbers import Numbers, is_missing, is_number
from streamer.formats.files.tables.rows import (
    Ambiguous,
    Cells,
    Rows,
    distinct,
    is_text,
    quoted,
    tidy,
)
from streamer.formats.records.columns import take
from streamer.formats.records.rejects import Fault, Losses, Sieve
from streamer.formats.records.times import plausible

LOOKAHEAD = 128 << 20  # bytes of rows held back, while a later one may settle their meaning
log = logging.getLogger(__name__)


def read_table(
    stretches: Iterable[Rows], source: Source, settings: ScoreSettings, truths: Sequence[str]
) -> Iterator[Decoded]:
    table, held = None, deque[tuple[Rows, int]]()
    count, size, warned = 0, 0, False
    for rows in stretches:
        if not len(rows):
            nothing = Batch([], np.zeros(0), np.zeros(0), origins=rows.lines)
            yield Decoded(nothing, rows.rejects, Counter())
            continue
        table = table or Table(rows, source, settings, truths)
        if held:
            with suppress(Ambiguous):
                table.events(rows, count)  # only for what it may settle
        held.append((rows, count))
        count += len(rows)
        size += sum(cells.nbytes for cells in rows.columns)
        try:
            while held:
                yield table.events(*held[0])
                held.popleft()
            size = 0
        except Ambiguous as doubt:
            if size > LOOKAHEAD:
                raise
            if source.slow and not warned:
                log.warning("%s: waiting for a row that settles this. %s", source.shown, doubt)
                warned = True
    while table and held:
        yield table.events(*held.popleft())


class Table:
    """Takes its layout from the first rows."""

    def __init__(
        self, first: Rows, source: Source, settings: ScoreSettings, truths: Sequence[str]
    ) -> None:
        self._layout = layout = find_layout(first, settings, truths)
        self._counting = settings.counting
        self._times = Times(settings)
        self._numbers = Numbers(settings.decimal, first.delimiter)
        self._keys = Keys(layout, source, settings.max_key_length, given=bool(settings.key))
        if not layout.obvious:
            log.info("%s: %s. --timestamp, --key and --value choose others.", source.shown, layout)

    def events(self, rows: Rows, before: int) -> Decoded:
        """`before` rows came earlier. A table without times has a row each second."""
        layout, losses = self._layout, Losses()
        sieve = Sieve(rows.lines, losses)
        seconds = before + np.arange(len(rows), dtype=np.float64)
        times = self._read_times(rows, sieve) if layout.times else seconds
        keys, identities = self._keys.read(rows, sieve)
        numbers = self._read_numbers(rows, [*layout.values, *layout.features.values()])
        values, supplied = np.hsplit(numbers, [len(layout.values)])
        for column, feature in zip(layout.features.values(), supplied.T, strict=True):
            sieve.require(np.isfinite(feature), partial(self._no_number, rows, column))
        if not layout.values:
            values = np.full((len(rows), 1), np.nan)
        usable = np.isfinite(values) | self._counting
        for row, place in np.argwhere(sieve.kept[:, None] & ~usable).tolist():
            losses.reject(rows.lines[row], self._no_number(rows, layout.values[place], row))
        kept, places = np.nonzero(sieve.kept[:, None] & usable)
        features = labels = None
        if layout.features:
            features = Features([tuple(layout.features)] * len(kept), supplied[kept])
        if layout.truth:
            texts, choices = distinct(rows.columns[layout.truth.place])
            labels = take([{"label": text} for text in texts], choices[kept])
        names, lines = keys[identities[kept], places].tolist(), rows.lines[kept]
        batch = Batch(names, times[kept], values[kept, places], features, labels, origins=lines)
        return Decoded(batch, sorted(rows.rejects + losses.rejects), losses.skipped)

    def _read_times(self, rows: Rows, sieve: Sieve) -> Floats:
        cells, *clock = (rows.columns[column.place] for column in self._layout.times)
        if clock:
            cells = pc.binary_join_element_wise(tidy(cells), *map(tidy, clock), " ")
        times = self._times.parse(cells, rows.lines)

        def fault(row: int) -> Fault:
            cell = _text(cells, row)
            if (
                cell
                and cell in rows.names
                and [_text(each, row) for each in rows.columns] != rows.names
            ):
                raise StreamerError(
                    f"Line {rows.lines[row]} starts a table with other columns. Save it apart."
                )
            cure = " (--time-format reads other spellings)" if any(map(str.isdigit, cell)) else ""
            return Fault("bad_timestamp", f"{quoted(cell)} is no time from 1900 to 2199{cure}")

        sieve.require(plausible(times), fault)
        return times

    def _read_numbers(self, rows: Rows, columns: list[Column]) -> Floats:
        """All the text in one go, since any column may show the decimal mark."""
        numbers, texts = np.empty((len(rows), len(columns))), {}
        for place, column in enumerate(columns):
            if is_text(cells := rows.columns[column.place]):
                texts[place] = cells
            else:
                numbers[:, place] = self._numbers.parse(cells, rows.lines)
        if texts:
            cells, lines = pa.concat_arrays(list(texts.values())), np.tile(rows.lines, len(texts))
            numbers[:, list(texts)] = self._numbers.parse(cells, lines).reshape(len(texts), -1).T
        return numbers

    def _no_number(self, rows: Rows, column: Column, row: int) -> Fault:
        cell, name = _text(rows.columns[column.place], row), quoted(column.name)
        reason = "bad_feature" if column in self._layout.features.values() else "not_a_number"
        if is_missing(cell):
            return Fault(reason, f"{name} is {quoted(cell) if cell else 'empty'}")
        mark = self._numbers.mark
        cure = f" with a decimal {mark} (see --decimal)" if mark and is_number(cell) else ""
        return Fault(reason, f"{name} is {quoted(cell)}, not a number{cure}")


def _text(cells: Cells, row: int) -> str:
    cell = cells[row].as_py()
    return "" if cell is None else str(cell).strip()
