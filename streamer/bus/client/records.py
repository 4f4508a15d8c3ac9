"""Kafka records as columns.

kafka-python spends more on making an object of each record than the detector does on scoring it.
So it is left to fetch, check and decompress batches, and to skip aborted ones, but hands each over
whole. A compiled loop then finds the fields.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from kafka import TopicPartition
from kafka.consumer.fetcher import Fetcher
from kafka.record.default_records import DefaultRecord, DefaultRecordBatch
from kafka.record.util import decode_varint
from numpy.typing import NDArray

from streamer.compile.jit import entry, kernel
from streamer.errors import StreamerError
from streamer.events import Indices

FOUND = TIME, OFFSET, KEY, KEY_END, VALUE, VALUE_END = range(6)  # of each record


class Record(NamedTuple):
    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes]]


@dataclass(frozen=True, slots=True)
class Records:
    """Records of one partition, in order."""

    source: TopicPartition
    data: bytes
    offsets: Indices
    times_ms: Indices
    keys: list[bytes | None]
    values: list[bytes | None]
    header_starts: Indices  # in `data`

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, part: slice) -> "Records":
        columns = (getattr(self, field.name)[part] for field in fields(self)[2:])
        return Records(self.source, self.data, *columns)

    def split(self, offset: int) -> tuple["Records", "Records"]:
        """Those before the offset, and the rest."""
        place = int(self.offsets.searchsorted(offset))
        return self[:place], self[place:]

    def record(self, place: int) -> Record:
        count, at = decode_varint(self.data, int(self.header_starts[place]))
        texts = []
        for _ in range(2 * count):
            size, at = decode_varint(self.data, at)
            texts.append(self.data[at : (at := at + max(size, 0))])
        names = [name.decode(errors="replace") for name in texts[::2]]
        return Record(
            self.source.topic,
            self.source.partition,
            int(self.offsets[place]),
            int(self.times_ms[place]),
            self.keys[place],
            self.values[place],
            list(zip(names, texts[1::2], strict=True)),
        )


def columns(source: TopicPartition, polled: Sequence[Any]) -> Records:
    """From what a consumer with `WholeBatches` returns."""
    batches = [each.value[0] for each in polled]
    data = b"".join([memoryview(batch._buffer)[batch._pos :] for batch in batches])
    counts = np.array([batch.records_count for batch in batches], np.int64)
    found = np.empty((len(FOUND), counts.sum()), np.int64)
    if _locate(np.frombuffer(data, np.uint8), found) != len(data):
        raise StreamerError(f"{source.topic} holds a malformed batch near {polled[0].offset}.")

    def spread(column: list[int]) -> Indices:
        return np.repeat(np.array(column, np.int64), counts)

    def cut(start: int, end: int) -> list[bytes | None]:
        bounds = zip(found[start].tolist(), found[end].tolist(), strict=True)
        return [data[first:last] if first else None for first, last in bounds]

    created = found[TIME] + spread([batch.first_timestamp for batch in batches])
    appended = spread([b.max_timestamp if b.timestamp_type else -1 for b in batches])
    return Records(
        source,
        data,
        found[OFFSET] + spread([batch.base_offset for batch in batches]),
        np.where(appended < 0, created, appended),
        cut(KEY, KEY_END),
        cut(VALUE, VALUE_END),
        found[VALUE_END],
    )


@kernel
def _varint(data: NDArray[np.uint8], at: int) -> tuple[int, int]:
    number = shift = 0
    while 0 <= at < len(data) and shift < 64:
        number |= (int(data[at]) & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            break
    return ((number >> 1) & 0x7FFF_FFFF_FFFF_FFFF) ^ -(number & 1), at


@entry
def _locate(data: NDArray[np.uint8], found: Indices) -> int:
    """Fill in a column for each record, and return where the last ends. A null starts at 0."""
    end = 0
    for record in range(found.shape[1]):
        size, at = _varint(data, end)
        end = at + size
        found[TIME, record], at = _varint(data, at + 1)
        found[OFFSET, record], at = _varint(data, at)
        for start in (KEY, VALUE):
            size, at = _varint(data, at)
            found[start, record] = at if size >= 0 else 0
            found[start + 1, record] = at = at + max(size, 0)
    return end


class WholeBatches(Fetcher.PartitionRecords):  # type: ignore[misc]
    """Makes a consumer return each batch as if it were one record, its last."""

    def _unpack_records(self, source: TopicPartition, records: Any, *rest: Any) -> Any:
        def next_batch() -> Any:
            if batch := records.next_batch():
                if batch.magic != 2:
                    raise StreamerError(
                        f"{source.topic} holds records in a format from before Kafka 0.11. "
                        "Copy them to a new topic."
                    )
                batch.__class__ = _WholeBatch
            return batch

        return super()._unpack_records(source, SimpleNamespace(next_batch=next_batch), *rest)

    def _contains_abort_marker(self, batch: Any) -> bool:
        """Compaction leaves empty control batches behind, on which kafka-python raises."""
        return bool(batch.records_count and super()._contains_abort_marker(batch))


class _WholeBatch(DefaultRecordBatch):  # type: ignore[misc]
    __slots__ = ()

    def __iter__(self) -> Iterator[Any]:
        if self.records_count:
            self._maybe_uncompress()
            yield DefaultRecord(0, self.last_offset, 0, 0, None, [self], [])
