"""Describing the fields of stored arrays, and matching them by name with those of today."""

from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from streamer.detector.scoring.pool import Pool
from streamer.detector.table.arrays import raw
from streamer.detector.table.nursery import Nursery
from streamer.errors import StreamerError
from streamer.events import Indices, Records


class Layout(NamedTuple):
    """One row of a stored array."""

    fields: Any  # its type, as the header of a .npy file describes it
    shape: tuple[int, ...] = ()

    @classmethod
    def of(cls, array: Records) -> "Layout":
        return cls(_describe(array.dtype), array.shape[1:])

    def dtype(self) -> np.dtype[Any]:
        """The type for which `np.frombuffer` gives the array back, with its shape."""
        return np.dtype((descr_to_dtype(self.fields), self.shape))


@cache
def _describe(dtype: np.dtype[Any]) -> Any:
    return dtype_to_descr(dtype)


def as_bytes(array: Records) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def copy_fields(into: Records, rows: Indices | slice, stored: Records) -> None:
    """Set these rows from the stored ones, field by field and at any depth.

    A field that was not stored is left as it is, which is zero in a new row. A stored field that
    no longer exists is dropped.
    """
    if into.shape[1:] != stored.shape[1:] or bool(into.dtype.names) != bool(stored.dtype.names):
        raise StreamerError(
            "The snapshot's arrays are laid out for another build of streamer. Use that build."
        )
    if not into.dtype.names:
        into[rows] = stored
    elif into.dtype == stored.dtype:
        raw(into)[rows] = raw(stored)
    else:
        for name in set(into.dtype.names).intersection(stored.dtype.names or ()):
            copy_fields(into[name], rows, stored[name])


def copy_arrays(pool: Pool | Nursery, rows: Indices, stored: Mapping[str, Records]) -> None:
    """Set these rows of each of the pool's arrays from the stored array of the same name."""
    for name, array in pool.arrays.items():
        if name in stored:
            copy_fields(array, rows, stored[name])
