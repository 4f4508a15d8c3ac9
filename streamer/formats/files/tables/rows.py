"""What every kind of table is read into, before its columns get their meaning."""

from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamer.errors import StreamerError
from streamer.events import Floats, Indices, Reject

Cells: TypeAlias = pa.Array


@dataclass(frozen=True)
class Rows:
    """A stretch of a table. Columns hold text, unless the file has types of its own."""

    names: list[str]
    columns: list[Cells]
    lines: Indices
    rejects: list[Reject] = field(default_factory=list)  # lines that do not fit the table
    delimiter: str = ","

    def __len__(self) -> int:
        return len(self.lines)


class Ambiguous(StreamerError):
    """Cells that can be read in two ways. Later rows may settle it."""


def is_text(cells: Cells) -> bool:
    return bool(pa.types.is_string(cells.type))


def floats(cells: Cells) -> Floats:
    """A writable copy, with NaN for null."""
    return np.array(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def tidy(cells: Cells) -> Cells:
    """As text, in one Unicode form and without the padding around it."""
    text = pc.fill_null(cells.cast(pa.string()), "")
    return pc.utf8_trim(pc.utf8_normalize(text, "NFC"), " \t\n\0\xa0\ufeff")


def distinct(cells: Cells) -> tuple[list[str], Indices]:
    """The different texts, and for each cell its place among them."""
    encoded = pc.dictionary_encode(cells, null_encoding="encode")
    return tidy(encoded.dictionary).to_pylist(), encoded.indices.to_numpy().astype(np.int64)


def quoted(cell: object) -> str:
    """Short, and safe in a log."""
    text = str(cell)
    return repr(text if len(text) <= 60 else text[:60] + "...")
