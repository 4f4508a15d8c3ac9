import json
import math

import jsonschema
import msgpack
import msgspec
import numpy as np
import pytest

from streamer.config.service import OutputSettings
from streamer.errors import StreamerError
from streamer.events import Alert, Batch
from streamer.formats.encoder import encoder, json_lines, read_alert
from streamer.formats.json_schemas import input_schema, output_schema
from streamer.formats.packing import pack, unpack
from tests.formats.producers import T, decode, vector

ALERT = Alert(id="1", kind="event", key='é"\n', timestamp="2026-01-01T00:00:00Z", value=0.1)


def test_alerts_are_strict_json_by_default():
    endless = msgspec.structs.replace(ALERT, p_value=math.nan, upper=math.inf)
    payload = encoder(OutputSettings())(endless)
    record = json.loads(payload, parse_constant=pytest.fail)
    assert (record["key"], record["p_value"], record["upper"]) == (ALERT.key, None, None)
    assert json_lines([endless] * 2) == (payload + b"\n") * 2
    jsonschema.validate(record, output_schema())


def test_msgpack_holds_the_same_record():
    packed, text = (encoder(OutputSettings(output_format=f))(ALERT) for f in ("msgpack", "json"))
    assert msgpack.unpackb(packed) == json.loads(text)
    assert read_alert(packed) == read_alert(text) == ALERT


@pytest.mark.parametrize("payload", [b"", b"{}", b"\x80", b'{"x":' + b"[" * 10**4], ids=len)
def test_what_is_no_alert_is_refused(payload):
    with pytest.raises(StreamerError, match="not an alert"):
        read_alert(payload)


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"key": 7, "timestamp": "2026-01-01", "features": {"x": 1}, "labels": {"a": "b"}},
        {"key": None, "timestamp": None, "features": None, "labels": None, "other": 1},
        {"value": "1"},
        {"value": None},
        {"timestamp": True},
        {"features": {f"x{i}": i for i in range(17)}},
        {"labels": []},
    ],
)
def test_the_input_schema_agrees_with_the_decoder(change):
    event = {"key": "a", "timestamp": T, "value": 1} | change
    valid = jsonschema.Draft202012Validator(input_schema()).is_valid
    assert valid(event) == valid([event]) == (not decode(event, record_key=b"a").rejects)


def test_packed_records_with_different_columns_join():
    plain = decode({"key": "a", "value": 1}, {"key": "b", "value": 2, "features": {"x": 3}}).batch
    tagged = decode(vector("w1", T, 4), format="vector").batch
    parts = plain.select(np.array([1, 0])), plain.select(slice(0)), tagged
    batch = Batch.join([unpack(pack(part)) for part in parts])
    assert batch.keys == ["b", "a", *tagged.keys]
    assert batch.values.tolist() == [2, 1, 4] and batch.values.flags.carray
    assert batch.features.names == [("x",), (), ()]
    assert batch.features.values.tolist() == [[3], [0], [0]]
    assert batch.labels == [None, None, *tagged.labels]
    assert batch.kinds.tolist() == [0, 0, 1]


def test_a_foreign_or_damaged_packed_record_is_refused():
    version, keys, *rest = msgpack.unpackb(pack(decode({"key": "a", "value": 1}).batch))
    for fields in ([version + 1, keys, *rest], [version, [], *rest], {"key": "a"}):
        with pytest.raises(StreamerError, match="not packed events"):
            unpack(msgpack.packb(fields))
