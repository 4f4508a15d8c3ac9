"""Numbers as people write them: decimal points or commas, grouped digits, signs and symbols."""

import re
from contextlib import suppress
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from streamer.events import Floats, Indices
from streamer.formats.files.tables.rows import Ambiguous, Cells, floats, is_text, quoted

Mark = Literal["point", "comma"]
PADDING = " \t\n\0\xa0\u202f%$€£¥"
MISSING = re.compile(r"|-+|[+-]?(nan|inf|infinity)|null|none|n/?a|#[a-z/0]+[!?]?", re.IGNORECASE)
SPACERS = " '\xa0\u2019\u202f"  # set off thousands, whatever the decimal mark
# The typographic minus, -$5, and the accountant's (5) and 5-. Arrow reads this pattern too.
NEGATIVE = r"^(?:(?:−|-[$€£¥])(.*)|\([$€£¥]?(.*)\)|(.*[0-9])-)$"


def _grammar(mark: str, thousands: str) -> str:
    whole = rf"([0-9]+|[1-9][0-9]{{0,2}}([{thousands}{SPACERS}][0-9]{{3}})+)"
    return rf"^[+-]?({whole}([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][+-]?[0-9]+)?$"


GRAMMARS: dict[Mark, str] = {"point": _grammar(".", ","), "comma": _grammar(",", ".")}
_EITHER = re.compile("|".join(GRAMMARS.values()))


def is_number(cell: str) -> bool:
    return bool(_EITHER.match(re.sub(NEGATIVE, r"-\1\2\3", cell.strip(PADDING))))


def is_missing(cell: str) -> bool:
    return bool(MISSING.fullmatch(cell.strip()))


class Numbers:
    """Reads one file's numbers. The first cells that show the decimal mark settle it."""

    def __init__(self, mark: Mark | None, delimiter: str) -> None:
        self.mark = mark
        # 1.234 and 1,234 fit either mark. Semicolons are there because commas are decimal marks.
        self._delimiter = delimiter
        self._usual: Mark = "comma" if delimiter == ";" else "point"

    def parse(self, cells: Cells, lines: Indices) -> Floats:
        """NaN where a cell holds no number."""
        if not is_text(cells):
            return floats(cells)
        if self.mark is None:
            self.mark = self._find_mark(cells, lines)
        with suppress(pa.ArrowInvalid):  # most cells are plain, or empty
            plain = pc.if_else(pc.equal(cells, ""), None, cells)
            if self.mark == "comma":
                plain = pc.replace_substring(pc.replace_substring(plain, ".", ":"), ",", ".")
            return floats(plain)
        cells = _bare(cells)
        cells = pc.if_else(_fit(cells, self.mark or "point"), cells, None)
        ignored = "." if self.mark == "comma" else ","
        cells = pc.replace_substring_regex(cells, f"[{ignored}{SPACERS}]", "")
        return floats(pc.replace_substring(cells, ",", "."))

    def _find_mark(self, cells: Cells, lines: Indices) -> Mark | None:
        marked = pc.fill_null(pc.match_substring_regex(cells, "[.,]"), False)
        if not marked.true_count:
            return None
        hundreds = (
            self._delimiter != "," and pc.match_substring_regex(cells, r"^-?\d{3}$").true_count
        )
        cells, lines = _bare(cells.filter(marked)), lines[marked.to_numpy(zero_copy_only=False)]
        point, comma = _fit(cells, "point"), _fit(cells, "comma")
        if point.true_count != comma.true_count:
            return "point" if point.true_count > comma.true_count else "comma"
        if not point.true_count:
            return None
        # Beside 987, even the usual mark is in doubt.
        doubted = "[.,]" if hundreds else "[.]" if self._usual == "comma" else ","
        doubts = pc.and_(pc.match_substring_regex(cells, doubted), pc.or_(point, comma))
        if (place := pc.index(doubts, True).as_py()) < 0:
            return self._usual
        raise Ambiguous(
            f"Line {lines[place]} has {quoted(cells[place])}, where the mark may set off decimals "
            "or thousands. Name the decimal mark: --decimal point, or --decimal comma."
        )


def _bare(cells: Cells) -> Cells:
    return pc.replace_substring_regex(pc.utf8_trim(cells, PADDING), NEGATIVE, r"-\1\2\3")


def _fit(cells: Cells, mark: Mark) -> Cells:
    return pc.match_substring_regex(cells, GRAMMARS[mark])
