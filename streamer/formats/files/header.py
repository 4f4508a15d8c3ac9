"""Finding the delimiter and the header in the first lines of a text table."""

import csv
import re
from collections.abc import Iterable
from contextlib import suppress
from statistics import multimode
from typing import NamedTuple

from streamer.formats.files.numbers import is_missing, is_number
from streamer.formats.files.spellings import is_time

SAMPLE = 200  # lines
SAMPLE_SIZE = 200_000  # characters, where lines are long
DELIMITERS = "\t;|,"  # the likelier to stand inside a cell, the later


class Header(NamedTuple):
    delimiter: str
    names: list[str]  # "1", "2"... if the file has no header
    above: int  # lines before the data
    least: int  # a row with fewer cells than this has lost some
    evidence: int  # cells of the sample that are numbers or times


def find_header(text: str, delimiter: str | None, expected: Iterable[str]) -> Header | None:
    """`expected` are folded names that mark a row as the header. None if no line has cells."""
    lines = text.split("\n", SAMPLE)[:SAMPLE]
    lines = lines[: max(text.count("\n", 0, SAMPLE_SIZE), 10)]
    if hint := re.fullmatch(r'"?sep=(.)"?', lines[0]):  # as Excel writes it
        delimiter, lines[0] = delimiter or hint[1], ""
    names = set(expected)
    headers = filter(None, (_try(lines, each, names) for each in delimiter or DELIMITERS))
    # A lone column of 1,5 and 2,5 has a header that fits. Cut at the commas, it has none.
    return max(
        headers,
        key=lambda found: (
            found.evidence > 0,
            found.above > 0 and (len(found.names) > 1 or found.delimiter == ";"),
            found.evidence,
            len(found.names),
            found.delimiter == ",",
        ),
        default=None,
    )


def fold(name: str) -> str:
    """A column's name, without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def filled(cells: list[str]) -> list[str]:
    """Without the empty cells at the end."""
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return cells[:end]


def _try(lines: list[str], delimiter: str, expected: set[str]) -> Header | None:
    rows = {}
    for number, line in enumerate(lines, 1):
        with suppress(csv.Error):
            if cells := filled(
                next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            ):
                rows[number] = [cell.strip() for cell in cells]
    if not rows:
        return None
    data = {number: {*_data_places(cells)} for number, cells in rows.items()}
    width = max(multimode(len(rows[n]) for n in [n for n in rows if data[n]] or rows))
    typed = [p for p in range(width) if 2 * sum(p in d for d in data.values()) >= _some(data)]

    def is_data(number: int) -> bool:
        cells, places = rows[number], data[number]
        fits = all(p in places or is_missing(cells[p]) for p in typed if p < len(cells))
        return fits and not places.isdisjoint(typed)

    def likeness(number: int) -> tuple[int, int]:
        cells = rows[number]
        known = len(expected.intersection(map(fold, cells)))
        return known, sum(map(bool, cells)) - len(data[number])

    start = next(filter(is_data, rows), len(lines) + 1)
    candidates = [
        number
        for number, cells in rows.items()
        if number < start
        and not all(map(is_missing, cells))
        and (len(cells) >= width or likeness(number)[0] > 1)
    ]
    evidence = sum(len(places) for number, places in data.items() if number >= start)
    if not candidates:
        widest = max(len(cells) for number, cells in rows.items() if data[number] or not evidence)
        return Header(delimiter, [str(place + 1) for place in range(widest)], 0, width, evidence)
    above = max(candidates, key=likeness)
    names = [rows[above][0].lstrip("# "), *rows[above][1:]]
    return Header(delimiter, names, above, min(width, len(names)), evidence)


def _data_places(cells: list[str]) -> Iterable[int]:
    return (place for place, cell in enumerate(cells) if is_number(cell) or is_time(cell))


def _some(data: dict[int, set[int]]) -> int:
    return max(1, sum(map(bool, data.values())))
