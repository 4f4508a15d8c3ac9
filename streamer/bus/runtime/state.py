"""The records of the state topic and of the routed topic."""

import zlib
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec
from kafka import TopicPartition

from streamer.bus.runtime.transaction import Message
from streamer.errors import StreamerError

VERSION = 1
Stored = dict[bytes, bytes]  # a partition of the state topic, as compaction would leave it
Entry = TypeVar("Entry")

# Keys in a detector's partition of the state topic, and in the router's. Most take a suffix.
MANIFEST, CHUNK, TICK = b"manifest", b"chunk/", b"tick/"
HANDOVER, RESIDENTS, PROGRESS = b"handover/", b"residents/", b"progress"
# Keys in the routed topic, which say what the value is.
EVENTS, HISTORY, TIME, FORGET, ROUTE = b"events", b"history", b"time", b"forget", b"route"


class Manifest(msgspec.Struct):
    """A checkpoint: one detector, and where it stood."""

    input_topic: str
    input_offset: int
    routed_offset: int
    routed: bool  # which of the two it takes events from
    history_end: int  # input before this offset is learned but not published
    reading: dict[str, Any]  # the settings that records were decoded with
    head: bytes  # of the detector's snapshot, which names its chunks


class Tick(msgspec.Struct):
    """Time passed for a detector before the record at `offset`. A replay repeats that."""

    offset: int
    time: float
    paged: bool  # another partition had just paged for silence


class Handover(msgspec.Struct):
    """Where the router is to take up an input partition."""

    offset: int
    history_end: int


def seal(entry: Any) -> bytes:
    body = msgspec.msgpack.encode(entry)
    return msgspec.msgpack.encode((VERSION, zlib.crc32(body), body))


def unseal(sealed: bytes, kind: type[Entry], key: bytes) -> Entry:
    name = key.decode(errors="replace")
    try:
        version, checksum, body = msgspec.msgpack.decode(sealed, type=tuple[int, int, bytes])
        if version == VERSION and checksum == zlib.crc32(body):
            return msgspec.msgpack.decode(body, type=kind)
    except msgspec.DecodeError:
        version = VERSION
    if version > VERSION:
        raise StreamerError(
            f"The record {name!r} has the newer format {version}. Upgrade streamer."
        )
    raise StreamerError(f"The record {name!r} is damaged. Use another group to start afresh.")


def entries(stored: Stored, prefix: bytes, kind: type[Entry]) -> Iterator[tuple[bytes, Entry]]:
    """Those under the prefix, in the order of the rest of their keys, which comes with each."""
    for key in sorted(key for key in stored if key.startswith(prefix)):
        yield key.removeprefix(prefix), unseal(stored[key], kind, key)


def record(partition: TopicPartition, key: bytes, value: bytes | None) -> Message:
    """None deletes what the state topic holds under the key."""
    return Message(partition.topic, partition.partition, key, value)
