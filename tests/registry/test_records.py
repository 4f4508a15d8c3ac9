"""Framed records to events. These tests also run against a real registry: see the `url` fixture."""

import json
import uuid
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer.config.settings import Settings
from streamer.formats.decoder import Decoder
from streamer.formats.records.hints import advise
from streamer.formats.registry.schemas import RegisteredSchema
from tests.formats.producers import RECORD_TIME, T, decode, native, points, reasons, to_json
from tests.registry.producers import (
    MILLIS,
    ORDER,
    READING,
    SCHEMAS,
    WRITERS,
    avro,
    field,
    frame,
    logical,
    order,
    record,
)
from tests.registry.server import register

UNKNOWN = 2**31 - 1
DRAFT = {"$schema": "http://json-schema.org/draft-07/schema#"}


@pytest.fixture
def write(url):
    return lambda schema, datum: avro(register(url, schema), schema, datum)


@pytest.fixture
def read(url):
    return lambda *records, **settings: decode(*records, schema_registry_url=(url,), **settings)


def test_avro_json_schema_and_plain_records_mix(url, write, read):
    number = register(url, DRAFT | {"type": "object"}, "JSON")
    decoded = read(
        write(READING, native("a", T * 1000, 1.5)),
        None,
        frame(number, to_json(native("b", T, 2.5))),
        native("c", T, 3.5),
        write(ORDER, order("d", T, 4.5)),
        write({"type": "array", "items": READING}, [native("e", T * 1000, 5.5)] * 2),
    )
    assert points(decoded) == [(key, T, "abcde".index(key) + 1.5) for key in "abcdee"]
    assert decoded.batch.origins.tolist() == [0, 2, 3, 4, 5, 5]
    assert decoded.batch.labels[3] == {"country": "de"}
    assert (decoded.rejects, decoded.skipped) == ([], {"tombstone": 1})


