"""Walks OpenTelemetry's protobuf messages, and writes a row for each data point.

Each function reads one level of `metrics.proto`, and returns False if it is not regular, as `scan`
defines that. A series is the fragment of its attributes, under that of its metric's name and shape,
under that of its scope, under that of its resource.
"""

import math
from typing import NamedTuple

import numpy as np

from streamer.compile.jit import entry, kernel
from streamer.events import Indices, Mask, Records
from streamer.formats.presets.otlp.data_points import (
    CUMULATIVE,
    EXPONENTIAL,
    GAUGE,
    HISTOGRAM,
    NO_DATA,
    NO_RECORDED_VALUE,
    SUM,
    SUMMARY,
    DataPoint,
)
from streamer.formats.presets.otlp.wire_fields import (
    FIXED64,
    SIZED,
    VARINT,
    Fragments,
    Wire,
    WireField,
    content,
    fixed64_of,
    number_of,
    occurrences,
    read_field,
    read_varint,
    scan,
    sint32_of,
    varint_of,
)
from streamer.structured import Record, Rows

LEVELS = REQUEST, RESOURCE, SCOPE, METRIC, DATA, POINT, PART = range(7)
SHAPES = 16  # A metric's fragment has its scope's number times this, plus its shape, as its parent.
FIRST, SECOND = 8 * 1 + SIZED, 8 * 2 + SIZED  # The outer messages need only these two tags.
TEMPORALITY, MONOTONIC = 8 * 2 + VARINT, 8 * 3 + VARINT
START, TIME, COUNT = 8 * 2 + FIXED64, 8 * 3 + FIXED64, 8 * 4 + FIXED64
AS_DOUBLE, AS_INT = 8 * 4 + FIXED64, 8 * 6 + FIXED64
COUNTS, BOUNDS, QUANTILES = 8 * 6 + SIZED, 8 * 7 + SIZED, 8 * 6 + SIZED
SCALE, ZEROS, POSITIVE, NEGATIVE = 8 * 6 + VARINT, 8 * 7 + FIXED64, 8 * 8 + SIZED, 8 * 9 + SIZED
OFFSET, SIDE_COUNTS = 8 * 1 + VARINT, 8 * 2 + SIZED
LEVEL, VALUE = 8 * 1 + FIXED64, 8 * 2 + FIXED64


class WalkProgress(Record):
    origin: int
    rows: int  # It goes on counting when `Walk.rows` is full.
    words: int


class Walk(NamedTuple):
    progress: Records  # One `WalkProgress`.
    fields: Records  # For each level, a `WireField` for each tag.
    rows: Records
    words: Records  # There is one for each byte of the input, which no list can exceed.


@entry
def walk_requests(
    wire: Wire, ends: Indices, origins: Indices, table: Fragments, walk: Walk, regular: Mask
) -> None:
    """A request that is not regular gives no rows."""
    progress, start = walk.progress[0], 0
    for index in range(len(ends)):
        progress.origin, rows = origins[index], progress.rows
        regular[index] = _request(wire, start, ends[index], table, walk)
        if not regular[index]:
            progress.rows = rows
        start = ends[index]


@kernel
def _request(wire: Wire, start: int, end: int, table: Fragments, walk: Walk) -> bool:
    fields = walk.fields[REQUEST]
    if not scan(wire, start, end, fields, 0):
        return False
    at, last = occurrences(fields[FIRST], end)
    while at < last:
        _, _, start, at = read_field(wire, at, last)
        if not _resource(wire, start, at, table, walk):
            return False
    return True


@kernel
def _resource(wire: Wire, start: int, end: int, table: Fragments, walk: Walk) -> bool:
    fields = walk.fields[RESOURCE]
    if not scan(wire, start, end, fields, 1 << 1):
        return False
    resource = number_of(table, 0, wire, *content(fields[FIRST], end))
    at, last = occurrences(fields[SECOND], end)
    while at < last:
        _, _, start, at = read_field(wire, at, last)
        if not _scope(wire, start, at, resource, table, walk):
            return False
    return True


@kernel
def _scope(wire: Wire, start: int, end: int, resource: int, table: Fragments, walk: Walk) -> bool:
    fields = walk.fields[SCOPE]
    if not scan(wire, start, end, fields, 1 << 1):
        return False
    scope = number_of(table, resource, wire, *content(fields[FIRST], end))
    at, last = occurrences(fields[SECOND], end)
    while at < last:
        _, _, start, at = read_field(wire, at, last)
        if not _metric(wire, start, at, scope, table, walk):
            return False
    return True


@kernel
def _metric(wire: Wire, start: int, end: int, scope: int, table: Fragments, walk: Walk) -> bool:
    fields, shape = walk.fields[METRIC], NO_DATA
    singles = 1 << GAUGE | 1 << SUM | 1 << HISTOGRAM | 1 << EXPONENTIAL | 1 << SUMMARY
    if not scan(wire, start, end, fields, singles):
        return False
    for each in (GAUGE, SUM, HISTOGRAM, EXPONENTIAL, SUMMARY):
        if fields[8 * each + SIZED].owner == end:
            if shape != NO_DATA:
                return False
            shape = each
    # Its parent is negative, so that it is never taken for a fragment of another level.
    metric = number_of(table, -(SHAPES * scope + shape), wire, *content(fields[FIRST], end))
    if shape == NO_DATA:
        walk.rows[_add_row(walk, shape)].series = number_of(table, metric, wire, 0, 0)
        return True
    start, end = content(fields[8 * shape + SIZED], end)
    fields = walk.fields[DATA]
    if not scan(wire, start, end, fields, 0):
        return False
    cumulative = varint_of(fields[TEMPORALITY], end) & 0xFFFF_FFFF == CUMULATIVE
    monotonic = varint_of(fields[MONOTONIC], end) != 0
    at, last = occurrences(fields[FIRST], end)
    while at < last:
        _, _, start, at = read_field(wire, at, last)
        point = walk.rows[_add_row(walk, shape)]
        point.cumulative, point.monotonic = cumulative, monotonic
        if not _point(wire, start, at, metric, point, table, walk):
            return False
    return True


