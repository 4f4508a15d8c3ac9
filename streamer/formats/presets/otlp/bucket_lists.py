"""Packs the lists of each histogram or summary into its entry for `Batch.histograms`."""

import math
from itertools import pairwise

import numpy as np

from streamer.compile.jit import entry, kernel
from streamer.events import MAX_BUCKETS, Floats, Indices, Records
from streamer.formats.presets.histograms import (
    BAD_COUNT,
    MEDIAN,
    MISMATCHED,
    TAIL,
    UNORDERED,
    bad_histogram,
    buckets,
)
from streamer.formats.presets.otlp.data_points import EXPONENTIAL, HISTOGRAM, DataPoint, DataPoints
from streamer.formats.records.rejects import Sieve
from streamer.structured import Rows

_FLAWS = (None, UNORDERED, MISMATCHED, "The scale is not from -10 to 20.", BAD_COUNT)
_, IS_UNORDERED, IS_MISMATCHED, HAS_BAD_SCALE, HAS_BAD_COUNT = range(len(_FLAWS))
FINEST = 10  # Up to this scale, the bounds of exponential buckets come from these two tables.
_ROOTS = np.array([2.0 ** (step / 2**FINEST) for step in range(2**FINEST)])
_POWERS = np.array([2.0**exponent for exponent in range(-1075, 1024)])


def pack_buckets(points: DataPoints, sieve: Sieve) -> Records:
    """An object for each point. Those that cannot be packed are struck."""
    rows, words = points.rows, points.words
    for row, fault in points.flaws.items():
        sieve.strike(row, fault)
    # A point has at most a bucket for each of its words, and two more.
    packed = np.empty(2 * (len(words) + 2 * len(rows)), np.uint64)
    ends, flaws = np.zeros(len(rows) + 1, np.int64), np.zeros(len(rows), np.int64)
    _pack_all(rows, words, words.view(np.float64), packed, packed.view(np.float64), ends, flaws)
    sieve.require(flaws == 0, lambda row: bad_histogram(str(_FLAWS[flaws[row]])))
    data = packed[: ends[-1]].tobytes()
    entries = [data[start:end] for start, end in pairwise((8 * ends).tolist())]
    for row in np.flatnonzero(np.diff(ends) > 2 * MAX_BUCKETS).tolist():
        half = len(entries[row]) // 2
        entries[row] = buckets(entries[row][:half], entries[row][half:])
    return np.fromiter(entries, object, len(entries))


@entry
def _pack_all(
    points: Rows[DataPoint],
    words: Records,
    floats: Floats,
    packed_words: Records,
    packed_floats: Floats,
    ends: Indices,
    flaws: Indices,
) -> None:
    """The words and the floats are two views of the same memory, both in and out."""
    for row in range(len(ends) - 1):
        point, at, size = points[row], ends[row], 0
        if point.shape >= HISTOGRAM:
            own, own_floats = words[point.word :], floats[point.word :]
            counts, bounds = packed_words[at:], packed_floats[at:]
            if point.shape == HISTOGRAM:
                size, flaws[row] = _explicit(point, own, own_floats, counts, bounds)
            elif point.shape == EXPONENTIAL:
                size, flaws[row] = _exponential(point, own, counts, bounds)
            else:
                size, flaws[row] = _summary(point, own_floats, counts, bounds)
        ends[row + 1] = at + 2 * size


# Each of the next three writes some bounds, and then as many counts. It returns that size, which is
# 0 if there are too few buckets for a quantile, and a flaw.


@kernel
def _explicit(
    point: DataPoint, words: Records, floats: Floats, counts: Records, bounds: Floats
) -> tuple[int, int]:
    last, size, lower = point.first_size, point.second_size, -math.inf
    for index in range(last):
        if not lower <= floats[index]:
            return 0, IS_UNORDERED
        lower = bounds[index] = floats[index]
    if size < 2 or size != last + 1:
        return 0, IS_MISMATCHED if size and size != last + 1 else 0
    bounds[last] = math.inf
    _copy(words[last:], counts[size:], size)
    return size, 0


@kernel
def _exponential(
    point: DataPoint, words: Records, counts: Records, bounds: Floats
) -> tuple[int, int]:
    """A bucket starts at the bound before it, so an empty one marks where each side starts."""
    if not -10 <= point.scale <= 20:
        return 0, HAS_BAD_SCALE
    above, below = point.first_size - 1, point.second_size
    zero = below + 1 if below else 0  # The place of the bucket for zeros.
    size = zero + 2 + above
    for index in range(zero):
        bounds[index] = -_edge(point.negative_offset + below - index, point.scale)
        counts[size + index] = words[above + below + 1 - index] if index else np.uint64(0)
    bounds[zero], counts[size + zero], counts[size + zero + 1] = 0.0, words[0], 0
    edges = bounds[zero + 1 :]
    for index in range(above + 1):
        edges[index] = _edge(point.positive_offset + index, point.scale)
    _copy(words[1:], counts[size + zero + 2 :], above)
    return size, 0


@kernel
def _edge(index: int, scale: int) -> float:
    """Where the bucket with this index starts. One edge has the same bits at every scale."""
    finer = max(scale - FINEST, 0)
    steps = (index << max(FINEST - scale, 0)) >> finer
    exponent, rest = steps >> FINEST, index & ((1 << finer) - 1)
    if exponent >= 1023:
        return 2.0**1023
    edge: float = _ROOTS[steps & (2**FINEST - 1)] * _POWERS[max(exponent + 1075, 0)]
    return edge * 2.0 ** (rest / (1 << scale)) if rest else edge


@kernel
def _summary(point: DataPoint, floats: Floats, counts: Records, bounds: Floats) -> tuple[int, int]:
    """A quantile that is missing becomes NaN."""
    if not 0 <= point.value < 2.0**64:
        return 0, HAS_BAD_COUNT
    bounds[0] = bounds[1] = math.nan
    for index in range(0, point.first_size, 2):
        if floats[index] in (MEDIAN, TAIL) and not math.isnan(floats[index + 1]):
            bounds[int(floats[index] == TAIL)] = floats[index + 1]
    counts[2] = counts[3] = np.uint64(point.value)
    return 2, 0


@kernel
def _copy(source: Records, target: Records, size: int) -> None:
    for index in range(size):
        target[index] = source[index]
