"""A seeded fuzzer for the bus's two parsers. `python -m tests.bus.client.fuzz` runs it at length.

It damages sound input, and then mends the checksum, so that the damage reaches the parser. A parser
may refuse with its own error, or give a result that can be used. Anything else is a fault.
"""

import argparse
import itertools
import random
import time
import zlib
from collections import Counter
from typing import get_origin

import msgspec
from crc32c import crc32c
from kafka import TopicPartition
from kafka.consumer.fetcher import Fetcher
from kafka.record import MemoryRecords
from kafka.record.memory_records import MemoryRecordsBuilder

from streamer.bus.client.batches import Malformed, committed_batches, next_offset
from streamer.bus.client.positions import Position
from streamer.bus.client.records import KafkaRecord, ReadLimits, pieces
from streamer.bus.routing.pacing import SourceReport
from streamer.bus.routing.packets import Bulletin
from streamer.bus.state import entries
from streamer.errors import StreamerError

SOURCE = TopicPartition("events", 3)
NASTY = [b"\x00", b"\x01", b"\x7f", b"\x80", b"\xff", b"\xff" * 4, b"\xff" * 9 + b"\x01"]
NASTY += [b"\xfe" + b"\xff" * 8 + b"\x01", b"\x80" * 12, b"\x7f\xff\xff\xff", b"\x91" * 2000]
NASTY += [b"\xdd\x7f\xff\xff\xff", b"\xdf\x7f\xff\xff\xff", b"\xcf" + b"\xff" * 8, b"\xd6\xff"]
OLD_MANIFEST = {"input_topic": "in", "input_offset": 7, "routed_offset": 8, "routed": False}
OLD_MANIFEST |= {"history_end": 9, "reading": {"format": "native"}, "head": b"head"}
AT, HISTORY = Position(7, "id", 2), entries.History(9, True)
# The key, the type, the format and the content of each kind of state record.
ENTRIES = [
    (
        b"manifest",
        entries.Manifest,
        2,
        entries.Manifest("in", AT, AT, True, HISTORY, {"a": [1]}, b""),
    ),
    (b"manifest", entries.Manifest, 1, OLD_MANIFEST),
    (b"source/0", entries.SourceProgress, 1, entries.SourceProgress(AT, HISTORY)),
    (b"progress", dict[int, int], 1, {0: 7, 1: 8}),
    (b"bulletin", Bulletin, 1, Bulletin([SourceReport(0, 7)], "id", 4, 100)),
    (b"published", Position, 1, AT),
    (b"tick/0", entries.Tick, 1, entries.Tick(7, 1.7e9, False)),
    (b"limit/1", entries.MemoryLimit, 1, entries.MemoryLimit(7, 10**9)),
    (b"handover/0", entries.Handover, 1, entries.Handover(7, 9, True, "id")),
    (b"time", float, 1, 1.7e9),
    (b"forget", str, 1, "key"),
]


def built(batches, magic=2):
    """Each batch is a codec, and records of a time, a key, a value and headers."""
    frames, offset = [], 0
    for codec, records in batches:
        builder = MemoryRecordsBuilder(magic, codec, 1 << 30)
        for record in records:
            builder.append(*record)
        builder.close()
        frames.append(offset.to_bytes(8) + bytes(builder.buffer())[8:])
        offset += len(records) + 5
    return frames


def ours(data, limits=None, aborted=()):
    read = pieces(SOURCE, committed_batches(data, aborted), limits or ReadLimits())
    return [records.record(place) for records, _, _ in read for place in range(len(records))]


def theirs(data):
    records = Fetcher.PartitionRecords(0, SOURCE, MemoryRecords(data)).take()
    return [KafkaRecord(*(getattr(each, name) for name in KafkaRecord._fields)) for each in records]


def damaged(dice, data):
    data = bytearray(data)
    for _ in range(dice.choice([1, 1, 1, 2, 5])):
        at, other = dice.randrange(len(data) + 1), dice.randrange(len(data) + 1)
        new = dice.choice([dice.choice(NASTY), dice.randbytes(1), data[other : other + 9], b""])
        data[at : at + dice.choice([len(new), len(new), 0, 1, 7, len(data)])] = new
    return bytes(data)


def try_batches(dice):
    def field():
        return dice.choice(
            [None, b"", dice.randbytes(dice.randrange(9)), bytes(dice.randrange(300))]
        )

    def record():
        headers = [("name", field() or b"") for _ in range(dice.choice([0, 0, 2]))]
        return dice.randrange(2**41), field(), field(), headers

    batches = [
        (dice.choice([0, 0, 0, 1, 2, 3, 4]), [record() for _ in range(dice.randint(1, 6))])
        for _ in range(dice.randint(1, 3))
    ]
    frames = built(batches)
    limits = ReadLimits(dice.choice([16, 100, 1 << 20]), dice.choice([1, 3, 99]))
    assert ours(b"".join(frames), limits) == theirs(b"".join(frames))
    place = dice.randrange(len(frames))
    frame = damaged(dice, frames[place])
    if dice.random() < 0.9:
        length, checksum = max(0, len(frame) - 12).to_bytes(4), crc32c(frame[21:]).to_bytes(4)
        frame = frame[:8] + length + frame[12:17] + checksum + frame[21:]
    data = b"".join([*frames[:place], frame, *frames[place + 1 :]])
    next_offset(data)
    try:
        ours(data, limits._replace(record_bytes=dice.choice([20, 1 << 20])))
    except Malformed:
        return "refused"
    return "read"


def try_entries(dice):
    key, kind, version, content = dice.choice(ENTRIES)
    body = damaged(dice, msgspec.msgpack.encode(content))
    sealed = msgspec.msgpack.encode((version, zlib.crc32(body), body))
    try:
        entry = entries.unseal(damaged(dice, sealed) if dice.random() < 0.2 else sealed, kind, key)
    except StreamerError as error:
        assert key.decode() in str(error)
        return "refused"
    assert isinstance(entry, get_origin(kind) or kind)
    sealed = entries.seal(entry)
    assert entries.seal(entries.unseal(sealed, kind, key)) == sealed
    return "read"


def fuzz(attempt, seeds):
    results = Counter()
    for seed in seeds:
        try:
            results[attempt(random.Random(seed))] += 1
        except BaseException as error:
            error.add_note(f"The seed was {seed}.")
            raise
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=180, help="For each parser.")
    parser.add_argument("--seed", type=int, default=0, help="The first.")
    arguments = parser.parse_args()
    for attempt in (try_batches, try_entries):
        end = time.monotonic() + arguments.seconds
        seeds = itertools.takewhile(
            lambda _, end=end: time.monotonic() < end, itertools.count(arguments.seed)
        )
        print(attempt.__name__, dict(fuzz(attempt, seeds)), flush=True)


if __name__ == "__main__":
    main()
