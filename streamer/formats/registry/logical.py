"""Avro's logical types, and Debezium's, as the plain values that field paths can use.

fastavro has readers of its own for most. They raise on a value that Python cannot hold, such as the
time that stands for "never", and that would lose a record over a field that nobody reads. These
give NaN instead. They are registered under names of their own, so other users of fastavro in the
process are not affected.
"""

import math
import uuid
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from typing import Any

from fastavro.read import LOGICAL_READERS

from streamer.formats.records.columns import number
from streamer.formats.records.encodings import read_decimal

PREFIX = "streamer."
Reader = Callable[[Any, Any, Any], Any]  # It takes the datum, its schema and a reader's schema.


def _instant(per_second: float) -> Reader:
    def read(ticks: int, _: object, __: object) -> datetime | float:
        try:
            return datetime.fromtimestamp(ticks / per_second, UTC)
        except (ValueError, OverflowError, OSError):
            return math.nan

    return read


def _local_time(per_second: int) -> Reader:
    """Text without a zone, so that it is read in the setting `timezone`."""

    def read(ticks: int, _: object, __: object) -> str | float:
        try:
            since = timedelta(microseconds=ticks * 10**6 // per_second)
            return (datetime(1970, 1, 1) + since).isoformat()
        except OverflowError:
            return math.nan

    return read


def _day(days: int, _: object, __: object) -> str | float:
    try:
        return (date(1970, 1, 1) + timedelta(days)).isoformat()
    except OverflowError:
        return math.nan


def _decimal(digits: bytes, schema: dict[str, Any], _: object) -> float:
    exact = read_decimal(digits, schema.get("scale", 0))
    # The record goes on as msgpack, whose integers have 64 bits.
    return number(exact) if abs(exact) >= 2**63 and type(exact) is int else exact


def _variable_decimal(fields: dict[str, Any], _: object, __: object) -> float:
    return _decimal(fields.get("value", b""), fields, None)


def _uuid(raw: bytes, _: object, __: object) -> str | bytes:
    return str(uuid.UUID(bytes=raw)) if len(raw) == 16 else raw


_UNITS = {"millis": 10**3, "micros": 10**6, "nanos": 10**9}
# By the Avro type, and by its `logicalType` or else the `connect.name` that Kafka Connect adds.
READERS: dict[tuple[str, str], Reader] = {
    **{("long", f"timestamp-{unit}"): _instant(count) for unit, count in _UNITS.items()},
    **{("long", f"local-timestamp-{unit}"): _local_time(count) for unit, count in _UNITS.items()},
    ("int", "date"): _day,
    ("int", "io.debezium.time.Date"): _day,
    ("bytes", "decimal"): _decimal,
    ("fixed", "decimal"): _decimal,
    ("record", "io.debezium.data.VariableScaleDecimal"): _variable_decimal,
    ("fixed", "uuid"): _uuid,
}
LOGICAL_READERS.update({f"{kind}-{PREFIX}{name}": read for (kind, name), read in READERS.items()})
