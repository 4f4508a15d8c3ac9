"""Flat JSON objects with fields of their own naming, as the rows of a table."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import msgspec
import pyarrow as pa

from streamer.config.settings import ScoreSettings
from streamer.events import Reject
from streamer.formats.files.dumps import Dump
from streamer.formats.files.tables.header import fold
from streamer.formats.files.tables.rows import Cells, Rows, quoted
from streamer.formats.records.encodings import read_leniently

SAMPLE = 200
log = logging.getLogger(__name__)
_decode = msgspec.json.Decoder(dict[str, Any]).decode


def is_table(dump: Dump, settings: ScoreSettings, truths: Sequence[str]) -> bool:
    """Events that the service would read in full are left to its decoder."""
    if settings.format != "native" or settings.events:
        return False
    sample = list(filter(None, map(_parse, dump.payloads[:SAMPLE])))
    names = set(chain.from_iterable(sample))
    nested = any(type(cell) in (dict, list) for row in sample for cell in row.values())
    if nested or {"topic", "offset", "payload"} <= names:
        return False
    mapped = [settings.key or "key", settings.timestamp or "timestamp", settings.value or "value"]
    wanted = {name.strip() for names in mapped for name in names.split(",")}
    known = wanted.union(settings.tags, settings.features, ["features", "labels"])
    labelled = not set(map(fold, truths)).isdisjoint(map(fold, names))
    return labelled or not (names >= wanted or names <= known)


def read_objects(dumps: Iterable[Dump], shown: str) -> Iterator[Rows]:
    names: list[str] = []
    complained = False
    for payloads, lines in dumps:
        parsed = list(map(_parse, payloads))
        rows = list(filter(None, parsed))
        sound = [bool(row) for row in parsed]
        rejects = [
            Reject(int(line), "malformed", "the line is no JSON object")
            for line, row in zip(lines, parsed, strict=True)
            if not row
        ]
        fields = dict.fromkeys(chain.from_iterable(rows))
        names = names or list(fields)
        if not complained and (late := fields.keys() - names):
            log.warning("%s: not using %s, which the first records lack.", shown, quoted(min(late)))
            complained = True
        columns = [_column([row.get(name) for row in rows]) for name in names]
        yield Rows([_text(name).strip() for name in names], columns, lines[sound], rejects)


def _parse(payload: bytes) -> dict[str, Any] | None:
    try:
        return _decode(payload)
    except (ValueError, RecursionError):
        try:
            row = read_leniently(payload)
        except (ValueError, RecursionError):
            return None
    return row if type(row) is dict else None


def _column(cells: list[Any]) -> Cells:
    kinds = set(map(type, cells)) - {type(None)}
    try:
        if kinds in ({float}, {int}, {str}) or kinds == {float, int}:
            return pa.array(cells)
    except (pa.ArrowException, OverflowError, UnicodeError):
        pass
    return pa.array([None if cell is None else _text(cell) for cell in cells], pa.string())


def _text(cell: Any) -> str:
    return str(cell).encode(errors="backslashreplace").decode()
