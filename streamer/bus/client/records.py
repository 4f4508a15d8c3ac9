"""Kafka records as columns. A compiled loop finds the fields in the bytes of their batches."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
from kafka import TopicPartition
from kafka.record.util import decode_varint, encode_varint
from numpy.typing import NDArray

from streamer.bus.client.batches import PLAIN, Contents, Malformed, RecordBatch
from streamer.compile.jit import entry, kernel
from streamer.events import Indices
from streamer.formats.records.byte_column import ByteColumn

FOUND = TIME, OFFSET, KEY, KEY_END, VALUE, VALUE_END = range(6)  # the rows that `_locate` fills
VARINT_BYTES = 10


class KafkaRecord(NamedTuple):
    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes]]


class ReadLimits(NamedTuple):
    """How much is decompressed at a time."""

    piece_bytes: int = 1 << 20
    piece_records: int = 1 << 15
    record_bytes: int = 16 << 20  # a larger record loses its headers, and the rest of its fields


@dataclass(frozen=True, slots=True)
class RecordColumns:
    """Records of one partition, in order."""

    source: TopicPartition
    data: bytes
    whole_size: int | None  # of the value, if this is a single record that has been cut short
    offsets: Indices
    times_ms: Indices
    keys: ByteColumn
    values: ByteColumn
    header_starts: Indices  # in `data`

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, part: slice) -> "RecordColumns":
        columns = (getattr(self, field.name)[part] for field in fields(self)[3:])
        return RecordColumns(self.source, self.data, self.whole_size, *columns)

    def split(self, offset: int) -> tuple["RecordColumns", "RecordColumns"]:
        """The records before the offset, and the rest."""
        place = int(self.offsets.searchsorted(offset))
        return self[:place], self[place:] if place else self

    def record(self, place: int) -> KafkaRecord:
        count, at = decode_varint(self.data, int(self.header_starts[place]))
        texts = []
        for _ in range(2 * count):
            size, at = decode_varint(self.data, at)
            texts.append(self.data[at : (at := at + max(size, 0))])
        names = [name.decode(errors="replace") for name in texts[::2]]
        return KafkaRecord(
            self.source.topic,
            self.source.partition,
            int(self.offsets[place]),
            int(self.times_ms[place]),
            self.keys[place],
            self.values[place],
            list(zip(names, texts[1::2], strict=True)),
        )


class _BatchPart(NamedTuple):
    """Consecutive records of one batch, decompressed."""

    batch: RecordBatch
    data: bytes | memoryview
    records: int
    ends_batch: bool = True
    whole_size: int | None = None


def pieces(
    source: TopicPartition, batches: Iterable[RecordBatch], limits: ReadLimits
) -> Iterator[tuple[RecordColumns, int, int]]:
    """The batches' records, a piece at a time, each with the next offset and its leader epoch."""
    runs: list[_BatchPart] = []
    size = count = 0
    for batch in batches:
        for run in _runs(batch, limits):
            size, count = size + len(run.data), count + run.records
            if runs and (
                size > limits.piece_bytes
                or count > limits.piece_records
                or batch.epoch != runs[0].batch.epoch
                or run.whole_size is not None
                or runs[0].whole_size is not None
            ):
                yield _piece(source, runs)
                runs, size, count = [], len(run.data), run.records
            runs.append(run)
    if runs:
        yield _piece(source, runs)


def no_records(source: TopicPartition) -> RecordColumns:
    return _columns(source, [])


def compile_parser() -> None:
    """Compile now, so that the first fetch need not wait for it."""
    values = no_records(TopicPartition("", 0)).values
    values.lines()
    values.all_in_braces()
    _whole_records(np.frombuffer(b"", np.uint8), 0)


def _runs(batch: RecordBatch, limits: ReadLimits) -> Iterator[_BatchPart]:
    left, room = batch.records, min(limits.piece_bytes, limits.record_bytes)
    if not left:
        yield _BatchPart(batch, b"", 0)
        return
    contents = None if batch.codec == PLAIN and len(batch.body) <= room else Contents(batch)
    start = contents.peek(room + 1) if contents else batch.body
    if len(start) <= room and left <= limits.piece_records:
        yield _BatchPart(batch, start, left)
        return
    contents = contents or Contents(batch)
    while left:
        ahead = np.frombuffer(contents.peek(max(room, VARINT_BYTES)), np.uint8)
        count, size = _whole_records(ahead[:room], min(left, limits.piece_records))
        whole_size = None
        if count:
            data = contents.take(size)
        else:
            count, (data, whole_size) = 1, _large_record(contents, limits.record_bytes)
        left -= count
        yield _BatchPart(batch, data, count, not left, whole_size)
    if contents.peek(1):
        raise Malformed("a batch has more records than it says")


