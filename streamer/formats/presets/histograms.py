"""Histograms and summaries, which each become three series: a rate, a median and a 99th percentile.

A reader gives each as one event. Its value is the count, and its entry in `Batch.histograms` comes
from a function below. `split` then makes the three events. The quantiles themselves are left to
the detector, because they depend on the point before, and a decoder keeps no state.
"""

import math
import struct
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from streamer.events import BUCKET_BYTES, MAX_BUCKETS, Batch, Indices, Kind, Mask, Records
from streamer.formats.records.rejects import Fault

MEDIAN, TAIL = 0.5, 0.99
_pack_summary = struct.Struct("<2d2Q").pack
_LEVELS, _NO_ENTRY = np.array([math.nan, MEDIAN, TAIL]), np.array([None])
# The kind of the first event that each kind gives. For a histogram, that is its count.
_COUNTS = {
    Kind.HISTOGRAM: Kind.COUNTER,
    Kind.DELTA_HISTOGRAM: Kind.GAUGE,
    Kind.SUMMARY: Kind.COUNTER,
}
_RATE_KINDS = np.array([_COUNTS.get(kind, kind) for kind in Kind], np.int8)
UNORDERED = "The bounds of the buckets are not numbers in rising order."
MISMATCHED = "The counts of the buckets do not match their bounds in number."
BAD_COUNT = "A count is negative, or past 64 bits."


def bad_histogram(detail: str) -> Fault:
    return Fault("bad_histogram", detail)


def pack_bounds(bounds: Sequence[float]) -> bytes:
    """The upper bounds of buckets. Raises Fault."""
    if not all(lower <= upper for lower, upper in pairwise([-math.inf, *bounds])):
        raise bad_histogram(UNORDERED)
    return array("d", bounds).tobytes()


def pack_counts(counts: Sequence[int]) -> bytes:
    """Raises Fault."""
    try:
        return array("Q", counts).tobytes()
    except OverflowError:
        raise bad_histogram(BAD_COUNT) from None


def buckets(bounds: bytes, counts: bytes) -> bytes:
    """A histogram from its packed bounds and counts. Raises Fault.

    It is empty if there are too few buckets for a quantile. Of too many, neighbours are merged.
    """
    if len(bounds) != len(counts) and counts:
        raise bad_histogram(MISMATCHED)
    if 2 * len(counts) <= BUCKET_BYTES * MAX_BUCKETS:
        return bounds + counts if 2 * len(counts) > BUCKET_BYTES else b""
    uppers, sizes = np.frombuffer(bounds, "<f8"), np.frombuffer(counts, "<u8")
    starts = np.arange(0, len(sizes), -(-len(sizes) // MAX_BUCKETS))
    ends = np.append(starts[1:], len(sizes))
    return bytes(uppers[ends - 1]) + bytes(np.add.reduceat(sizes, starts))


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
        raise bad_histogram(BAD_COUNT) from None


def split(batch: Batch, packed: Records, series: Indices, keys: Records, labels: Records) -> Batch:
    """Put three events in the place of each histogram. A quantile's value is its level.

    `packed` has an entry for each event. The keys and labels are those at the event's `series` in
    the last two arrays. `keys` has three columns, of which other events use only the first.
    """
    assert batch.kinds is not None
    present = np.ones((len(batch), 3), np.bool_)
    present[:, 1:] = _has_quantiles(packed, batch.kinds)
    places, parts = np.divmod(np.flatnonzero(present), 3)
    series, first = series.take(places), parts == 0
    batch = replace(batch, labels=None, histograms=None).select(
        places, keys.take(3 * series + parts).tolist()
    )
    assert batch.kinds is not None
    return replace(
        batch,
        values=np.where(first, batch.values, _LEVELS.take(parts)),
        kinds=np.where(first, _RATE_KINDS.take(batch.kinds), batch.kinds),
        labels=labels.take(series).tolist(),
        histograms=np.append(packed, _NO_ENTRY).take(np.where(first, -1, places)).tolist(),
    )


def three_keys(key: str) -> tuple[str, ...]:
    name, brace, labels = key.partition("{")
    return tuple(f"{name}_{suffix}{brace}{labels}" for suffix in ("rate", "p50", "p99"))


def _has_quantiles(packed: Records, kinds: Records) -> Mask:
    """For each event, whether it has a median, and whether it has a 99th percentile."""
    present = np.repeat(packed.astype(np.bool_), 2).reshape(-1, 2)
    summaries = np.flatnonzero(kinds == Kind.SUMMARY)
    quantiles = np.frombuffer(b"".join(packed[summaries].tolist()), "<f8").reshape(-1, 4)
    present[summaries] = np.isfinite(quantiles[:, :2])
    return present
