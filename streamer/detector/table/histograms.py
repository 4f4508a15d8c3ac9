"""Gives the points of histograms their values, from the tallies that the table keeps for them.

The intake has passed each such event on as a point whose value is the level of a quantile. Few
series have a tally, so the table holds each as bytes, and they are unpacked only for the kernel.
"""

import numpy as np

from streamer.detector.series.points import Note
from streamer.detector.series.quantiles import (
    Bucket,
    BucketTally,
    QuantileEstimate,
    estimate_quantiles,
)
from streamer.detector.table.arrays import raw
from streamer.detector.table.table import Table
from streamer.detector.writers.storage import OpenRosters
from streamer.events import BUCKET_BYTES, MAX_BUCKETS, Batch, Floats, Kind, Mask, Records
from streamer.structured import offset

TALLY_BYTES, HEAD_BYTES = BucketTally.dtype.itemsize, offset(BucketTally, "buckets")
PART = 256  # The tallies of this many points are unpacked at a time.


def take_histograms(
    table: Table,
    batch: Batch,
    points: Records,
    notes: Records,
    muted: Mask,
    rosters: OpenRosters | None,
) -> tuple[Records, Mask, Floats]:
    """The points that are left to score, which are muted, and the margins below and above each.

    A histogram with too few observations loses its point, and its event gets a note. `muted` is
    empty if no point is.
    """
    assert batch.kinds is not None and batch.histograms is not None
    kinds = batch.kinds[points["event"]]
    counted = table.policies["bucket"][points["group"]] > 0
    places = np.flatnonzero((kinds >= Kind.HISTOGRAM) & ~counted)
    events = points["event"][places]
    estimates = np.zeros(len(places), QuantileEstimate.dtype)
    estimates["kind"], estimates["value"] = kinds[places], points["value"][places]
    estimates["muted"] = muted[places] if len(muted) else False
    packed = [batch.histograms[event] or b"" for event in events.tolist()]
    before = None
    if rosters:
        for name in ("shared", "waits", "baseline"):
            estimates[name] = rosters.turns[name][events]
        before = rosters.baselines and [rosters.baselines.get(e, b"") for e in events.tolist()]
    for start in range(0, len(places), PART):
        part = slice(start, start + PART)
        given = packed[part] + (before[part] if before else [])
        _estimate(table, points["slot"][places[part]], given, estimates[part])
    margins = np.zeros((len(points), 2))
    margins[places, 0], margins[places, 1] = estimates["below"], estimates["above"]
    points["value"][places] = estimates["value"]
    skips = estimates["note"]
    skips[(skips == 0) & ~np.isfinite(estimates["value"])] = Note.FEW_OBSERVATIONS
    notes[events] |= skips.astype(notes.dtype)
    kept = np.ones(len(points), np.bool_)
    kept[places] = skips == 0
    return raw(points)[kept].view(points.dtype), muted[kept] if len(muted) else muted, margins[kept]


def compile_quantiles() -> None:
    """Compile now, so that the first histogram need not wait for it."""
    _run(np.zeros(0, BucketTally.dtype), np.zeros(0, QuantileEstimate.dtype), [])


def _estimate(table: Table, slots: Records, packed: list[bytes], estimates: Records) -> None:
    slots, estimates["tally"] = np.unique(slots, return_inverse=True)
    stored = [(tally or b"").ljust(TALLY_BYTES, b"\0") for tally in table.tallies[slots].tolist()]
    tallies = np.frombuffer(data := bytearray().join(stored), BucketTally.dtype)
    _run(tallies, estimates, packed)
    starts = TALLY_BYTES * np.arange(len(slots))
    ends = starts + HEAD_BYTES + Bucket.dtype.itemsize * tallies["size"]
    spans, view = zip(starts.tolist(), ends.tolist(), strict=True), memoryview(data)
    table.tallies[slots] = np.array([view[start:end].tobytes() for start, end in spans], object)


def _run(tallies: Records, estimates: Records, packed: list[bytes]) -> None:
    """`packed` has a histogram for each estimate, and may then have the one before for each."""
    whole = [each if len(each) % BUCKET_BYTES == 0 else b"" for each in packed]
    sizes = np.fromiter(map(len, whole), np.int64, len(whole)) // BUCKET_BYTES
    starts, count = 2 * (sizes.cumsum() - sizes), len(estimates)
    estimates["start"], estimates["size"] = starts[:count], sizes[:count]
    if len(packed) > count:
        estimates["last_start"], estimates["last_size"] = starts[count:], sizes[count:]
    words = np.frombuffer(b"".join(whole), "<f8")
    new, scratch = np.empty((2, 2 * MAX_BUCKETS), Bucket.dtype)
    estimate_quantiles(tallies, estimates, words, words.view("<u8"), new, scratch)