def _large_record(contents: Contents, limit: int) -> tuple[bytes, int | None]:
    """A record that fills a piece by itself, and the size of its value if it had to be cut."""
    taken = 0

    def number() -> int:
        nonlocal taken
        found, size = _varint_in(contents.peek(VARINT_BYTES))
        taken += len(contents.take(size))
        return found

    length, taken = number(), 0
    if length < 0:
        raise Malformed("a record has a negative size")
    if length <= limit:
        return _encoded(length) + contents.take(length), None
    kept = contents.take(1) + _encoded(number()) + _encoded(number())  # flags, time and offset
    for _ in (KEY, VALUE):
        size = number()
        field = contents.take(min(max(size, 0), limit))
        contents.skip(size - len(field))
        kept += _encoded(min(size, len(field))) + field
        taken += max(size, 0)
    contents.skip(length - 1 - taken)
    kept += _encoded(0)  # the count of headers
    return _encoded(len(kept)) + kept, max(size, 0)


def _varint_in(data: bytes) -> tuple[int, int]:
    try:
        number, size = decode_varint(data, 0)
    except (IndexError, ValueError):
        raise Malformed("a record has an unreadable size") from None
    return number, size


def _encoded(number: int) -> bytes:
    encoded = bytearray()
    encode_varint(number, encoded.append)
    return bytes(encoded)


def _piece(source: TopicPartition, runs: list[_BatchPart]) -> tuple[RecordColumns, int, int]:
    records, last = _columns(source, runs), runs[-1]
    end = last.batch.next_offset if last.ends_batch else int(records.offsets[-1]) + 1
    return records, end, last.batch.epoch


def _columns(source: TopicPartition, runs: Sequence[_BatchPart]) -> RecordColumns:
    data, batches = b"".join([run.data for run in runs]), [run.batch for run in runs]
    counts = np.array([run.records for run in runs], np.int64)
    found = np.empty((len(FOUND), counts.sum()), np.int64)
    if _locate(np.frombuffer(data, np.uint8), found) != len(data):
        raise Malformed("a record's fields do not add up to its size")

    def spread(column: list[int]) -> Indices:
        return np.repeat(np.array(column, np.int64), counts)

    offsets = found[OFFSET] + spread([batch.base_offset for batch in batches])
    beyond = offsets >= spread([batch.next_offset for batch in batches])
    if (found[OFFSET] < 0).any() or beyond.any() or (offsets[1:] <= offsets[:-1]).any():
        raise Malformed("the records' offsets are out of order")
    created = found[TIME] + spread([batch.base_time for batch in batches])
    appended = spread([batch.append_time for batch in batches])
    return RecordColumns(
        source,
        data,
        runs[0].whole_size if runs else None,
        offsets,
        np.where(appended < 0, created, appended),
        ByteColumn(data, found[KEY], found[KEY_END]),
        ByteColumn(data, found[VALUE], found[VALUE_END]),
        found[VALUE_END],
    )


@kernel
def _varint(data: NDArray[np.uint8], at: int) -> tuple[int, int]:
    """A zigzag-encoded number, and where it ends. That is past the data if it is unreadable."""
    number = shift = 0
    while at < len(data) and shift < 64:
        byte = int(data[at])
        number |= (byte & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if byte < 0x80 and (shift < 64 or byte < 2):
            return ((number >> 1) & 0x7FFF_FFFF_FFFF_FFFF) ^ -(number & 1), at
    return 0, len(data) + 1


@kernel
def _field(data: NDArray[np.uint8], at: int) -> tuple[int, int]:
    """Where the bytes that follow a size start and end. A null starts at 0."""
    size, at = _varint(data, at)
    return (at, at + min(size, len(data) + 1)) if size >= 0 else (0, at)


@entry
def _whole_records(data: NDArray[np.uint8], most: int) -> tuple[int, int]:
    """How many whole records the data starts with, and where they end."""
    count = end = 0
    while count < most:
        start, after = _field(data, end)
        if not start or after > len(data):
            break
        count, end = count + 1, after
    return count, end


@entry
def _locate(data: NDArray[np.uint8], found: Indices) -> int:
    """Fill in a column for each record. Returns where the last ends, or -1 if one is malformed."""
    end = 0
    for record in range(found.shape[1]):
        at, end = _field(data, end)
        if not at or end > len(data):
            return -1
        found[TIME, record], at = _varint(data, at + 1)
        found[OFFSET, record], at = _varint(data, at)
        for start in (KEY, VALUE):
            found[start, record], at = _field(data, at)
            found[start + 1, record] = at
        headers, at = _varint(data, at)
        if not 0 <= headers <= end - at:
            return -1
        for _ in range(2 * headers):
            at = _field(data, at)[1]
        if at != end:
            return -1
    return end
