"""CSV, TSV and their kin, as columns of text with the line number of each row."""

import csv
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from streamer.errors import StreamerError
from streamer.events import Reject
from streamer.formats.files.source import Block
from streamer.formats.files.tables.header import SAMPLE, Header, filled, find_header
from streamer.formats.files.tables.rows import Rows, quoted

LONGEST_CELL = 100  # lines. Past them, an open quote is taken for a stray one.


def read_delimited(
    blocks: Iterator[Block], delimiter: str | None, expected: Iterable[str]
) -> Iterator[Rows]:
    blocks = map(_checked, blocks)
    head, header = "", None
    for block in blocks:  # A pipe may bring the title, the header and the first row one by one.
        head += block.text
        header = find_header(head, delimiter, expected)
        if (header and header.evidence) or head.count("\n") >= SAMPLE:
            break
    if header is None:
        if head.count("\n") >= SAMPLE:
            raise StreamerError(f"The first {SAMPLE} lines hold no table. Remove them.")
        return
    top = block.line + block.text.count("\n") - head.count("\n")
    first = Block(head.split("\n", header.above)[-1], top + header.above)
    unfinished = ""
    for text, line in chain([first], blocks):
        block = Block(unfinished + text, line - unfinished.count("\n"))
        if (rows := _split_regular(block, header)) is not None:
            unfinished = ""
        else:
            rows, unfinished = _split(block, header, last=False)
        yield _without_empty_rows(rows)
    if unfinished:
        line += text.count("\n") - unfinished.count("\n")
        yield _without_empty_rows(_split(Block(unfinished, line), header, last=True)[0])


def _checked(block: Block) -> Block:
    try:
        block.text.encode()
    except UnicodeEncodeError as error:
        line = block.line + block.text.count("\n", 0, error.start)
        byte = ord(block.text[error.start]) & 0xFF
        raise StreamerError(
            f"Line {line} has the byte {byte:#x}, which is no text in this encoding. "
            "Pass the file's --encoding, such as cp1252 or utf-16."
        ) from None
    return block


def _split_regular(block: Block, header: Header) -> Rows | None:
    """The quick way, for blocks in which every line is one full row, or empty."""
    if block.text.count('"') % 2 or f'{header.delimiter} "' in block.text:
        return None
    data, names = block.text.encode(), list(map(str, range(len(header.names))))
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=False, block_size=len(data) + 1
            ),
            pyarrow.csv.ParseOptions(delimiter=header.delimiter),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
    lines = block.line + np.flatnonzero(np.diff(ends, prepend=-1) > 1)
    if len(table) != len(lines):
        return None
    columns = [column.combine_chunks() for column in table.columns]
    return Rows(header.names, columns, lines, [], header.delimiter)


def _split(block: Block, header: Header, *, last: bool) -> tuple[Rows, str]:
    """Row by row. Also returns the last lines, if they end inside quotes that may yet close."""
    lines = [line + "\n" for line in block.text.split("\n")[:-1]]
    width, rows, numbers, rejects = len(header.names), [], [], []
    done, unfinished = 0, ""
    while done < len(lines) and not unfinished:
        start, rest = done, map(lines.__getitem__, range(done, len(lines)))
        reader = csv.reader(rest, delimiter=header.delimiter, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                if header.least <= len(cells) and (len(cells) <= width or not _any(cells[width:])):
                    rows.append(cells if len(cells) == width else (cells + [""] * width)[:width])
                    numbers.append(block.line + done)
                elif _any(cells):
                    count = len(filled(cells)) if len(cells) > width else len(cells)
                    detail = f"{quoted(lines[done][:-1])} has {count} cells, not {width}"
                    rejects.append(Reject(block.line + done, "malformed", detail))
                done = start + reader.line_num
        except csv.Error as error:
            if "end of data" in str(error) and len(lines) - done < LONGEST_CELL and not last:
                unfinished = "".join(lines[done:])
            else:
                detail = f"{quoted(lines[done][:-1])} is no row: {error}"
                rejects.append(Reject(block.line + done, "malformed", detail))
                done += 1
    columns = [pa.array([row[place] for row in rows], pa.string()) for place in range(width)]
    found = Rows(header.names, columns, np.array(numbers, np.int64), rejects, header.delimiter)
    return found, unfinished


def _any(cells: list[str]) -> bool:
    return any(map(str.strip, cells))


def _without_empty_rows(rows: Rows) -> Rows:
    used = np.zeros(len(rows), np.bool_)
    for cells in rows.columns:
        used |= pc.binary_length(pc.ascii_trim_whitespace(cells)).to_numpy() > 0
        if used.all():
            return rows
    columns = [cells.filter(used) for cells in rows.columns]
    return Rows(rows.names, columns, rows.lines[used], rows.rejects, rows.delimiter)
