"""Kafka Connect's JSON envelope. Its schema says which fields are encoded decimals or dates."""

import base64
import math
from collections.abc import Iterator
from datetime import date, timedelta
from typing import Any

import msgspec

from streamer.config.settings import DecoderSettings
from streamer.formats.records.columns import absent
from streamer.formats.records.documents import Parsed, encode_each
from streamer.formats.records.encodings import read_leniently, too_deep
from streamer.formats.records.mapping import Mapping
from streamer.formats.records.paths import Paths
from streamer.formats.records.poll import Poll
from streamer.formats.records.rejects import Losses
from streamer.formats.records.series import Memo

DECIMAL = "org.apache.kafka.connect.data.Decimal"
DATES = ("org.apache.kafka.connect.data.Date", "io.debezium.time.Date")


class Schema(msgspec.Struct):
    field: str = ""
    name: str | None = None
    parameters: dict[str, Any] | None = None
    fields: "list[Schema] | None" = None


class Connect(Mapping):
    ENCODED = ("schema",)

    def __init__(self, paths: Paths, settings: DecoderSettings) -> None:
        super().__init__(paths, settings)
        self._encoded_fields = Memo(self._find_encoded_fields)

    def rows(self, poll: Poll, losses: Losses) -> Parsed:
        rows = super().rows(poll, losses)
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
            if path[0] in attributes and (field.name == DECIMAL or field.name in DATES)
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
        if type(item) is not str:
            return item
        units = int.from_bytes(base64.b64decode(item, validate=True), signed=True)
        scale = int((schema.parameters or {}).get("scale", 0))
        if not item:
            return math.nan
        return units if scale == 0 else float(f"{units}e{-scale}")
    except (ValueError, TypeError, OverflowError):
        return math.nan
