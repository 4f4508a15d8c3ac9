"""Reads CSV, TSV and the like as columns of text, with the line number of each row."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from statistics import multimode
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

from streamer.config.settings import ScoreSettings
from streamer.errors import StreamerError
from streamer.events import Reject
from streamer.formats.files.cells import MISSING, TableRows, check_size, fold, is_number, quoted
from streamer.formats.files.dates import UTC_OFFSET, is_time
from streamer.formats.files.layout import expected_names
from streamer.formats.files.source import Input, Lines

SAMPLE = 100  # lines in which the header is looked for, and that one quoted cell may span


class Header(NamedTuple):
    delimiter: str
    names: list[str]  # These are "1", "2" and so on if the file has no header.
    above: int  # the number of lines before the data
    least: int  # A row with fewer cells than this has lost some.
    evidence: int  # how many cells of the sample are numbers or times

    def merit(self) -> tuple[int, ...]:
        named = self.above > 0 and len(self.names) > 1
        return self.evidence > 0, named, self.evidence, len(self.names), self.delimiter == ","


def read_delimited(first: Lines, rest: Iterator[Lines], source: Input) -> Iterator[TableRows]:
    texts, head, header = map(_checked, chain([first], rest)), "", None
    for text in texts:  # A pipe may bring the title, the header and the first row one by one.
        header = _find_header(head := head + text, source.settings)
        if (header and header.evidence) or head.count("\n") >= SAMPLE:
            break
    if header is None:
        raise StreamerError(f"The first {SAMPLE} lines hold no table. Remove them.")
    check_size(0, len(header.names))
    left = Lines("", first.line + header.above)
    for text in chain([head.split("\n", header.above)[-1]], texts, [""]):
        block = Lines(left.text + text, left.line)
        rows, left = _split_quickly(block, header) or _split(block, header, last=not text)
        yield rows.without_empty_ones()


def _checked(block: Lines) -> str:
    if not block.text.isascii() and (found := re.search("[\ud800-\udfff]", block.text)):
        line = block.line + block.text.count("\n", 0, found.start())
        raise StreamerError(
            f"Line {line} has the byte {ord(found[0]) & 0xFF:#x}, which is not text in this "
            "encoding. Pass the file's --encoding, such as cp1252 or utf-16."
        )
    return block.text


def _split_quickly(block: Lines, header: Header) -> tuple[TableRows, Lines] | None:
    """Arrow does not number lines, so it serves only where each is one full row, or is empty."""
    if '"' in block.text and (block.text.count('"') % 2 or f'{header.delimiter} "' in block.text):
        return None
    data, types = block.text.encode(), {str(n): pa.string() for n in range(len(header.names))}
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
    lines = block.line + np.flatnonzero(np.diff(ends, prepend=-1) > 1)
    reading = ReadOptions(column_names=list(types), use_threads=False, block_size=len(data) + 1)
    parsing = ParseOptions(delimiter=header.delimiter)
    with suppress(pa.ArrowInvalid):
        table = read_csv(pa.py_buffer(data), reading, parsing, ConvertOptions(column_types=types))
        if len(table) == len(lines):
            columns = [column.combine_chunks() for column in table.columns]
            rows = TableRows(header.names, columns, lines, [], header.delimiter)
            return rows, Lines("", block.line + len(ends))
    return None


def _split(block: Lines, header: Header, *, last: bool) -> tuple[TableRows, Lines]:
    """Also returns the last lines, if they end inside quotes that the next block may close."""
    lines = [line + "\n" for line in block.text.split("\n")[:-1]]
    width, rows, numbers, rejects, done = len(header.names), [], [], [], 0
    while done < len(lines):
        start, rest = done, map(lines.__getitem__, range(done, len(lines)))
        reader = csv.reader(rest, delimiter=header.delimiter, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                if header.least <= len(cells) and not "".join(cells[width:]).strip():
                    rows.append(cells)
                    numbers.append(block.line + done)
                elif "".join(cells).strip():
                    detail = f"{quoted(lines[done][:-1])} has {len(cells)} cells, not {width}"
                    rejects.append(Reject(block.line + done, "malformed", detail))
                done = start + reader.line_num
        except csv.Error as error:
            if "end of data" in str(error) and len(lines) - done < SAMPLE and not last:
                break
            detail = f"{quoted(lines[done][:-1])} is not a row: {error}"
            rejects.append(Reject(block.line + done, "malformed", detail))
            done += 1
    check_size(len(rows), width)
    rows = [row if len(row) >= width else row + [""] * (width - len(row)) for row in rows]
    columns = [pa.array([row[place] for row in rows], pa.string()) for place in range(width)]
    found = TableRows(header.names, columns, np.array(numbers, np.int64), rejects, header.delimiter)
    return found, Lines("".join(lines[done:]), block.line + done)


def _find_header(text: str, settings: ScoreSettings) -> Header | None:
    """Take the delimiter that cuts out a header, and then the most numbers and times."""
    lines = text.split("\n", SAMPLE)[: min(SAMPLE, max(text.count("\n", 0, 200_000), 10))]
    given = "\t" if settings.delimiter == "tab" else settings.delimiter
    if hint := re.fullmatch(r'"?sep=(.)"?', lines[0]):  # Excel writes this line.
        given, lines[0] = given or hint[1], ""
    expected, present = expected_names(settings), [d for d in "\t;|" if d in "".join(lines)]
    headers = (_try(lines, delimiter, expected) for delimiter in given or [*present, ","])
    best = max(filter(None, headers), key=Header.merit, default=None)
    if best and not best.above and not given:
        # One name over numbers such as 1,5 is a single column with decimal commas.
        top, *below = filter(None, map(str.strip, lines))
        numbers = [line for line in below if is_number(line.partition(",")[0])]
        fits = all(re.fullmatch(r"-?[\d.]{1,9}(,\d+)?", line) for line in numbers)
        if numbers and fits and "," not in top and not is_number(top):
            return _try(lines, ";", expected)
    return best


def _try(lines: list[str], delimiter: str, expected: set[str]) -> Header | None:
    """The data starts at the first row that has numbers and times where most rows have them.

    The header is the row above that has the most `expected` names, and then the most words.
    """
    rows = {n: cells for n, line in enumerate(lines, 1) if (cells := _cells(line, delimiter))}
    if not rows:
        return None
    kinds = {n: [is_number(c) or (is_time(c) and "time") for c in rows[n]] for n in rows}
    data = {n: {pair for pair in enumerate(kinds[n]) if pair[1]} for n in rows}
    body = [n for n in rows if data[n]]
    width = max(multimode(widths := [len(rows[n]) for n in body or rows]))
    seen = Counter(pair for n in body for pair in data[n])
    usual = dict(pair for pair, count in seen.items() if 2 * count >= len(body)).items()

    def is_data(n: int) -> bool:
        others = [rows[n][place] for place, _ in usual - data[n] if place < len(rows[n])]
        return bool(usual & data[n]) and all(map(MISSING.fullmatch, others))

    def likeness(n: int) -> tuple[int, int]:
        return len(expected & {*map(fold, rows[n])}), sum(map(bool, rows[n])) - len(data[n])

    start = next(filter(is_data, rows), len(lines) + 1)
    evidence = sum(len(data[n]) for n in body if n >= start)
    above = [n for n in rows if n < start and not all(map(MISSING.fullmatch, rows[n]))]
    candidates = [n for n in above if len(rows[n]) >= width or likeness(n)[0] > 1]
    if not candidates and len(rows.get(start - 1, ())) > 1 and not data[start - 1]:
        candidates = [start - 1]  # Too few names get the rows refused, instead of misread.
    if not candidates:
        return Header(delimiter, [str(n + 1) for n in range(max(widths))], 0, width, evidence)
    line = max(candidates, key=likeness)
    names = [rows[line][0].lstrip("# "), *rows[line][1:]]
    zones = [n for n, name in enumerate(names) if n and re.fullmatch(UTC_OFFSET, name)]
    if zones and len(names) > width:  # `Date Time, GMT-04:00` is one name, even without quotes.
        names[zones[0] - 1] += f", {names.pop(zones[0])}"
    return Header(delimiter, names, line, min(width, len(names)), evidence)


def _cells(line: str, delimiter: str) -> list[str]:
    """The line's cells, without the empty ones at its end."""
    cells = []
    with suppress(csv.Error):
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    while cells and not cells[-1].strip():
        cells.pop()
    return list(map(str.strip, cells))
