"""Growing, copying and sharing out the arrays in which series are kept."""

import numpy as np

from streamer.events import Indices, Records


class Places:
    """Hands out the indices of an array, reusing those that were given back."""

    def __init__(self) -> None:
        self.size = 0
        self.free: list[int] = []

    def __len__(self) -> int:
        return self.size - len(self.free)

    def take(self, count: int) -> Indices:
        kept = max(0, len(self.free) - count)
        reused, start = self.free[kept:], self.size
        del self.free[kept:]
        self.size += count - len(reused)
        return np.concatenate([np.array(reused, np.int64), np.arange(start, self.size)])

    def give_back(self, indices: Indices) -> None:
        self.free += indices[::-1].tolist()


def with_room(array: Records, size: int) -> Records:
    """The array, or a longer copy that ends in zeros."""
    if size <= len(array):
        return array
    longer = np.zeros(max(size, 2 * len(array)), array.dtype)
    raw(longer)[: len(array)] = raw(array)
    return longer


def raw(array: Records) -> Records:
    """Records as plain bytes, which NumPy copies many times faster than field by field."""
    return array.view(f"V{array.itemsize}")


def runs(numbers: Records) -> list[Indices]:
    """For each distinct number, the indices at which it occurs, in order."""
    if not len(numbers):
        return []
    if not np.count_nonzero(numbers != numbers[0]):
        return [np.arange(len(numbers))]
    order = np.argsort(numbers, kind="stable")
    ordered = numbers[order]
    return np.split(order, np.flatnonzero(ordered[1:] != ordered[:-1]) + 1)