@pytest.mark.parametrize(
    ("kind", "written", "time"),
    [
        (MILLIS, T * 1000 + 250, T + 0.25),
        (MILLIS, 86_400_000, 86_400),  # By its size alone, this would be taken for seconds.
        (logical("long", "timestamp-micros"), T * 10**6 + 1, T + 1e-6),
        (logical("long", "timestamp-nanos"), T * 10**9, T),
        (logical("long", "local-timestamp-millis"), T * 1000, T - 3600),
        (logical("long", "local-timestamp-micros"), T * 10**6, T - 3600),
        (logical("int", "date"), T // 86_400, T - 3600),
        ({"type": "int", "connect.name": "io.debezium.time.Date"}, T // 86_400, T - 3600),
        ({"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"}, T * 10**6, T),
        (["null", MILLIS], T * 1000, T),
        (["null", MILLIS], None, RECORD_TIME),
    ],
)
def test_times(write, read, kind, written, time):
    payload = write(record(key="string", timestamp=kind, value="int"), native("a", written, 1))
    assert points(read(payload, timezone="CET")) == [("a", time, 1)]


CENTS = {"logicalType": "decimal", "precision": 9, "scale": 2}
VARIABLE = record("VariableScaleDecimal", scale="int", value="bytes")


@pytest.mark.parametrize(
    ("kind", "written", "value"),
    [
        ("float", 41.5, 41.5),
        ("long", -(2**40), -(2**40)),
        (["null", "int", "double"], 41.5, 41.5),
        ({"type": "bytes"} | CENTS, Decimal("-41.50"), -41.5),
        ({"type": "fixed", "name": "Cents", "size": 4} | CENTS, Decimal("41.53"), 41.53),
        (logical("bytes", "decimal", precision=38), Decimal(10**25), 1e25),
        (
            VARIABLE | {"connect.name": "io.debezium.data.VariableScaleDecimal"},
            {"scale": 3, "value": (41_500).to_bytes(3)},
            41.5,
        ),
    ],
)
def test_numbers(write, read, kind, written, value):
    payload = write(record(key="string", value=kind), {"key": "a", "value": written})
    assert points(read(payload)) == [("a", RECORD_TIME, value)]


def test_a_time_that_stands_for_never_matters_only_where_it_is_read(write, read):
    schema = record(key="string", value="int", until=MILLIS, day=logical("int", "date"))
    payload = write(schema, {"key": "a", "value": 1, "until": 2**63 - 1, "day": 2**31 - 1})
    assert points(read(payload)) == [("a", RECORD_TIME, 1)]
    assert reasons(read(payload, timestamp="until")) == ["bad_timestamp"]


def test_paths_lead_through_records_unions_maps_and_arrays(write, read):
    device = record("Device", id=logical("string", "uuid"))
    row = record("Row", at=MILLIS, m={"type": "map", "values": ["null", "double", "string"]})
    site = {"type": "enum", "name": "Site", "symbols": ["north"]}
    schema = record(device=["null", device], site=site, rows={"type": "array", "items": row})
    name, rows = str(uuid.UUID(int=7)), [{"at": T * 1000, "m": {"bar": 2.5, "mode": "eco"}}]
    payload = write(schema, {"device": {"id": name}, "site": "north", "rows": rows})
    paths = {"key": "device.id", "tags": ("site",), "events": "rows", "timestamp": "at"}
    assert points(read(payload, value="m.*", **paths)) == [(f'{name}_bar{{site="north"}}', T, 2.5)]


def test_a_schema_may_evolve(write, read):
    renamed = record(unit="string", host="string")
    renamed["fields"].insert(1, field("celsius", "double", aliases=["temp"]))
    decoded = read(
        write(record(host="string", temp="int", old="bytes"), {"host": "a", "temp": 1, "old": b""}),
        write(record(temp=["null", "double"], host="string"), {"host": "a", "temp": 2.5}),
        write(renamed, {"host": "a", "celsius": 3.5, "unit": "C"}),
        key="host",
        value="temp",
    )
    assert points(decoded) == [("a", RECORD_TIME, value) for value in (1, 2.5, 3.5)]


def test_debezium_changes(write, read):
    row = record("Row", host="string", load="double")
    schema = record(before=["null", row], after=["null", "Row"], op="string", ts_ms="long")
    values = {"host": "a", "load": 1.5}
    changes = [(None, values, "c"), (values, None, "d")]
    payloads = [
        write(schema, {"before": before, "after": after, "op": op, "ts_ms": T * 1000})
        for before, after, op in changes
    ]
    paths = {"key": "after.host", "value": "after.load", "timestamp": "ts_ms"}
    decoded = read(*payloads, format="connect", **paths)
    assert (points(decoded), decoded.rejects) == ([("a", T, 1.5)], [])
    assert decoded.skipped == {"delete": 1}


def test_references_are_followed(url, read):
    """Two of the schemas refer to the same third one, and the topic's own is a union of them."""
    subjects = {name: f"{uuid.uuid4().hex}-{name}" for name in ("Money", "Sale", "Refund")}
    money = record("shop.Money", amount={"type": "bytes"} | CENTS)
    register(url, money, subject=subjects["Money"])
    for name in ("Sale", "Refund"):
        schema = record(f"shop.{name}", key="string", total="shop.Money")
        register(url, schema, subject=subjects[name], references={"shop.Money": subjects["Money"]})
    references = {f"shop.{name}": subjects[name] for name in ("Sale", "Refund")}
    number = register(url, list(references), references=references)
    inlined = [
        record("S", key="string", total=money),
        record("R", key="string", total="shop.Money"),
    ]
    payload = avro(number, inlined, ("R", {"key": "a", "total": {"amount": Decimal("9.99")}}))
    assert points(read(payload, value="total.amount")) == [("a", RECORD_TIME, 9.99)]


def test_a_framed_key_names_the_series(url, write, read):
    payload, text = (
        write(record(value="int"), {"value": 1}),
        register(url, DRAFT | {"type": "string"}, "JSON"),
    )
    keys = {
        write({"type": "string"}, "pump"): "pump",
        write({"type": "long"}, 42): "42",
        write(record("Key", id="int"), {"id": 42}): '{"id":42}',
        frame(text, b'"pump"'): "pump",
        b"pump": "pump",
        (42).to_bytes(8): "\0" * 7 + "*",  # Kafka's LongSerializer
    }
    assert {key: read(payload, record_key=key).batch.keys[0] for key in keys} == keys


def test_a_damaged_record_costs_only_itself(write, read):
    sound = write(READING, native("a", T * 1000, 1.5))
    chain = write(record("Link", next=["null", "Link"]), {"next": None})
    blanks = write({"type": "array", "items": "null"}, [])
    damaged = {
        sound[:-1]: "malformed",
        sound + b"\0": "malformed",
        sound[:5] + b"\xfe\xff\xff\xff\xff\x0f": "malformed",  # a text of a quarter terabyte
        sound[:6] + b"\xff" + sound[7:]: "bad_text",
        frame(UNKNOWN, sound[5:]): "unknown_schema",
        chain[:5] + b"\2" * 9000 + b"\0": "too_deep",
        blanks[:5] + b"\xfe\xff\x01\0": "too_large",
        blanks[:5] + b"\xfe\xff\xff\xff\x0f\0": "malformed",
        sound + bytes(10_000): "too_large",
        b"\0\0": "malformed",
    }
    decoded = read(*damaged, sound, max_record_bytes=10_000)
    assert reasons(decoded) == list(damaged.values())
    assert points(decoded) == [("a", T, 1.5)]


@pytest.mark.parametrize(
    "schema", [RegisteredSchema("PROTOBUF"), RegisteredSchema("AVRO", ('{"type": "money"}',))]
)
def test_a_schema_that_cannot_be_used_is_named(schema):
    decoded = Decoder(Settings()).decode([frame(1, b"")], [None], [0], {1: schema})
    assert reasons(decoded) == ["bad_schema"]


def test_a_default_that_does_not_fit_its_type_does_no_harm():
    """Registries have long accepted these."""
    schema = record(key="string", value="int")
    payload = avro(1, schema, {"key": "a", "value": 1})
    schema["fields"][0]["default"] = None
    schemas = {1: RegisteredSchema("AVRO", (json.dumps(schema),))}
    assert points(Decoder(Settings()).decode([payload], [None], [0], schemas)) == [("a", 0, 1)]


READINGS = st.tuples(st.text(min_size=1), st.integers(0, 4 * 10**9), st.integers(-(10**9), 10**9))


@given(st.lists(st.tuples(st.sampled_from(list(WRITERS.values())), READINGS)))
def test_what_is_written_is_read(written):
    payloads, count = [write(*reading) for write, reading in written], len(written)
    decoded = Decoder(Settings()).decode(payloads, [None] * count, [0] * count, SCHEMAS)
    assert points(decoded) == [reading for _, reading in written]


def test_each_mistake_gets_its_setting(url, write):
    payload = write(record(host="string", load="double"), {"host": "a", "load": 1})
    assert "Set schema_registry_url" in decode(payload).rejects[0].detail
    assert "Set schema_registry_url" in advise([payload], Settings())
    settings = Settings(schema_registry_url=(url,))
    assert 'Set value to one of "load"' in advise([payload], settings)
    assert "the registry that their producers use" in advise([frame(UNKNOWN, b"")], settings)


def test_score_reads_a_dump(url, command, tmp_path):
    number = register(url, READING)
    values = [9, 11] * 30 + [99]
    payloads = [avro(number, READING, native("a", (T + n) * 1000, v)) for n, v in enumerate(values)]
    (dump := tmp_path / "dump.bin").write_bytes(b"".join(len(p).to_bytes(4) + p for p in payloads))
    ending, printed = command("score", dump, f"--schema-registry-url={url}")
    assert ending == 0 and '"value":99' in printed
    assert "Set schema_registry_url" in command("score", dump)[0]
