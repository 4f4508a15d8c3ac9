import json
import math

import msgpack
import numpy as np
import pytest

from streamer.config.settings import Settings
from streamer.errors import StreamerError
from streamer.formats.decoder import Decoder
from streamer.formats.records.documents import MAX_EVENTS
from streamer.formats.records.encodings import MAX_NESTING
from tests.formats.producers import RECORD_TIME, T, decode, points, reasons, to_json

GOOD = {"key": "a", "timestamp": T, "value": 1.5}
POINT = ("a", T, 1.5)
both_encodings = pytest.mark.parametrize("encode", [to_json, msgpack.packb])


def test_maps_and_arrays_in_both_encodings_mix_on_one_topic():
    records = [to_json(GOOD), msgpack.packb([GOOD, GOOD]), b" \n" + to_json([GOOD]), b"[]"]
    decoded = decode(*records, msgpack.packb(GOOD | {"other": [1]}), b"\xef\xbb\xbf" + records[0])
    assert points(decoded) == [POINT] * 6
    assert decoded.batch.origins.tolist() == [0, 1, 1, 2, 4, 5]
    assert not decoded.rejects


@pytest.mark.parametrize(
    "stamp",
    [
        T + 0.123,
        T * 10**3 + 123,
        T * 10**6 + 123_000,
        T * 10**9 + 123_000_000,
        f"{T}.123",
        f"{T}123",
        "2026-01-01T00:00:00.123Z",
        "2026-01-01t00:00:00.123000000z",
        "2026-01-01 05:30:00.123+05:30",
        "2026-01-01 00:00:00.123 UTC",
        "2026-01-01T01:00:00.123",
        msgpack.Timestamp(T, 123_000_000),
    ],
    ids=str,
)
def test_every_spelling_of_a_time_gives_the_same_float(stamp):
    record = msgpack.packb(GOOD | {"timestamp": stamp})
    for others in ([], [GOOD, GOOD | {"timestamp": "2026-01-01"}]):
        assert decode(record, *others, timezone="Europe/Paris").batch.times[0] == T + 0.123


def test_a_stated_unit_overrides_the_guess():
    assert points(decode(GOOD | {"timestamp": T * 100}, timestamp_unit="10ms")) == [POINT]
    assert decode(GOOD | {"timestamp": 5000}, timestamp_unit="ms").batch.times[0] == 5


@both_encodings
@pytest.mark.parametrize(
    "stamp", ["soon", "", "0001-01-01T00:00:00Z", 5e10, 2**63, 1e300, math.nan, True, [T], "²"]
)
def test_an_absurd_time_is_rejected_and_not_replaced(encode, stamp):
    decoded = decode(encode([GOOD | {"timestamp": stamp}, GOOD]))
    assert (points(decoded), reasons(decoded)) == ([POINT], ["bad_timestamp"])


def test_the_record_lends_its_key_and_time():
    decoded = decode({"value": 1}, GOOD, {"key": 0, "timestamp": 0, "value": 2}, record_key=b"r")
    assert points(decoded) == [("r", RECORD_TIME, 1), POINT, ("0", 0, 2)]
    assert decode({"value": 1}, record_key=b"\xff\x01").batch.keys == ["\\xff\x01"]
    assert reasons(decode({"value": 1})) == ["no_key"]
    assert reasons(decode({"key": "a", "value": 1}, record_time=-1)) == ["bad_timestamp"]


@both_encodings
@pytest.mark.parametrize(
    ("flaw", "reason"),
    [
        *(({"value": v}, "not_a_number") for v in (math.nan, -math.inf, "NaN", "1", True, [1])),
        ({"value": None}, "no_value"),
        *(({"key": key}, "no_key") for key in (True, 1.5, {"a": 1}, "")),
        ({"key": "k" * 4097}, "key_too_long"),
        ({"labels": {"note": "x" * 4097}}, "key_too_long"),
        ({"labels": ["a"]}, "bad_labels"),
        *(({"features": {"x": v}}, "bad_feature") for v in (math.nan, None, "1", False)),
        ({"features": [1]}, "bad_feature"),
        ({"features": {f"x{i}": i for i in range(17)}}, "bad_feature"),
    ],
    ids=lambda item: str(item)[:30],
)
def test_one_bad_event_costs_only_itself(encode, flaw, reason):
    decoded = decode(GOOD, encode([GOOD, GOOD | flaw, GOOD]))
    assert points(decoded) == [POINT] * 3
    assert [(reject.origin, reject.reason) for reject in decoded.rejects] == [(1, reason)]


