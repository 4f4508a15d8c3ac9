"""Assembles Kafka's record batches for writing. It is the mirror of `records.py`.

kafka-python takes longer to write one record than the detector takes to score ten events. Here a
compiled loop writes all the records of a batch, and the client only sends the finished bytes.
"""

import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from crc32c import crc32c
from kafka.record.util import encode_varint
from numpy.typing import NDArray

from streamer.bus.client.batches import HEADER, TRANSACTIONAL, UNCHECKED, UNCOUNTED
from streamer.compile.jit import entry, kernel
from streamer.events import Indices

Bytes = NDArray[np.uint8]
Headers = list[tuple[str, bytes]]
FIELDS = KEY, VALUE, HEADERS = range(3)
START, SIZE = range(2)
NULL = -1  # the size of a key or a value that is absent
NO_HEADERS = b"\0"  # their count
JOINED_BYTES = 64 << 10  # Records are joined into parcels of this size. A larger one is not copied.


class Outgoing(NamedTuple):
    """A record to be written. In a compacted topic, a value of None deletes the key."""

    topic: str
    partition: int
    key: bytes | None
    value: bytes | None
    headers: Headers | None = None


class Parcel(NamedTuple):
    """Records to be written to one partition, without an object for each."""

    topic: str
    partition: int
    data: tuple[Bytes, Bytes, Bytes]  # which hold the keys, the values and the encoded headers
    spans: Indices  # for each record and each of those fields, its START and SIZE in the data

    @property
    def size(self) -> int:
        """The bytes that it holds in memory."""
        return self.spans.nbytes + int(self.spans[:, :, SIZE].sum())


class OutgoingBatch:
    """A record batch whose header is filled in once the producer has given it a sequence number.

    It stands in for kafka-python's `MemoryRecordsBuilder`, so it has the methods and attributes
    that the client's sender uses of one.
    """

    def __init__(self, parcels: list[Parcel], size: int) -> None:
        self.topic, self.partition = parcels[0].topic, parcels[0].partition
        self.producer_id = self.producer_epoch = self.base_sequence = -1
        self._spans = [parcel.spans for parcel in parcels]
        self._buffer, self._count = bytearray(size), 0
        into, at = np.frombuffer(self._buffer, np.uint8), HEADER.size
        for parcel in parcels:
            at = _write(parcel.data, parcel.spans, self._count, into, at)
            self._count += len(parcel.spans)

    def record_bytes(self, place: int) -> int:
        """The size of one record's key and value."""
        return int(np.concatenate(self._spans)[place, [KEY, VALUE], SIZE].clip(0).sum())

    def set_producer_state(self, producer: int, epoch: int, sequence: int, _: bool) -> None:
        """The client calls this once, so a retry sends the same bytes and is known as a repeat."""
        self.producer_id, self.producer_epoch, self.base_sequence = producer, epoch, sequence
        length, now, count = len(self._buffer) - UNCOUNTED, int(time.time() * 1000), self._count
        checked = TRANSACTIONAL, count - 1, now, now, producer, epoch, sequence, count
        HEADER.pack_into(self._buffer, 0, 0, length, 0, 2, 0, *checked)
        checksum = crc32c(memoryview(self._buffer)[UNCHECKED:])
        HEADER.pack_into(self._buffer, 0, 0, length, 0, 2, checksum, *checked)

    def buffer(self) -> bytearray:
        return self._buffer

    def size_in_bytes(self) -> int:
        return len(self._buffer)

    def next_offset(self) -> int:
        return self._count

    def is_full(self) -> bool:
        return True

    def close(self) -> None:
        """There is nothing left to do, since no record can be added."""


