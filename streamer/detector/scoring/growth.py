"""Adding rows to a pool's arrays without copying those that they have.

A large array lies in a memory mapping of its own. Linux extends that by moving page tables, so the
old and the new array are never in memory together.
"""

import math
import mmap
from contextlib import suppress

import numpy as np

from streamer.events import Records

MAPPED_BYTES = 1 << 22  # A smaller array is simply copied.
HUGE_PAGE = 1 << 21


def grow(arrays: dict[str, Records], rows: int) -> None:
    """Replace each array by one of so many rows, of which the new ones are zeros.

    An array is copied if anything but this dictionary refers to it.
    """
    for name in list(arrays):
        row, held = np.dtype((arrays[name].dtype, arrays[name].shape[1:])), len(arrays[name])
        size = math.ceil(rows * row.itemsize / HUGE_PAGE) * HUGE_PAGE
        if isinstance(memory := getattr(arrays[name].base, "obj", None), mmap.mmap):
            arrays[name] = np.zeros(0)
            # A mapping that is in use refuses to move, and macOS cannot extend one at all.
            with suppress(BufferError, SystemError):
                memory.resize(size)
                held = rows
            arrays[name] = np.frombuffer(memory, row, held)
        if held < rows:
            larger = np.frombuffer(_map(size), row, rows) if size >= MAPPED_BYTES else None
            larger = np.zeros(rows, row) if larger is None else larger
            larger[:held].view(np.uint8)[:] = arrays[name].view(np.uint8)
            arrays[name] = larger


def _map(size: int) -> mmap.mmap:
    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    # Huge pages save most page faults and most misses of the TLB. Not every system has them.
    with suppress(AttributeError, OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)
    return memory
