"""Finding the delimiter and the header in the first lines of a text table."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from statistics import multimode
from typing import NamedTuple

from streamer.formats.files.tables.date_patterns import is_time
from streamer.formats.files.tables.numbers import is_missing, is_number

SAMPLE = 100  # lines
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
    present = [each for each in DELIMITERS if each == "," or any(each in line for line in lines)]
    headers = filter(None, (_try(lines, each, names) for each in delimiter or present))
    best = max(headers, key=_merit, default=None)
    if best and not best.above and not delimiter and _is_lone_column(lines):
        return _try(lines, ";", names)
    return best


def _merit(header: Header) -> tuple[int, ...]:
    width = len(header.names)
    named = header.above > 0 and width > 1
    return header.evidence > 0, named, header.evidence, width, header.delimiter == ","


def _is_lone_column(lines: list[str]) -> bool:
    """Whether one name stands over numbers such as 1,5, which a cut at the commas would halve."""
    first, *rest = filter(None, map(str.strip, lines))
    numbers = [line for line in rest if is_number(line.partition(",")[0])]
    fits = all(re.fullmatch(r"-?[\d.]{1,9}(,\d+)?", line) for line in numbers)
    return "," not in first and not is_number(first) and bool(numbers) and fits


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
    """The header is the most name-like row above the first one that looks like most others."""
    rows = {n: cells for n, line in enumerate(lines, 1) if (cells := _split(line, delimiter))}
    if not rows:
        return None
    data = {number: _data(cells) for number, cells in rows.items()}
    body = [number for number in rows if data[number]]
    widths = [len(rows[number]) for number in body or rows]
    width = max(multimode(widths))
    seen = Counter(pair for number in body for pair in data[number].items())
    usual = {place: kind for (place, kind), count in seen.items() if 2 * count >= len(body)}

    def is_data(number: int) -> bool:
        cells, kinds = rows[number], data[number]
        return not kinds.keys().isdisjoint(usual) and all(
            kinds.get(place) == kind or place >= len(cells) or is_missing(cells[place])
            for place, kind in usual.items()
        )

    def likeness(number: int) -> tuple[int, int]:
        known = len(expected.intersection(map(fold, rows[number])))
        return known, sum(map(bool, rows[number])) - len(data[number])

    start = next(filter(is_data, rows), len(lines) + 1)
    evidence = sum(len(data[number]) for number in body if number >= start)
    candidates = [
        number
        for number, cells in rows.items()
        if number < start and not all(map(is_missing, cells))
        if len(cells) >= width or likeness(number)[0] > 1
    ]
    # Names right above, but too few: better to refuse the rows than to read them askew.
    if not candidates and len(rows.get(start - 1, ())) > 1 and not data[start - 1]:
        candidates = [start - 1]
    if not candidates:
        names = [str(place + 1) for place in range(max(widths))]
        return Header(delimiter, names, 0, width, evidence)
    above = max(candidates, key=likeness)
    names = [rows[above][0].lstrip("# "), *rows[above][1:]]
    return Header(delimiter, names, above, min(width, len(names)), evidence)


def _split(line: str, delimiter: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return []
    return [cell.strip() for cell in filled(cells)]


def _data(cells: list[str]) -> dict[int, str]:
    """The kinds of the cells that are numbers or times, by place."""
    kinds = ("number" if is_number(cell) else "time" if is_time(cell) else "" for cell in cells)
    return {place: kind for place, kind in enumerate(kinds) if kind}
