"""Histograms and summaries, which each become three series: a rate, a median and a 99th percentile.

A reader gives each as one event. Its value is the count, and its entry in `Batch.histograms` comes
from a function below. `Splitter` then makes the three events. The quantiles themselves are left to
the detector, because they depend on the point before, and a decoder keeps no state.
"""

import math
import struct
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from streamer.events import BUCKET_BYTES, MAX_BUCKETS, Batch, Kind
from streamer.formats.records.columns import flatten
from streamer.formats.records.rejects import Fault
from streamer.formats.records.series import Memo

MEDIAN, TAIL = 0.5, 0.99
_pack_summary = struct.Struct("<2d2Q").pack


def bad_histogram(detail: str) -> Fault:
    return Fault("bad_histogram", detail)


def pack_bounds(bounds: Sequence[float]) -> bytes:
    """The upper bounds of buckets. Raises Fault."""
    if not all(lower <= upper for lower, upper in pairwise([-math.inf, *bounds])):
        raise bad_histogram("The bounds of the buckets are not numbers in rising order.")
    return array("d", bounds).tobytes()


def pack_counts(counts: Sequence[int]) -> bytes:
    """Raises Fault."""
    try:
        return array("Q", counts).tobytes()
    except OverflowError:
        raise bad_histogram("A bucket's count is negative, or past 64 bits.") from None


def buckets(bounds: bytes, counts: bytes) -> bytes:
    """A histogram from its packed bounds and counts. Raises Fault.

    It is empty if there are too few buckets for a quantile. Of too many, neighbours are merged.
    """
    if len(bounds) != len(counts) and counts:
        raise bad_histogram("The counts of the buckets do not match their bounds in number.")
    if 2 * len(counts) <= BUCKET_BYTES * MAX_BUCKETS:
        return bounds + counts if 2 * len(counts) > BUCKET_BYTES else b""
    uppers, sizes = np.frombuffer(bounds, "<f8"), np.frombuffer(counts, "<u8")
    starts = np.arange(0, len(sizes), -(-len(sizes) // MAX_BUCKETS))
    ends = np.append(starts[1:], len(sizes))
    return bytes(uppers[ends - 1]) + bytes(np.add.reduceat(sizes, starts))


def exponential(
    scale: int, zeros: int, positive: tuple[int, list[int]], negative: tuple[int, list[int]]
) -> bytes:
    """Each side is the index of its first bucket, and the counts from there on. Raises Fault."""
    if not -10 <= scale <= 20:
        raise bad_histogram(f"The scale is {scale}, not from -10 to 20.")
    (start, above), (negative_start, below) = positive, negative
    edges = _edges if len(above) + len(below) > MAX_BUCKETS else _usual_edges
    bounds = edges(scale, start, len(above), negative_start, len(below))
    # A bucket starts at the bound before it, so an empty one marks where each side starts.
    counts = [0, *reversed(below), zeros, 0, *above] if below else [zeros, 0, *above]
    return buckets(bounds, pack_counts(counts))


def _edges(scale: int, start: int, above: int, negative_start: int, below: int) -> bytes:
    def side(first: int, count: int) -> list[float]:
        exponents = (index * 2.0**-scale for index in range(first, first + count + 1))
        return [2.0 ** min(exponent, 1023) for exponent in exponents]

    negatives = [-edge for edge in reversed(side(negative_start, below))]
    return pack_bounds([*(negatives if below else ()), 0.0, *side(start, above)])


_usual_edges = lru_cache(1 << 13)(_edges)


def summary(count: int, quantiles: Iterable[Any]) -> bytes:
    """Each of `quantiles` has a `quantile` and a `value`. One that is missing becomes NaN."""
    median = tail = math.nan
    for each in quantiles:
        if (value := each.value) is None:
            continue
        if (level := each.quantile) == MEDIAN:
            median = value
        elif level == TAIL:
            tail = value
    try:
        return _pack_summary(median, tail, count, count)
    except struct.error:
        raise bad_histogram("The summary's count is negative, or past 64 bits.") from None


class Splitter:
    def __init__(self) -> None:
        self._keys = Memo(_three_keys)

    def split(self, batch: Batch) -> Batch:
        """Put three events in the place of each histogram. A quantile's value is its level."""
        if batch.histograms is None or batch.kinds is None:
            return batch
        whole = batch.kinds >= Kind.HISTOGRAM
        if whole.all():
            keys = flatten(map(self._keys.__getitem__, batch.keys))
        else:
            known, pairs = self._keys, zip(batch.keys, whole.tolist(), strict=True)
            keys = flatten([known[key] if splits else (key,) for key, splits in pairs])
        sizes = 1 + 2 * whole
        rates = (sizes.cumsum() - sizes)[whole]
        kinds, values = np.repeat(batch.kinds, sizes), np.repeat(batch.values, sizes)
        values[rates + 1], values[rates + 2] = MEDIAN, TAIL
        kinds[rates] = np.where(kinds[rates] == Kind.DELTA_HISTOGRAM, Kind.GAUGE, Kind.COUNTER)
        histograms = np.repeat(_objects(batch.histograms), sizes)
        absent = _absent_quantiles(histograms[rates], batch.kinds[whole])
        histograms[rates] = None
        places = np.repeat(np.arange(len(sizes)), sizes)
        batch = replace(
            replace(batch, labels=None, histograms=None).select(places, keys),
            values=values,
            kinds=kinds,
            labels=batch.labels and np.repeat(_objects(batch.labels), sizes).tolist(),
            histograms=histograms.tolist(),
        )
        if not absent.any():
            return batch
        return batch.select(np.delete(np.arange(len(keys)), (rates[:, None] + [1, 2])[absent]))


def _three_keys(key: str) -> tuple[str, ...]:
    name, brace, labels = key.partition("{")
    return tuple(f"{name}_{suffix}{brace}{labels}" for suffix in ("rate", "p50", "p99"))


def _objects(column: Sequence[object]) -> np.ndarray:
    return np.fromiter(column, object, len(column))


def _absent_quantiles(histograms: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """For each histogram, whether it has no median, and whether it has no 99th percentile."""
    absent = np.repeat(~histograms.astype(np.bool_), 2).reshape(-1, 2)
    summaries = np.flatnonzero(kinds == Kind.SUMMARY)
    packed = b"".join(histograms[summaries].tolist())
    absent[summaries] = ~np.isfinite(np.frombuffer(packed, "<f8").reshape(-1, 4)[:, :2])
    return absent
