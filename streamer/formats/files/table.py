"""A table's rows to events."""

import logging
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamer.config.settings import Settings
from streamer.events import Batch, Features, Floats, Indices
from streamer.formats.decoder import Decoded
from streamer.formats.files.dates import Times
from streamer.formats.files.layout import Layout, find_layout, may_name_series
from streamer.formats.files.numbers import Numbers, is_missing, is_number
from streamer.formats.files.rows import Ambiguous, Cells, Rows, distinct, is_text, quoted, tidy
from streamer.formats.files.source import Source
from streamer.formats.losses import Fault, Losses, Sieve
from streamer.formats.series import series_keys, too_long
from streamer.formats.times import plausible

LOOKAHEAD = 128 << 20  # bytes of rows held back, while a later one may settle their meaning
log = logging.getLogger(__name__)


def read_table(
    stretches: Iterable[Rows], source: Source, settings: Settings, truths: Sequence[str]
) -> Iterator[Decoded]:
    table, held, size = None, deque[tuple[Rows, int]](), 0
    count, warned = 0, False
    for rows in stretches:
        if not len(rows):
            yield Decoded(
                Batch([], np.zeros(0), np.zeros(0), origins=rows.lines),
                rows.rejects,
                Losses().skipped,
            )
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
    def __init__(
        self, first: Rows, source: Source, settings: Settings, truths: Sequence[str]
    ) -> None:
        self._layout = layout = find_layout(first, settings, truths)
        self._source, self._names, self._settings = source, first.names, settings
        self._times = Times(settings)
        self._numbers = Numbers(settings.decimal, first.delimiter)
        self._constants = {p: tidy(first.columns[p][:1])[0].as_py() for p in layout.suspects}
        if layout.unused or not layout.times or layout.tags or len(layout.values) > 1:
            log.info("%s: %s", source.shown, _describe(layout, first.names))

    def events(self, rows: Rows, before: int) -> Decoded:
        """`before` rows came earlier. A table without times has a row each second."""
        layout, losses = self._layout, Losses()
        self._check_constants(rows)
        sieve = Sieve(rows.lines, losses)
        times = (
            self._read_times(rows, sieve)
            if layout.times
            else before + np.arange(len(rows), dtype=float)
        )
        names, series = self._read_series(rows, sieve)
        numbers = self._read_numbers(rows, [*layout.values, *layout.features.values()])
        values, supplied = np.hsplit(numbers, [len(layout.values)])
        for place, column in zip(layout.features.values(), supplied.T, strict=True):
            sieve.require(np.isfinite(column), lambda row, p=place: self._no_number(rows, row, p))  # type: ignore[misc]
        if not layout.values:  # the rows themselves are counted
            values = np.full((len(rows), 1), np.nan)
        usable = np.isfinite(values) | self._settings.counting
        for row, column in np.argwhere(sieve.kept[:, None] & ~usable).tolist():
            losses.reject(rows.lines[row], self._no_number(rows, row, layout.values[column]))
        which, columns = np.nonzero(sieve.kept[:, None] & usable)
        features = Features([tuple(layout.features)] * len(which), supplied[which])
        batch = Batch(
            names[series[which], columns].tolist(),
            times[which],
            values[which, columns],
            features if layout.features else None,
            None if layout.truth is None else _labels(rows.columns[layout.truth], which),
            origins=rows.lines[which],
        )
        return Decoded(batch, sorted(rows.rejects + losses.rejects), losses.skipped)

    def _check_constants(self, rows: Rows) -> None:
        for place, constant in self._constants.items():
            texts, places = distinct(rows.columns[place])
            for index, text in enumerate(texts):
                if text and text != constant:
                    line = rows.lines[np.argmax(places == index)]
                    raise may_name_series(self._names[place], text, line)

    def _read_times(self, rows: Rows, sieve: Sieve) -> Floats:
        cells, *clock = (rows.columns[place] for place in self._layout.times)
        if clock:
            cells = pc.binary_join_element_wise(tidy(cells), *map(tidy, clock), " ")
        times = self._times.parse(cells, rows.lines)

        def fault(row: int) -> Fault:
            cell = _cell(cells, row)
            cure = " (--time-format reads other spellings)" if any(map(str.isdigit, cell)) else ""
            return Fault("bad_timestamp", f"{quoted(cell)} is no time from 1900 to 2199{cure}")

        sieve.require(plausible(times), fault)
        return times

    def _read_numbers(self, rows: Rows, places: list[int]) -> Floats:
        """All the text in one go, since any column may show the decimal mark."""
        numbers = np.empty((len(rows), len(places)))
        texts = [index for index, place in enumerate(places) if is_text(rows.columns[place])]
        if texts:
            cells = pa.concat_arrays([rows.columns[places[index]] for index in texts])
            parsed = self._numbers.parse(cells, np.tile(rows.lines, len(texts)))
            numbers[:, texts] = parsed.reshape(len(texts), -1).T
        for index in set(range(len(places))).difference(texts):
            numbers[:, index] = self._numbers.parse(rows.columns[places[index]], rows.lines)
        return numbers

    def _no_number(self, rows: Rows, row: int, place: int) -> Fault:
        cell, name = _cell(rows.columns[place], row), quoted(self._names[place])
        reason = "not_a_number" if place in self._layout.values else "bad_feature"
        if is_missing(cell):
            return Fault(reason, f"{name} is {quoted(cell) if cell else 'empty'}")
        mark = self._numbers.mark
        cure = f" with a decimal {mark} (see --decimal)" if mark and is_number(cell) else ""
        return Fault(reason, f"{name} is {quoted(cell)}, not a number{cure}")

    def _read_series(self, rows: Rows, sieve: Sieve) -> tuple[np.ndarray, Indices]:
        """Keys, by each different identity and each column of values; and each row's identity."""
        parts = [distinct(rows.columns[place]) for place in self._layout.keys + self._layout.tags]
        identities, series = [()], np.zeros(len(rows), np.int64)
        for texts, places in parts:
            pairs, series = np.unique(series * len(texts) + places, return_inverse=True)
            earlier, latest = np.divmod(pairs, len(texts))
            identities = [
                (*identities[a], texts[b])
                for a, b in zip(earlier.tolist(), latest.tolist(), strict=True)
            ]
        keys = [self._keys(identity) for identity in identities]
        limit = self._settings.max_key_length
        lengths = np.array([max(map(len, each)) for each in keys])[series]
        sieve.require(lengths > 0, lambda row: Fault("no_key", "the series has no name"))
        sieve.require(lengths <= limit, lambda row: too_long(limit))
        return np.array(keys, object), series

    def _keys(self, identity: tuple[str, ...]) -> list[str]:
        layout, source = self._layout, self._source
        wide = len(layout.values) > 1
        if len(identity) == len(layout.keys) == 1 and not wide:
            return list(identity)
        named = 0 if wide else len(layout.keys)
        names = [self._names[place] for place in layout.keys + layout.tags]
        tags = {
            name: text for name, text in zip(names[named:], identity[named:], strict=True) if text
        }
        if wide:
            names = [self._names[place] or str(place + 1) for place in layout.values]
        else:
            names = ["_".join(filter(None, identity[:named])) if named else source.name]
        if wide and source.among_others and not identity:
            tags["file"] = source.name
        return series_keys(names, tags, sys.maxsize)


def _cell(cells: Cells, row: int) -> str:
    cell = cells[row].as_py()
    return "" if cell is None else str(cell).strip()


def _labels(cells: Cells, rows: Indices) -> list[dict[str, str] | None]:
    texts, places = distinct(cells)
    labels: list[dict[str, str] | None] = np.array([{"label": text} for text in texts])[
        places[rows]
    ].tolist()
    return labels


def _describe(layout: Layout, names: list[str]) -> str:
    def listed(places: list[int]) -> str:
        more = f" and {len(places) - 5:,} more" if len(places) > 5 else ""
        return ", ".join(quoted(names[place]) for place in places[:5]) + more

    roles = {"time from": layout.times, "series from": layout.keys + layout.tags}
    roles |= {"values from": layout.values, "not using": layout.unused}
    told = [f"{role} {listed(places)}" for role, places in roles.items() if places]
    told = ["no time, so rows count as seconds"] * (not layout.times) + told
    return "; ".join(told) + ". --timestamp, --key and --value choose others."