@pytest.mark.parametrize("number", [b"1e999", b"1" + b"0" * 400])
def test_a_number_past_the_range_of_floats_is_rejected(number):
    decoded = decode(b'[{"key":"a","value":%s},%s]' % (number, to_json(GOOD)))
    assert points(decoded) == [POINT]
    assert len(decoded.rejects) == 1


@pytest.mark.parametrize(
    "flaw", [{"key": "\ud800"}, {"labels": {"a": "\udfff"}}, {"features": {"\ud800": 1}}]
)
def test_broken_text_never_gets_through(flaw):
    events = [GOOD | flaw, GOOD]
    raw = json.dumps(events, ensure_ascii=False).encode(errors="surrogatepass")
    for payload in (to_json(events), raw, msgpack.packb(events, unicode_errors="surrogatepass")):
        decoded = decode(payload)
        assert points(decoded) == [POINT]
        assert reasons(decoded) in (["bad_text"], ["bad_labels"])


@pytest.mark.parametrize("payload", [b"", b"hello", b"42", b'{"value":1', b"\x83\xa1", b"{}{}"])
def test_what_is_no_map_is_malformed(payload):
    decoded = decode(payload, GOOD)
    assert (points(decoded), reasons(decoded)) == ([POINT], ["malformed"])


def test_a_tombstone_is_counted_but_is_no_fault():
    decoded = decode(None, GOOD)
    assert (points(decoded), decoded.rejects, decoded.skipped) == ([POINT], [], {"tombstone": 1})


def test_features_are_sorted_and_labels_pass_through():
    first = GOOD | {"features": {"b": 2, "a": 1}, "labels": {"dc": "é", "n": 5, "gone": None}}
    batch = decode(first, GOOD, GOOD | {"features": {"c": 3.5}}).batch
    assert batch.features.names == [("a", "b"), (), ("c",)]
    assert batch.features.values.tolist() == [[1, 2], [0, 0], [3.5, 0]]
    assert batch.labels == [{"dc": "é", "n": "5"}, None, None]
    assert decode(GOOD).batch.features is decode(GOOD).batch.labels is None


def test_a_flaw_in_a_feature_that_nothing_uses_costs_no_event():
    event = GOOD | {"features": {"heat": 20, "region": "eu"}}
    assert decode(event, features=("heat",)).batch.features.names == [("heat",)]
    assert points(decode(event, model="normal")) == [POINT]
    assert reasons(decode(event, features=("region",))) == ["bad_feature"]


def test_a_rules_features_are_found_among_the_fields():
    rules = ({"match": "a", "features": ["heat"]},)
    assert decode(GOOD | {"heat": 20}, rules=rules).batch.features.values.tolist() == [[20]]


@pytest.mark.parametrize("settings", [{"bucket": 60}, {"rules": ({"match": "a", "bucket": 60},)}])
def test_counted_events_need_no_value(settings):
    decoded = decode({"key": "a"}, {}, {"value": "login"}, record_key=b"a", **settings)
    assert decoded.batch.keys == ["a"] * 3
    assert np.isnan(decoded.batch.values).all()


def test_arrays_suit_the_compiled_loop():
    batch = decode(GOOD | {"features": {"a": 1}}, GOOD).batch
    for array in (batch.times, batch.values, batch.features.values):
        assert array.dtype == np.float64 and array.flags.carray


def test_the_size_limit_is_exact():
    size = len(to_json(GOOD))
    assert points(decode(GOOD, max_record_bytes=size)) == [POINT]
    assert reasons(decode(GOOD, max_record_bytes=size - 1)) == ["too_large"]


