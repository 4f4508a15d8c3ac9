"""Damages snapshots at random: `python -m tests.detector.snapshots.fuzzer SECONDS [FIRST_SEED]`.

Checksums catch damaged bytes, so most cases change the content and then seal it again, as a faulty
writer would. `load` must refuse each with a `StreamerError`, or give a detector that works. The
numbers inside a model's arrays are left alone: only the checksum can vouch for those.
"""

import logging
import math
import sys
import time
import traceback
from collections import Counter
from dataclasses import replace
from functools import cache
from random import Random

import lz4.block
import msgpack
import numpy as np
from crc32c import crc32c

from streamer.detector import snapshots
from streamer.detector.snapshots.contents import JOURNAL, MODELS, BlockEntry
from streamer.errors import StreamerError
from tests.detector.format1.scenes import EVERY_MODEL, MODELS_END
from tests.detector.streams import batch

ODD = [None, True, -1, 0, 1, 2, 7, 300, 2**15, 2**31, 2**62, 2**64 - 1, 0.5, float("nan")]
ODD += ["", "x", "O", "<f8", "|V8", "normal", b"", b"\0" * 8, [], [[]], [0], ["x"], {}, {"x": 1}]


@cache
def originals():
    """A snapshot of each format, and some events that follow them."""
    old, detector = EVERY_MODEL.stored(), EVERY_MODEL.load()
    detector.feed(batch(["new", "kde-supplied/new"], [MODELS_END] * 2, [1, 2], [{}, {"load": 1}]))
    keys = detector.keys()
    events = batch(keys, [MODELS_END + 60] * len(keys), [99] * len(keys), [{"load": 1}] * len(keys))
    draft = snapshots.Draft(detector)
    draft.advance(math.inf)
    models = draft.set_aside()
    detector.feed(events)  # These go into the journal.
    head, chunks, _ = draft.finish()
    later = replace(events, times=events.times + 60)
    return [(old["head"], old["chunks"]), (head, models | chunks)], later


def scramble(data, random):
    data, place = bytearray(data), random.randrange(len(data) + 1)
    data[place : place + random.choice([0, 1, 1, 1, 8, len(data)])] = random.randbytes(
        random.choice([0, 1, 1, 1, 8])
    )
    return bytes(data)


def mutate(value, random):
    """Change, drop or repeat one part of a decoded msgpack value, at any depth."""
    if isinstance(value, list | dict) and value and random.random() < 0.93:
        where = random.choice(list(value) if isinstance(value, dict) else range(len(value)))
        roll = random.random()
        if roll < 0.06:
            del value[where]
        elif roll < 0.12 and isinstance(value, list):
            value.insert(where, random.choice(value))
        else:
            value[where] = mutate(value[where], random)
        return value
    if isinstance(value, bytes) and random.random() < 0.9:
        return scramble(value, random)
    if type(value) is int and value < 2**62 and random.random() < 0.5:
        return value + random.choice([-1, 1, 2])
    return random.choice(ODD)


def mutate_block(block, random):
    names, series, arrays, *tallies = block  # Format 1 has no tallies.
    match random.randrange(5):
        case 0:
            names = msgpack.packb(mutate(msgpack.unpackb(names), random))
        case 1:
            series = scramble(series, random)
        case 2 if arrays:
            arrays[-1] = (arrays[-1] * 9)[: random.randrange(9 * len(arrays[-1]))]
        case 3:
            tallies = [mutate([random.randbytes(40)] * len(msgpack.unpackb(names)[0]), random)]
        case _:
            return mutate([names, series, [b""] * random.randrange(4)], random)
    return [names, series, arrays, *tallies]


def mutate_models(arrays, random):
    size = len(arrays[-1])
    return [*arrays[:-1], *[(arrays[-1] * 9)[: random.randrange(9 * size)]] * random.randrange(3)]


def mutate_journal(changes, random):
    change = random.choice(changes)
    columns = list(change[2].values())
    if columns and random.random() < 0.6:
        column = random.choice(columns)
        if random.random() < 0.5:
            column[0] = mutate(column[0], random)
        else:
            column[1] = column[1][: random.randrange(len(column[1]) + 1)]
    else:
        place = random.randrange(2)  # Its action, or its rows.
        change[place] = mutate(change[place], random)
    return changes


def reseal(sealed, change, random):
    """The envelope with a changed body and a checksum to match, and that checksum."""
    magic, version, _, body = msgpack.unpackb(sealed)
    if random.random() < 0.05:
        body = scramble(body[:6], random)[:6] + body[6:]  # LZ4 starts with the length.
    else:
        content = change(msgpack.unpackb(lz4.block.decompress(body)), random)
        body = lz4.block.compress(msgpack.packb(content))
    return msgpack.packb([magic, version, crc32c(body), body]), crc32c(body)


def damaged(seed):
    random = Random(seed)
    head, chunks = random.choice(originals()[0])
    name, roll = random.choice(sorted(chunks)), random.random()
    if roll < 0.05:
        return scramble(head, random), chunks
    if roll < 0.1:
        return head, chunks | {name: scramble(chunks[name], random)}
    if roll < 0.6:
        return reseal(head, mutate, random)[0], chunks
    change = (
        mutate_models if MODELS in name else mutate_journal if JOURNAL in name else mutate_block
    )
    chunk, checksum = reseal(chunks[name], change, random)
    magic, version, _, body = msgpack.unpackb(head)
    content = msgpack.unpackb(lz4.block.decompress(body))
    for entry in content["blocks"]:
        entry[4] = checksum if name == BlockEntry(*entry).chunks()[0] else entry[4]
    body = lz4.block.compress(msgpack.packb(content))
    return msgpack.packb([magic, version, crc32c(body), body]), chunks | {name: chunk}


def attempt(seed):
    """Whether this seed's snapshot was refused or worked. Anything else raises."""
    head, chunks = damaged(seed)
    try:
        detector = snapshots.load(head, chunks)
    except StreamerError:
        return "refused"
    keys = detector.keys()
    assert len(set(keys)) == len(keys) == sum(detector.census()[:2])
    with np.errstate(all="ignore"):
        msgpack.packb([alert.labels for alert in detector.feed(originals()[1]).alerts])
        for hours in (1, 2, 10_000):
            detector.tick(MODELS_END + 3600 * hours * (seed % 8 == 0))
    snapshot = snapshots.dump(detector)
    assert snapshots.load(snapshot.head, chunks | snapshot.chunks).keys() == detector.keys()
    return "worked"


if __name__ == "__main__":
    logging.disable()
    end, seed = time.monotonic() + float(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0
    results = Counter()
    while time.monotonic() < end:
        try:
            result = attempt(seed)
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            result = f"{type(error).__name__} in {frame.name}, line {frame.lineno}"
            if result not in results:
                print(f"Seed {seed}: {result}: {str(error)[:200]}", flush=True)
        results[result] += 1
        seed += 1
    print(dict(results))
    sys.exit(bool(results.keys() - {"refused", "worked"}))
