"""Kafka Connect's JSON envelope. Its schema says which fields are encoded decimals or dates."""

import base64
import math
from collections.abc import Iterator
from datetime import date, timedelta
from typing import Any

import msgspec
import numpy as np

from streamer.config.settings import DecoderSettings
from streamer.formats.records.columns import absent, mask
from streamer.formats.records.documents import Parsed, encode_each
from streamer.formats.records.encodings import read_decimal, read_leniently, too_deep
from streamer.formats.records.mapping import Mapping
from streamer.formats.records.paths import Paths
from streamer.formats.records.poll import Poll
from streamer.formats.records.rejects import Losses
from streamer.formats.records.series import Memo

DECIMAL = "org.apache.kafka.connect.data.Decimal"
VARIABLE_DECIMAL = "io.debezium.data.VariableScaleDecimal"  # It is a struct that holds its scale.
DATES = ("org.apache.kafka.connect.data.Date", "io.debezium.time.Date")
NO_ROW_AFTER = ("d", "t", "m")  # Debezium's operations: a delete, a truncation and a message.


class Schema(msgspec.Struct):
    field: str = ""
    name: str | None = None
    parameters: dict[str, Any] | None = None
    fields: "list[Schema] | None" = None


class Connect(Mapping):
    BUILT = ("op", "__deleted")
    ENCODED = ("schema",)

    def __init__(self, paths: Paths, settings: DecoderSettings) -> None:
        super().__init__(paths, settings)
        self._encoded_fields = Memo(self._find_encoded_fields)

    def rows(self, poll: Poll, losses: Losses) -> Parsed:
        rows = self._without_deletes(super().rows(poll, losses), losses)
        schemas = rows.wrappers.field("schema") if rows.wrappers else []
        if not absent(schemas):
            found = list(map(self._encoded_fields.__getitem__, encode_each(schemas)))
            for struct, fields in zip(rows.structs, found, strict=True) if any(found) else ():
                for attribute, path, schema in fields:
                    setattr(struct, attribute, _plain(getattr(struct, attribute), path, schema))
        return rows

    def record_key(self, key: bytes) -> str:
        """The converter puts a key in an envelope too, or else writes it as a JSON string."""
        try:
            content = None if too_deep(key) else msgspec.json.decode(key)
        except ValueError:
            content = None
        if type(content) is dict and content.keys() == {"schema", "payload"}:
            content = content["payload"]
            if type(content) is not str:
                return "" if content is None else msgspec.json.encode(content).decode()
        return content if type(content) is str else super().record_key(key)

    def _without_deletes(self, rows: Parsed, losses: Losses) -> Parsed:
        """Debezium's record of a deleted row holds no new reading, though it can be counted."""
        deleted = np.zeros(len(rows.structs), np.bool_)
        if "after" in self.documents.attributes and None in (afters := rows.field("after")):
            changes = zip(rows.field("op"), afters, strict=True)
            deleted |= mask([op in NO_ROW_AFTER and after is None for op, after in changes])
        # A flattened record has the deleted row's fields, with zeros for those that are unknown.
        if not self.settings.counting and not absent(marks := rows.field("__deleted")):
            deleted |= mask([mark == "true" or mark is True for mark in marks])
        if not deleted.any():
            return rows
        losses.skipped["delete"] += int(deleted.sum())
        return rows.select(np.flatnonzero(~deleted))

    def _find_encoded_fields(self, encoded: bytes) -> list[tuple[str, list[str], Schema]]:
        """The decimals and dates among the fields that are read: attribute, path and schema."""
        try:
            schema = msgspec.convert(read_leniently(encoded), Schema)
        except ValueError:
            return []
        attributes = self.documents.attributes
        return [
            (attributes[path[0]], path[1:], field)
            for path, field in _leaves(schema)
            if path[0] in attributes and field.name in (DECIMAL, VARIABLE_DECIMAL, *DATES)
        ]


def _leaves(schema: Schema) -> Iterator[tuple[list[str], Schema]]:
    for field in schema.fields or ():
        yield [field.field], field
        yield from (([field.field, *path], leaf) for path, leaf in _leaves(field))


def _plain(item: Any, path: list[str], schema: Schema) -> Any:
    """Decode the field at `path` inside the item: a decimal to a number, a date to text."""
    if path:
        if type(item) is dict and path[0] in item:
            item[path[0]] = _plain(item[path[0]], path[1:], schema)
        return item
    try:
        if schema.name in DATES:
            return str(date(1970, 1, 1) + timedelta(item)) if type(item) is int else item
        scale = (schema.parameters or {}).get("scale", 0)
        if schema.name == VARIABLE_DECIMAL and type(item) is dict:
            scale, item = item.get("scale"), item.get("value")
        if type(item) is not str:
            return item
        return read_decimal(base64.b64decode(item, validate=True), scale)
    except (ValueError, TypeError, OverflowError):
        return math.nan
