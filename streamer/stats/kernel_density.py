"""A Gaussian kernel density estimate of a whole sample."""

import numpy as np
from numpy.typing import ArrayLike

from streamer.compile.jit import entry
from streamer.errors import StreamerError
from streamer.events import Floats
from streamer.models.kde.density import (
    SCRATCH,
    choose_widths,
    joint_density,
    kernel_weights,
    mode,
)
from streamer.stats.samples import as_finite

STARTS = 256  # the most points from which the search for a mode starts


class KernelDensity:
    """The density of `points`: values, or rows of a value and then its features.

    `bandwidth` is a number, or one per column; by default it comes from the data. `periods` has
    an entry per column: the length of the cycle for a feature that wraps around, and otherwise 0.

    >>> nights = [(5.5, 0), (5.7, 1), (6.5, 2), (6.4, 3), (6.8, 4), (8.6, 5), (8.7, 6)]
    >>> density = KernelDensity(nights, bandwidth=1)
    >>> round(float(density.pdf((6.8, 0))), 6), round(float(density.expected(5)), 3)
    (0.02048, 8.451)
    """

    def __init__(
        self,
        points: ArrayLike,
        bandwidth: ArrayLike | None = None,
        periods: ArrayLike | None = None,
    ) -> None:
        table = as_finite(points, "points")
        if table.ndim not in (1, 2) or not table.size:
            raise StreamerError("points must be values, or rows of a value and its features.")
        table = table.reshape(len(table), -1)
        self.periods = _per_column(0.0 if periods is None else periods, table, "periods")
        self._columns = self._wrapped(table).T.copy()
        self._scratch = np.empty(max(len(table), SCRATCH))
        self.bandwidth = _per_column(1.0 if bandwidth is None else bandwidth, table, "bandwidth")
        if bandwidth is None:
            _choose_widths(self._columns, self.bandwidth, self._scratch)
        if (self.bandwidth <= 0).any() or (self.periods < 0).any() or self.periods[0]:
            raise StreamerError("Bandwidths must be positive, and only features have periods.")

    def pdf(self, x: ArrayLike) -> Floats:
        """The joint density at values or, with features, at rows like the points."""
        queries, shape = self._queries(x, len(self._columns), "x")
        densities = np.empty(len(queries))
        _densities(self._columns, queries, self.bandwidth, self.periods, self._scratch, densities)
        return densities.reshape(shape)[()]

    def expected(self, features: ArrayLike = ()) -> Floats:
        """The most likely value at these features: the mode of that slice of the density."""
        queries, shape = self._queries(features, len(self._columns) - 1, "features")
        modes = np.empty(len(queries))
        _modes(self._columns, queries, self.bandwidth, self.periods, self._scratch, modes)
        return modes.reshape(shape)[()]

    def _queries(self, given: ArrayLike, width: int, name: str) -> tuple[Floats, tuple[int, ...]]:
        rows = as_finite(given, name)
        if width == 1 and (rows.ndim < 2 or rows.shape[-1] != 1):
            rows = rows[..., None]
        if rows.shape[-1:] != (width,):
            raise StreamerError(f"{name} must have {width} entries to a row, not {rows.shape}.")
        shape = rows.shape[:-1]
        return self._wrapped(rows.reshape(int(np.prod(shape)), width)), shape

    def _wrapped(self, rows: Floats) -> Floats:
        periods = self.periods[len(self.periods) - rows.shape[1] :]
        return np.mod(rows, periods, out=rows.copy(), where=periods > 0)


def _per_column(given: ArrayLike, table: Floats, name: str) -> Floats:
    array = as_finite(given, name)
    if array.shape not in ((), table.shape[1:]):
        raise StreamerError(f"{name} must be one number, or {table.shape[1]}: one per column.")
    return np.full(table.shape[1], array)


@entry
def _choose_widths(columns: Floats, widths: Floats, scratch: Floats) -> None:
    choose_widths(columns, columns.shape[1], widths, scratch)


@entry
def _densities(
    columns: Floats, queries: Floats, widths: Floats, periods: Floats, scratch: Floats, into: Floats
) -> None:
    size = columns.shape[1]
    for index in range(len(queries)):
        into[index] = joint_density(columns, size, queries[index], widths, periods, scratch)


@entry
def _modes(
    columns: Floats, queries: Floats, widths: Floats, periods: Floats, scratch: Floats, into: Floats
) -> None:
    size = columns.shape[1]
    for index in range(len(queries)):
        kernel_weights(columns[1:], size, queries[index], widths[1:], periods[1:], scratch[:size])
        into[index] = mode(columns[0], scratch[:size], widths[0], STARTS)