def test_a_flood_of_tiny_events_is_one_reject():
    floods = [msgpack.packb([item] * (MAX_EVENTS + 1)) for item in ({}, 0)]
    assert reasons(decode(*floods)) == ["too_large"] * 2
    assert reasons(decode(b"x\n" * (MAX_EVENTS + 1), format="influx")) == ["too_large"]


@pytest.mark.parametrize(
    "nest",
    [
        lambda depth: to_json(GOOD)[:-1] + b',"x":' + b"[" * depth + b"]" * depth + b"}",
        lambda depth: msgpack.packb(GOOD | {"x": 0})[:-1] + b"\x91" * depth + b"\0",
    ],
)
def test_the_nesting_limit_is_exact(nest):
    assert points(decode(nest(MAX_NESTING - 1))) == [POINT]
    assert reasons(decode(nest(MAX_NESTING), nest(100_000))) == ["too_deep"] * 2


def test_brackets_in_text_and_long_arrays_are_not_nesting():
    assert points(decode(GOOD | {"a": "\\", "b": '"' + "[" * 2000})) == [POINT]
    assert len(decode([GOOD] * 2000, msgpack.packb([GOOD] * 2000)).batch) == 4000


@both_encodings
def test_paths_reach_into_maps_arrays_and_dotted_names(encode):
    record = {"a.b": "k", "at": [{"t": T}], "m": {"x.y": "2.5"}, "env": {"heat": 20}}
    paths = {"key": "a.b", "timestamp": "at.0.t", "value": r"m.x\.y", "features": ("env.heat",)}
    decoded = decode(encode(record), encode(record | {"m": 0}), **paths)
    assert (points(decoded), reasons(decoded)) == ([("k", T, 2.5)], ["no_value"])
    assert decoded.batch.features.names == [("env.heat",)]


@pytest.mark.parametrize("value", ["m.*", "m.cpu, m.disk, m.os"])
def test_one_record_gives_many_series(value):
    record = {"key": "w", "dc": "eu", "meta": {"rack": 4}, "m": {"cpu": 1, "disk": 2, "os": "x"}}
    decoded = decode(record | {"labels": {"team": "db"}}, value=value, tags=("dc", "meta"))
    assert decoded.batch.keys == ['w_cpu{dc="eu",rack="4"}', 'w_disk{dc="eu",rack="4"}']
    assert decoded.batch.labels[1] == {"dc": "eu", "rack": "4", "team": "db"}
    assert (decoded.batch.values.tolist(), decoded.skipped) == ([1, 2], {"text_field": 1})


@both_encodings
def test_wrapped_events_borrow_the_wrappers_fields(encode):
    rows = [{"value": 1}, "junk", {"key": "b", "value": 2}]
    record = encode({"key": "a", "timestamp": T, "data": {"rows": rows}})
    decoded = decode(record, GOOD, events="data.rows")
    assert points(decoded) == [("a", T, 1), ("b", T, 2), POINT]
    assert reasons(decoded) == ["malformed"]


def test_a_wrapper_cannot_multiply_a_record_without_bound():
    record = {"key": "a", "labels": {"x": "x" * 10**6}, "rows": [{"value": 1}] * 1000}
    assert reasons(decode(record, events="rows")) == ["too_large"]


@pytest.mark.parametrize(
    "settings", [{"value": "*"}, {"key": 'a"b'}, {"format": "otlp", "key": "a"}]
)
def test_an_impossible_path_is_refused_at_the_start(settings):
    with pytest.raises(StreamerError):
        decode(**settings)


def test_the_records_time_tells_the_two_equal_hours_of_autumn_apart():
    first = 1792888200  # 02:30 in Paris on 2026-10-25, in summer time
    stamps = ["2026-10-25 02:30"] * 3 + ["2026-10-25T02:30+02:00"]
    payloads = [b'{"timestamp": "%s", "value": 1}' % stamp.encode() for stamp in stamps]
    written = [1000 * (first + delay) for delay in (2, 3602, 86400, 3602)]
    batch = Decoder(Settings(timezone="Europe/Paris")).decode(payloads, [b"k"] * 4, written).batch
    assert (batch.times - first).tolist() == [0, 3600, 0, 0]
