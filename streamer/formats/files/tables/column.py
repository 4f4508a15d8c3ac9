"""A column of a table's first rows: what it is called, and what it seems to hold."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from streamer.errors import StreamerError
from streamer.formats.files.tables.date_patterns import is_time
from streamer.formats.files.tables.header import fold
from streamer.formats.files.tables.numbers import is_missing, is_number
from streamer.formats.files.tables.rows import Rows, quoted, tidy

SAMPLE = 50  # cells that show what a column holds


@dataclass(eq=False)
class Column:
    place: int
    name: str
    rows: Rows

    @cached_property
    def folded(self) -> str:
        return fold(self.name)

    @cached_property
    def texts(self) -> list[str]:
        texts: list[str] = tidy(self.rows.columns[self.place]).to_pylist()
        return texts

    @cached_property
    def variety(self) -> int:
        return len(set(self.texts))

    @cached_property
    def sample(self) -> list[str]:
        """Spread over the rows, and without the missing cells."""
        step = max(1, len(self.rows) // SAMPLE)
        texts = tidy(self.rows.columns[self.place][::step]).to_pylist()
        return [text for text in texts if not is_missing(text)]

    @cached_property
    def numeric(self) -> bool:
        """An empty column may be a series that starts late."""
        return 2 * sum(map(is_number, self.sample)) >= len(self.sample)

    @cached_property
    def dated(self) -> bool:
        return not self.numeric and 2 * sum(map(is_time, self.sample)) >= len(self.sample)

    @property
    def wordy(self) -> bool:
        return not (self.numeric or self.dated)

    @property
    def whole(self) -> bool:
        return all(map(str.isdigit, self.sample))

    @property
    def ordered(self) -> bool:
        return sorted(self.sample) in (self.sample, self.sample[::-1])

    @property
    def epochs(self) -> bool:
        """Whether it holds epoch times of our age."""
        epoch = re.compile(r"1\d{9}([.,]\d+|(\d{3})*)")
        return bool(self.sample) and all(map(epoch.fullmatch, self.sample))


def named(columns: list[Column], names: Iterable[str]) -> list[Column]:
    """In the order of the names."""
    return [column for name in map(fold, names) for column in columns if column.folded == name]


def require(columns: list[Column], name: str, flag: str) -> Column:
    found = [column for column in columns if column.name == name.strip()] or named(columns, [name])
    if not found:
        raise StreamerError(f"{flag} names {quoted(name)}, which is no column. {listing(columns)}")
    if len(found) > 1:
        raise twins(name)
    return found[0]


def twins(name: str) -> StreamerError:
    return StreamerError(f"Two columns are named {quoted(name)}. Rename one.")


def listing(columns: list[Column]) -> str:
    return f"The columns are {listed(columns, 20)}."


def listed(columns: list[Column], most: int = 5) -> str:
    more = f" and {len(columns) - most:,} more" if len(columns) > most else ""
    return ", ".join(quoted(column.name) for column in columns[:most]) + more
