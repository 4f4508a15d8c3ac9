"""Kafka's record batches: which of them count, and their contents in parts of a bounded size.

The format is the one of Kafka 0.11 and later, described under "Record Batch" in Kafka's manual.
"""

import gzip
import io
import struct
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

import lz4.frame
import zstandard
from crc32c import crc32c
from kafka.codec import snappy_decode

PREFIX = struct.Struct(">qiib")  # the base offset, the length, the leader epoch, the version
HEADER = struct.Struct(">qiibIhiqqqhii")
LAST_DELTA = struct.Struct(">23xi")
UNCOUNTED, UNCHECKED = 12, 21  # the leading bytes that the length, and the checksum, leave out
CODEC, APPEND_TIME, TRANSACTIONAL, CONTROL = 7, 8, 16, 32  # bits of the attributes
PLAIN, GZIP, SNAPPY, LZ4, ZSTD = range(5)
LAST_OFFSET = 1 << 62


class Malformed(Exception):
    """The bytes are not what the format allows. The message says how."""


class RecordBatch(NamedTuple):
    base_offset: int
    next_offset: int
    epoch: int  # of the leader that appended it
    base_time: int
    append_time: int  # which replaces the times of its records, unless it is -1
    records: int  # 0 for a transaction's marker, and for an aborted batch
    codec: int
    body: memoryview


def next_offset(data: bytes) -> int | None:
    """The offset after the last whole batch, or None if there is none."""
    try:
        frames = list(_frames(data))
    except Malformed:
        return 0  # `committed_batches` raises the same error, where the partition is known
    if not frames:
        return None
    return int(PREFIX.unpack_from(frames[-1])[0] + LAST_DELTA.unpack_from(frames[-1])[0] + 1)


def committed_batches(data: bytes, aborted: Iterable[tuple[int, int]]) -> Iterator[RecordBatch]:
    """Every whole batch. `aborted` has the first offset and producer of aborted transactions."""
    upcoming, aborting = sorted(aborted, reverse=True), set()
    for frame in _frames(data):
        base, _, epoch, _, checksum, flags, last, first_time, last_time, producer, _, _, count = (
            HEADER.unpack_from(frame)
        )
        if crc32c(frame[UNCHECKED:]) != checksum:
            raise Malformed("a batch fails its checksum")
        if not (0 <= base < LAST_OFFSET and last >= 0 and 0 <= count <= last + 1):
            raise Malformed("a batch has impossible offsets")
        while upcoming and upcoming[-1][0] <= base + last:
            aborting.add(upcoming.pop()[1])
        if flags & CONTROL:  # the producer's next marker is the one that ends its transaction
            aborting.discard(producer)
        if flags & CONTROL or (flags & TRANSACTIONAL and producer in aborting):
            count = 0
        appended = last_time if flags & APPEND_TIME else -1
        body = frame[HEADER.size :]
        yield RecordBatch(
            base, base + last + 1, epoch, first_time, appended, count, flags & CODEC, body
        )


class Contents:
    """The records of one batch as a stream of bytes, decompressed only as far as it is read.

    zstd can shrink gigabytes to a batch of ordinary size.
    """

    def __init__(self, batch: RecordBatch) -> None:
        self._batch = batch
        self._stream: IO[bytes] | io.BufferedIOBase | None = None
        self._ahead = b""

    def peek(self, size: int) -> bytes:
        """The next `size` bytes or more, or all that is left."""
        if len(self._ahead) < size:
            try:
                self._stream = self._stream or _open(self._batch)
                self._ahead += self._stream.read(size - len(self._ahead))
            except MemoryError:
                raise
            except Exception as error:  # each codec has errors of its own
                raise Malformed(f"a batch cannot be decompressed ({error})") from None
        return self._ahead

    def take(self, size: int) -> bytes:
        ahead = self.peek(size)
        if len(ahead) < size:
            raise Malformed("a batch ends within a record")
        self._ahead = ahead[size:]
        return ahead[:size]

    def skip(self, size: int) -> None:
        for start in range(0, size, 1 << 20):
            self.take(min(size - start, 1 << 20))


def _open(batch: RecordBatch) -> IO[bytes] | io.BufferedIOBase:
    body = io.BytesIO(batch.body)
    if batch.codec == PLAIN:
        return body
    if batch.codec == GZIP:
        return gzip.GzipFile(fileobj=body)
    if batch.codec == SNAPPY:  # which shrinks nothing to less than a twentieth or so
        return io.BytesIO(snappy_decode(bytes(batch.body)))
    if batch.codec == LZ4:
        return lz4.frame.LZ4FrameFile(body)  # type: ignore[no-any-return]
    if batch.codec == ZSTD:
        return zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True)
    raise ValueError(f"there is no codec {batch.codec}")


def _frames(data: bytes) -> Iterator[memoryview]:
    """The bytes of each batch. A broker may cut off the last, which the next fetch brings whole."""
    view, start = memoryview(data), 0
    while start + PREFIX.size <= len(view):
        _, length, _, version = PREFIX.unpack_from(view, start)
        if version != 2:
            raise Malformed("a batch is damaged, or in a format from before Kafka 0.11")
        if length < HEADER.size - UNCOUNTED:
            raise Malformed("a batch is shorter than its header")
        if (end := start + UNCOUNTED + length) > len(view):
            return
        yield view[start:end]
        start = end
