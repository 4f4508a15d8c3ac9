"""Copying, converting and storing a detector."""

import copy
import pickle

import lz4.block
import msgpack
import numpy as np
from crc32c import crc32c

from benchmarks.scaling.fleets import keys_of, warmed
from benchmarks.scaling.harness import case
from streamer.detector import snapshots
from streamer.detector.snapshots import format1
from tests.detector.format1.scenes import AUTO


@case(1000)
def copies(series, timed):
    detector = warmed(series, 10)
    with timed("`deepcopy` of {} series"):
        copy.deepcopy(detector)
    with timed("`pickle` of {} series, there and back"):
        pickle.loads(pickle.dumps(detector))
    with timed("A new `alpha` for {} series"):
        detector.reconfigure(alpha=0.01)
    with timed("A new `window`, which {} series learn again"):
        detector.reconfigure(window=500)


@case(400)
def migration(series, timed):
    head, chunks = in_format1(series)
    with timed("Loading {} series that release 0.1.0 stored"):
        detector = snapshots.load(head, chunks)
    assert len(detector.keys()) >= series


def in_format1(series):
    """A snapshot with at least so many series, from copies of one block that the release wrote."""
    stored = AUTO.stored()
    head = _opened(stored["head"])
    group, _, generation, *_ = min(head["blocks"])
    _, records, arrays = _opened(stored["chunks"][f"{generation}.{group}.0.0"])
    records = np.frombuffer(records, format1.SERIES).copy()
    rows, count = len(arrays[0]) // format1.TRACK.itemsize, len(records)
    keys, chunks, head["blocks"] = keys_of(series + count), {}, []
    for block, first in enumerate(range(0, series, count)):
        names = msgpack.packb([keys[first : first + count], [None] * count])
        records["born"] = 1 + first + np.arange(count)
        sealed, checksum = _sealed([names, records.tobytes(), arrays])
        chunks[f"{generation}.{group}.{block}.0"] = sealed
        head["blocks"].append([group, block, generation, 1, checksum])
        records["row"] += rows
    return _sealed(head)[0], chunks


def _opened(sealed):
    return msgpack.unpackb(lz4.block.decompress(msgpack.unpackb(sealed)[-1]))


def _sealed(content):
    body = lz4.block.compress(msgpack.packb(content))
    return msgpack.packb(["streamer", 1, crc32c(body), body]), crc32c(body)