def by_key(
    topic: str, partitions: int, keys: Sequence[bytes], values: bytearray, ends: Sequence[int]
) -> list[Parcel]:
    """Share records among a topic's partitions by their keys, as Kafka's own partitioner does.

    The values follow each other in `values`, and `ends` says where each of them ends.
    """
    spans = np.zeros((len(keys), len(FIELDS), 2), np.int64)
    data = _joined(keys, spans[:, KEY]), _read_only(values), _read_only(NO_HEADERS)
    spans[:, VALUE, SIZE] = np.fromiter(ends, np.int64, len(ends))
    spans[1:, VALUE, START] = spans[:-1, VALUE, SIZE]
    spans[:, VALUE, SIZE] -= spans[:, VALUE, START]
    spans[:, HEADERS, SIZE] = len(NO_HEADERS)
    ordered, bounds = np.empty_like(spans), np.zeros(partitions + 1, np.int64)
    _sort_by_partition(data[KEY], spans, np.empty(len(keys), np.int64), ordered, bounds)
    return [
        Parcel(topic, number, data, ordered[start:end])
        for number, (start, end) in enumerate(pairwise(bounds.tolist()))
        if start < end
    ]


def batches(records: Iterable[Outgoing | Parcel], limit: int) -> Iterator[OutgoingBatch]:
    """Batches of one partition's records, in order. Only one with a single record exceeds `limit`.

    Each is assembled when it is asked for, so that the records need not be in memory twice.
    """
    taken: list[Parcel] = []
    count, size = 0, HEADER.size
    for parcel in _parcels(records):
        spans = parcel.spans
        while len(spans):
            fitting, size = _fit(spans, count, size, limit)
            if fitting:
                taken.append(parcel._replace(spans=spans[:fitting]))
            count, spans = count + fitting, spans[fitting:]
            if len(spans):
                yield OutgoingBatch(taken, size)
                taken, count, size = [], 0, HEADER.size
    if taken:
        yield OutgoingBatch(taken, size)


def compile_assembly() -> None:
    """Compile now, so that the first transaction need not wait for it."""
    list(batches(by_key("", 1, [b""], bytearray(), [0]), 0))


def _parcels(records: Iterable[Outgoing | Parcel]) -> Iterator[Parcel]:
    singles: list[Outgoing] = []
    size = 0
    for record in records:
        more = len(record.value or b"") if isinstance(record, Outgoing) else JOINED_BYTES
        if singles and size + more >= JOINED_BYTES:
            yield _parcel_of(singles)
            singles, size = [], 0
        if isinstance(record, Outgoing):
            singles.append(record)
            size += more
        else:
            yield record
    if singles:
        yield _parcel_of(singles)


def _parcel_of(records: list[Outgoing]) -> Parcel:
    spans = np.zeros((len(records), len(FIELDS), 2), np.int64)
    keys = _joined([record.key for record in records], spans[:, KEY])
    values = _joined([record.value for record in records], spans[:, VALUE])
    headers = _joined([_encoded(record.headers or []) for record in records], spans[:, HEADERS])
    return Parcel(records[0].topic, records[0].partition, (keys, values, headers), spans)


def _encoded(headers: Headers) -> bytes:
    encoded = bytearray()
    encode_varint(len(headers), encoded.append)
    for name, value in headers:
        for text in (name.encode(), value):
            encode_varint(len(text), encoded.append)
            encoded += text
    return bytes(encoded)


def _joined(fields: Sequence[bytes | None], spans: Indices) -> Bytes:
    """Put the fields in one buffer, and note in `spans` where each of them is."""
    sizes = np.fromiter([NULL if each is None else len(each) for each in fields], np.int64)
    spans[:, SIZE], spans[1:, START] = sizes, np.maximum(sizes[:-1], 0).cumsum()
    present = list(filter(None, fields))
    return _read_only(present[0] if len(present) == 1 else b"".join(present))


def _read_only(data: bytes | bytearray) -> Bytes:
    """numba would compile the loops again for an array that can be written."""
    return np.frombuffer(memoryview(data).toreadonly(), np.uint8)


