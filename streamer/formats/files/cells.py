"""The cells of a table, and numbers as people write them. Arrow and Python share the patterns."""

import re
import unicodedata
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamer.errors import StreamerError
from streamer.events import Floats, Indices, Reject

PADDING = " \t\n\0\xa0\u202f%$€£¥"
MISSING = re.compile(r"(?i)|-+|[+-]?(nan|inf|infinity)|null|none|undefined|n/?a|#[a-z/0]+[!?]?")
SPACERS = " '\xa0\u2019\u202f"  # These set off thousands, whatever the decimal mark is.
NEGATIVE = r"^(?:(?:−|-[$€£¥])(.*)|\([$€£¥]?(.*)\)|(.*[0-9])-)$"  # as in −5, -$5, (5) and 5-
GRAMMARS = {
    name: rf"^[+-]?(([0-9]+|[1-9][0-9]{{0,2}}([{thousands}{SPACERS}][0-9]{{3}})+)"
    rf"([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][+-]?[0-9]+)?$"
    for name, mark, thousands in (("point", ".", ","), ("comma", ",", "."))
}
_match_number = re.compile("|".join(GRAMMARS.values())).match


class TableRows(NamedTuple):
    names: list[str]
    columns: list[pa.Array]  # These hold text, unless the file has types of its own.
    lines: Indices
    rejects: list[Reject]  # the lines that do not fit the table
    delimiter: str = ","

    def without_empty_ones(self) -> "TableRows":
        used = np.zeros(len(self.lines), np.bool_)
        for cells in self.columns:
            used |= pc.binary_length(pc.ascii_trim_whitespace(cells)).to_numpy() > 0
            if used.all():
                return self
        return self._replace(columns=[c.filter(used) for c in self.columns], lines=self.lines[used])


class Ambiguous(StreamerError):
    """Some cells can be read in two ways. Later rows may show which is meant."""


def check_size(rows: int, columns: int) -> None:
    """Cells that a file leaves out take memory too, so a small file could need a vast amount."""
    if columns > 250_000 or rows * columns > 50_000_000:
        raise StreamerError(f"{columns:,} columns are too many. Give each value a row of its own.")


def to_cells(items: list[Any]) -> pa.Array:
    """A column of numbers if the items are all numbers or None, and otherwise one of text."""
    with suppress(pa.ArrowException, OverflowError, UnicodeError):
        if set(map(type, items)) - {type(None)} in ({str}, {int}, {float}, {int, float}):
            return pa.array(items)
    texts = [None if it is None else str(it).encode(errors="backslashreplace") for it in items]
    return pa.array(texts, pa.string())


def floats(cells: pa.Array) -> Floats:
    return np.array(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def tidy(cells: pa.Array) -> pa.Array:
    """The cells as text without padding, spelled so that what looks the same is the same."""
    text = pc.fill_null(cells.cast(pa.string()), "")
    if pc.string_is_ascii(text).false_count:
        composed = pa.array([unicodedata.normalize("NFC", each) for each in text.to_pylist()])
        text = pc.replace_substring_regex(composed, r"\p{Zs}", " ")
    return pc.utf8_trim(text, " \t\n\0\u200b\ufeff")


def distinct(cells: pa.Array) -> tuple[list[str], Indices]:
    """The different texts, and for each cell its place among them."""
    encoded = pc.dictionary_encode(cells, null_encoding="encode")
    return tidy(encoded.dictionary).to_pylist(), encoded.indices.to_numpy().astype(np.int64)


def fold(name: str) -> str:
    """A column's name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def quoted(cell: object) -> str:
    return repr(text if len(text := str(cell)) <= 60 else text[:60] + "...")


def is_number(cell: str) -> bool:
    return bool(
        _match_number(cell) or _match_number(re.sub(NEGATIVE, r"-\1\2\3", cell.strip(PADDING)))
    )


class NumberReader:
    """Reads one file's numbers. The first cells that show the decimal mark settle it."""

    def __init__(self, mark: str | None, delimiter: str) -> None:
        self.mark, self._delimiter = mark, delimiter

    def parse(self, cells: pa.Array, lines: Indices) -> Floats:
        """NaN stands for a cell that holds no number."""
        if not pa.types.is_string(cells.type):
            return floats(cells)
        self.mark = self.mark or self._find_mark(cells, lines)
        with suppress(pa.ArrowInvalid):  # Plain numbers take this quick way.
            plain = pc.if_else(pc.equal(cells, ""), None, cells)
            if self.mark == "comma":  # A point then sets off thousands, so the cast must fail.
                plain = pc.replace_substring(pc.replace_substring(plain, ".", ":"), ",", ".")
            return floats(plain)
        fits = pc.match_substring_regex(cells := _bare(cells), GRAMMARS[self.mark or "point"])
        grouping = f"[{'.' if self.mark == 'comma' else ','}{SPACERS}]"
        cells = pc.replace_substring_regex(pc.if_else(fits, cells, None), grouping, "")
        return floats(pc.replace_substring(cells, ",", "."))

    def describe(self, cell: str) -> str:
        if MISSING.fullmatch(cell):
            return quoted(cell) if cell else "empty"
        cure = f" with a decimal {self.mark} (see --decimal)" if is_number(cell) else ""
        return f"{quoted(cell)}, not a number{cure if self.mark else ''}"

    def _find_mark(self, cells: pa.Array, lines: Indices) -> str | None:
        marked = _bare(cells.filter(pc.match_substring_regex(cells, "[.,]")))
        point, comma = (pc.match_substring_regex(marked, each) for each in GRAMMARS.values())
        if point.true_count != comma.true_count:
            return "point" if point.true_count > comma.true_count else "comma"
        # Cells like 1.234 fit both marks. Files use semicolons because their decimal mark is the
        # comma, but if they also have numbers such as 987, then either mark may set off thousands.
        usual, doubted = ("comma", "[.]") if self._delimiter == ";" else ("point", ",")
        if self._delimiter != "," and pc.match_substring_regex(cells, r"^-?\d{3}$").true_count:
            doubted = "[.,]"
        doubts = pc.and_(pc.match_substring_regex(marked, doubted), pc.or_(point, comma))
        if not doubts.true_count:
            return usual if point.true_count else None
        place = pc.index(_bare(cells), marked.filter(doubts)[0]).as_py()
        raise Ambiguous(
            f"Line {lines[place]} has {quoted(cells[place])}, where the mark may set off decimals "
            "or thousands. Name the decimal mark: --decimal point, or --decimal comma."
        )


def _bare(cells: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(pc.utf8_trim(cells, PADDING), NEGATIVE, r"-\1\2\3")
