"""Records as Confluent's serializers would write them."""

import io
import json
from decimal import Decimal

import fastavro

from streamer.formats.registry.schemas import RegisteredSchema
from tests.formats.producers import native, to_json

MILLIS = {"type": "long", "logicalType": "timestamp-millis"}


def record(name="Reading", /, **fields):
    return {"type": "record", "name": name, "fields": [field(*pair) for pair in fields.items()]}


def field(name, kind, **more):
    return {"name": name, "type": kind, **more}


def logical(kind, name, **more):
    return {"type": kind, "logicalType": name, **more}


def frame(number, body):
    return b"\0" + number.to_bytes(4) + body


def avro(number, schema, datum):
    fastavro.schemaless_writer(body := io.BytesIO(), schema, datum)
    return frame(number, body.getvalue())


READING = record(key="string", timestamp=MILLIS, value="double")
ORDER = record(
    "Order",
    id=logical("string", "uuid"),
    key="string",
    timestamp=MILLIS,
    value=["null", logical("bytes", "decimal", precision=12, scale=2)],
    labels=record("Place", country="string", city=["null", "string"]),
    state={"type": "enum", "name": "State", "symbols": ["OPEN", "PAID"]},
    lines={"type": "array", "items": record("Line", article="long", count="int")},
    notes={"type": "map", "values": "string"},
)
SCHEMAS = {
    1: RegisteredSchema("AVRO", (json.dumps(ORDER),)),
    2: RegisteredSchema("AVRO", (json.dumps(READING),)),
    3: RegisteredSchema("JSON"),
}
_ORDER, _READING = fastavro.parse_schema(ORDER), fastavro.parse_schema(READING)


def order(host, time, value):
    return native(host, time * 1000, Decimal(f"{value:.2f}")) | {
        "id": "3b241101-e2bb-4255-8caf-4136c566a962",
        "labels": {"country": "de", "city": None},
        "state": "PAID",
        "lines": [{"article": 4711, "count": 2}, {"article": 815, "count": 1}],
        "notes": {"gift": "yes"},
    }


# Each takes a host, a time and a value, and names its schema by the id that it has in SCHEMAS.
WRITERS = {
    "avro": lambda host, time, value: avro(2, _READING, native(host, time * 1000, value)),
    "avro, nested": lambda *reading: avro(1, _ORDER, order(*reading)),
    "json-schema": lambda *reading: frame(3, to_json(native(*reading))),
}