@kernel
def _murmur2(key: Bytes) -> int:
    """The hash of Kafka's own partitioner."""
    factor, low, whole = 0x5BD1E995, 0xFFFFFFFF, len(key) & ~3
    hashed = 0x9747B28C ^ len(key)
    for at in range(0, whole, 4):
        word = _little_endian(key, at, at + 4) * factor & low
        hashed = (hashed * factor ^ (word ^ word >> 24) * factor) & low
    if whole < len(key):
        hashed = (hashed ^ _little_endian(key, whole, len(key))) * factor & low
    hashed = (hashed ^ hashed >> 13) * factor & low
    return (hashed ^ hashed >> 15) & 0x7FFFFFFF


@kernel
def _little_endian(data: Bytes, start: int, end: int) -> int:
    number = 0
    for at in range(start, end):
        number |= int(data[at]) << 8 * (at - start)
    return number


@entry
def _sort_by_partition(
    keys: Bytes, spans: Indices, homes: Indices, ordered: Indices, bounds: Indices
) -> None:
    """A counting sort, which keeps each partition's records in order. `homes` is room to work in.

    The records of partition `n` end up in `ordered[bounds[n] : bounds[n + 1]]`.
    """
    partitions = len(bounds) - 1
    for record in range(len(spans)):
        start = spans[record, KEY, START]
        homes[record] = _murmur2(keys[start : start + spans[record, KEY, SIZE]]) % partitions
        bounds[homes[record]] += 1
    for number in range(partitions):
        bounds[number + 1] += bounds[number]
    for record in range(len(spans) - 1, -1, -1):
        bounds[homes[record]] -= 1
        for field in (KEY, VALUE, HEADERS):
            for part in (START, SIZE):
                ordered[bounds[homes[record]], field, part] = spans[record, field, part]


@kernel
def _zigzag(number: int) -> int:
    return (number << 1) ^ (number >> 63)


@kernel
def _varint_bytes(number: int) -> int:
    size, bits = 1, _zigzag(number)
    while bits >= 0x80:
        size, bits = size + 1, bits >> 7
    return size


@kernel
def _put_varint(number: int, into: Bytes, at: int) -> int:
    bits = _zigzag(number)
    while bits >= 0x80:
        into[at], at, bits = bits & 0x7F | 0x80, at + 1, bits >> 7
    into[at] = bits
    return at + 1


@kernel
def _record_length(spans: Indices, record: int, offset: int) -> int:
    """The bytes of a record that follow its length. Its flags and its time take one each."""
    length = 2 + _varint_bytes(offset) + int(spans[record, HEADERS, SIZE])
    for field in (KEY, VALUE):
        size = spans[record, field, SIZE]
        length += _varint_bytes(size) + max(size, 0)
    return length


@entry
def _fit(spans: Indices, count: int, size: int, limit: int) -> tuple[int, int]:
    """How many of the records fit a batch that has this count and size so far, and its new size."""
    for record in range(len(spans)):
        length = _record_length(spans, record, count + record)
        larger = size + _varint_bytes(length) + length
        if larger > limit and count + record > 0:
            return record, size
        size = larger
    return len(spans), size


@entry
def _write(
    data: tuple[Bytes, Bytes, Bytes], spans: Indices, count: int, into: Bytes, at: int
) -> int:
    """Write the records after the `count` that end at `at`. Returns where the last one ends."""
    for record in range(len(spans)):
        at = _put_varint(_record_length(spans, record, count + record), into, at)
        into[at] = into[at + 1] = 0  # It has no flags, and its time is the batch's.
        at = _put_varint(count + record, into, at + 2)
        for field in (KEY, VALUE, HEADERS):
            start, size = spans[record, field, START], spans[record, field, SIZE]
            if field != HEADERS:
                at = _put_varint(size, into, at)
            source, target = data[field][start:], into[at:]
            for byte in range(size):
                target[byte] = source[byte]
            at += max(size, 0)
    return at
