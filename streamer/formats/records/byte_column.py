"""The keys or the values of many records, left where they lie in the bytes that were fetched.

Making a Python object of each would take a third as long as parsing it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import overload

import numpy as np
from numpy.typing import NDArray

from streamer.compile.jit import entry
from streamer.events import Indices

Bytes = NDArray[np.uint8]
NEWLINE, SPACE, OPEN, CLOSE = b"\n {}"


@dataclass(frozen=True, eq=False)
class ByteColumn(Sequence[bytes | None]):
    data: bytes
    starts: Indices  # A null starts at 0.
    ends: Indices

    @staticmethod
    def of(items: Sequence[bytes | None]) -> "ByteColumn":
        sizes = np.array([len(item or b"") for item in items], np.int64)
        ends, present = 1 + sizes.cumsum(), np.array([item is not None for item in items], np.bool_)
        return ByteColumn(b"".join([b" ", *filter(None, items)]), (ends - sizes) * present, ends)

    def __len__(self) -> int:
        return len(self.starts)

    @overload
    def __getitem__(self, which: int) -> bytes | None: ...
    @overload
    def __getitem__(self, which: slice) -> "ByteColumn": ...
    def __getitem__(self, which: int | slice) -> "bytes | ByteColumn | None":
        if isinstance(which, slice):
            return ByteColumn(self.data, self.starts[which], self.ends[which])
        return self._items[which]

    def __iter__(self) -> Iterator[bytes | None]:
        return iter(self._items)

    @cached_property
    def _items(self) -> list[bytes | None]:
        data, bounds = self.data, zip(self.starts.tolist(), self.ends.tolist(), strict=True)
        return [data[start:end] if start else None for start, end in bounds]

    @cached_property
    def sizes(self) -> Indices:
        """A null has the size -1."""
        return np.where(self.starts > 0, self.ends - self.starts, -1)

    def take(self, indices: Indices) -> "ByteColumn":
        return ByteColumn(self.data, self.starts[indices], self.ends[indices])

    def lines(self) -> bytearray:
        """All the items, each followed by a newline. A null gives an empty line."""
        joined = bytearray(int(np.maximum(self.sizes, 0).sum()) + len(self))
        _join(self._bytes, self.starts, self.ends, np.frombuffer(joined, np.uint8))
        return joined

    def all_in_braces(self) -> bool:
        """Whether each item starts with { and, but for white space, ends with }."""
        return _all_in_braces(self._bytes, self.starts, self.ends)

    @property
    def _bytes(self) -> Bytes:
        return np.frombuffer(self.data, np.uint8)


@entry
def _join(data: Bytes, starts: Indices, ends: Indices, into: Bytes) -> None:
    at = 0
    for index in range(len(starts)):
        item = data[starts[index] : ends[index] if starts[index] else 0]
        line = into[at:]
        for place in range(len(item)):
            line[place] = item[place]
        line[len(item)] = NEWLINE
        at += len(item) + 1


@entry
def _all_in_braces(data: Bytes, starts: Indices, ends: Indices) -> bool:
    for index in range(len(starts)):
        start, last = starts[index], ends[index] - 1
        while last > start and data[last] <= SPACE:
            last -= 1
        if not (0 < start < last and data[start] == OPEN and data[last] == CLOSE):
            return False
    return True