@kernel
def _add_row(walk: Walk, shape: int) -> int:
    progress = walk.progress[0]
    row: int = min(progress.rows, len(walk.rows) - 1)
    point, progress.rows = walk.rows[row], progress.rows + 1
    point.origin, point.shape, point.word = progress.origin, shape, progress.words
    return row


@kernel
def _point(
    wire: Wire, start: int, end: int, metric: int, point: DataPoint, table: Fragments, walk: Walk
) -> bool:
    # The shapes have different numbers for their attributes and their flags.
    fields, attributes, flags, singles = walk.fields[POINT], 7, 8, 0
    if point.shape == HISTOGRAM:
        attributes, flags, singles = 9, 10, 1 << 6 | 1 << 7
    elif point.shape == EXPONENTIAL:
        attributes, flags, singles = 1, 10, 1 << 8 | 1 << 9
    if not scan(wire, start, end, fields, singles):
        return False
    point.series = number_of(table, metric, wire, *occurrences(fields[8 * attributes + SIZED], end))
    point.unrecorded = varint_of(fields[8 * flags + VARINT], end) & NO_RECORDED_VALUE != 0
    point.start, point.time = (
        fixed64_of(wire, fields[START], end),
        fixed64_of(wire, fields[TIME], end),
    )
    if point.shape < HISTOGRAM:
        return _number(wire, fields, end, point)
    point.value = fixed64_of(wire, fields[COUNT], end)
    if point.shape == HISTOGRAM:
        point.first_size = _copy_list(wire, fields, BOUNDS, end, walk)
        point.second_size = _copy_list(wire, fields, COUNTS, end, walk)
    elif point.shape == EXPONENTIAL:
        _add_word(wire, fields[ZEROS], end, walk)
        point.scale = sint32_of(fields[SCALE], end)
        point.positive_offset, point.first_size = _side(wire, fields[POSITIVE], end, walk)
        point.negative_offset, point.second_size = _side(wire, fields[NEGATIVE], end, walk)
        point.first_size += point.first_size >= 0
    else:
        point.first_size, point.second_size = _quantiles(wire, fields[QUANTILES], end, walk), 0
    return point.first_size >= 0 and point.second_size >= 0


@kernel
def _number(wire: Wire, fields: Rows[WireField], end: int, point: DataPoint) -> bool:
    as_double, as_int = fields[AS_DOUBLE], fields[AS_INT]
    point.value = wire.floats[as_double.start] if as_double.owner == end else math.nan
    if as_int.owner == end:
        point.value = float(np.int64(wire.words[as_int.start]))
    return as_double.owner != end or as_int.owner != end


@kernel
def _add_word(wire: Wire, field: WireField, owner: int, walk: Walk) -> None:
    progress = walk.progress[0]
    walk.words[progress.words] = wire.words[field.start] if field.owner == owner else np.uint64(0)
    progress.words += 1


# The next three add a list to the words. They return its size, or -1 if it is not regular.


@kernel
def _copy_list(wire: Wire, fields: Rows[WireField], tag: int, owner: int, walk: Walk) -> int:
    start, end = content(fields[tag], owner)
    if (end - start) % 8 or fields[tag - SIZED + FIXED64].owner == owner:  # The latter is unpacked.
        return -1
    progress, size = walk.progress[0], (end - start) >> 3
    source, target = wire.words[start:], walk.words[progress.words :]
    for index in range(size):
        target[index] = source[8 * index]
    progress.words += size
    return size


@kernel
def _side(wire: Wire, field: WireField, owner: int, walk: Walk) -> tuple[int, int]:
    """The offset of its buckets comes first."""
    if field.owner != owner:
        return 0, 0
    fields, progress, end = walk.fields[PART], walk.progress[0], field.end
    regular = scan(wire, field.start, end, fields, 1 << 2)
    if not regular or fields[SIDE_COUNTS - SIZED + VARINT].owner == end:
        return 0, -1
    at, last = content(fields[SIDE_COUNTS], end)
    target, size = walk.words[progress.words :], 0
    while at < last:
        target[size], at = read_varint(wire, at, last)
        size += 1
    progress.words += size
    return sint32_of(fields[OFFSET], end), size if at == last else -1


@kernel
def _quantiles(wire: Wire, field: WireField, owner: int, walk: Walk) -> int:
    fields, size = walk.fields[PART], 0
    at, last = occurrences(field, owner)
    while at < last:
        _, _, start, at = read_field(wire, at, last)
        if not scan(wire, start, at, fields, 0):
            return -1
        _add_word(wire, fields[LEVEL], at, walk)
        _add_word(wire, fields[VALUE], at, walk)
        size += 2
    return size
