"""Reads the body of a framed Avro record, by the schema that it was written with.

There is no reader's schema. Paths pick fields by name, so a schema may gain and lose other fields,
reorder them and widen their types. A field that is renamed is found through its aliases.
"""

import json
from collections.abc import Callable, Collection
from io import BytesIO
from typing import Any

from fastavro import parse_schema, schemaless_reader
from fastavro.schema import SchemaParseException

from streamer.formats.records.rejects import Fault
from streamer.formats.registry import logical
from streamer.formats.registry.schemas import HEADER_BYTES

# All else is left out of a schema. Registries accept defaults that fastavro would refuse.
KEPT = ("type", "name", "namespace", "symbols", "size", "scale")


def avro_reader(texts: tuple[str, ...], wanted: Collection[str]) -> Callable[[bytes], Any]:
    """A function from a framed payload to its datum. Both it and this one raise Fault.

    `wanted` holds the names of the fields that paths lead through.
    """
    try:
        *referred, own = (_prepared(json.loads(text), wanted) for text in texts)
        # fastavro keeps the named types only with a record, so anything else is put inside one.
        wrapped = not (isinstance(own, dict) and own["type"] == "record")
        if wrapped:
            own = {"type": "record", "name": "_Body", "fields": [{"name": "body", "type": own}]}
        named: dict[str, Any] = {}
        for each in referred:
            parse_schema(each, named)
        schema = parse_schema(own, named)
    except (SchemaParseException, ValueError, LookupError, TypeError, RecursionError) as error:
        raise Fault("bad_schema", f"The record's schema is not valid Avro: {error!r}.") from None

    def read(payload: bytes) -> Any:
        stream = BytesIO(payload)
        stream.seek(HEADER_BYTES)
        try:
            datum: Any = schemaless_reader(stream, schema, None)
        except RecursionError:  # fastavro has a fixed limit, so a replay gets the same result.
            raise Fault("too_deep", "The Avro record is nested too deeply.") from None
        except UnicodeError:
            raise Fault("bad_text", "The Avro record holds text that is not UTF-8.") from None
        except (EOFError, ValueError, LookupError, TypeError, OverflowError):
            raise _misfit() from None
        if stream.tell() != len(payload):
            raise _misfit()
        return datum["body"] if wrapped else datum

    return read


def _misfit() -> Fault:
    detail = "The record does not fit its Avro schema. It is damaged, or from another registry."
    return Fault("malformed", detail)


def _prepared(schema: Any, wanted: Collection[str]) -> Any:
    """The schema with only what reading needs, and with our own logical types."""
    if isinstance(schema, list):
        return [_prepared(branch, wanted) for branch in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {name: schema[name] for name in KEPT if name in schema}
    kept |= {
        name: _prepared(schema[name], wanted) for name in ("items", "values") if name in schema
    }
    if "fields" in schema:
        taken = {field["name"] for field in schema["fields"]}
        kept["fields"] = [
            {"name": _name(field, wanted, taken), "type": _prepared(field["type"], wanted)}
            for field in schema["fields"]
        ]
    meaning = str(schema.get("logicalType") or schema.get("connect.name"))
    if (str(schema["type"]), meaning) in logical.READERS:
        kept["logicalType"] = logical.PREFIX + meaning
    return _prepared(kept["type"], wanted) if len(kept) == 1 else kept


def _name(field: dict[str, Any], wanted: Collection[str], taken: Collection[str]) -> Any:
    """The field's name, or else the former name by which a path still asks for it."""
    aliases = [alias for alias in field.get("aliases") or () if alias not in taken]
    return next((name for name in [field["name"], *aliases] if name in wanted), field["name"])
