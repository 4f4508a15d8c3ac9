import json
import math

import msgpack
import pytest

from streamer.events import Kind
from streamer.formats.records import series
from tests.formats.producers import (
    PRODUCERS,
    RECORD_TIME,
    T,
    connect,
    decode,
    otlp,
    otlp_json,
    points,
    prometheus,
    reasons,
    telegraf,
    to_json,
    vector,
)

both_otlp = pytest.mark.parametrize("encode", [lambda r: r.SerializeToString(), otlp_json])


@pytest.mark.parametrize("producer", PRODUCERS.values(), ids=PRODUCERS)
def test_each_format_gives_the_reading(producer):
    values = [41.5, 0.0, -3.25]
    decoded = decode(*(producer.write("w1", T, value) for value in values), **producer.settings)
    assert points(decoded) == [(producer.key, T, value) for value in values]
    assert not decoded.rejects and not decoded.skipped
    if "{" in producer.key:
        assert decoded.batch.labels == [{"dc": "eu", "host": "w1"}] * 3


def test_keys_are_sorted_and_escaped_so_that_no_two_series_share_one():
    tags = [{"z": 'a"\\\n', "a": "1"}, {"a": '1",b="2'}, {"a": "1", "b": "2"}, {'a="1",b': "2"}, {}]
    records = [telegraf("", 1) | {"tags": found} for found in tags]
    assert decode(*records, format="telegraf").batch.keys == [
        r'cpu_load{a="1",z="a\"\\\n"}',
        r'cpu_load{a="1\",b=\"2"}',
        r'cpu_load{a="1",b="2"}',
        r'cpu_load{"a=\"1\",b"="2"}',
        "cpu_load",
    ]


def test_the_memory_of_series_is_bounded(monkeypatch):
    monkeypatch.setattr(series, "MEMO_BYTES", 10_000)
    memo = series.Memo(str)
    assert [memo[number] for number in range(1000)] == list(map(str, range(1000)))
    assert len(memo) < 50


def test_telegraf_msgpack_as_on_the_wire():
    payload = bytes.fromhex(
        "84a46e616d65a36d656da474696d65d7ff3b9aca006955b900a47461677381a4686f7374a27731"
        "a66669656c647381a475736564cb4044c00000000000"
    )
    assert points(decode(payload, format="telegraf")) == [('mem_used{host="w1"}', T + 0.25, 41.5)]


def test_telegraf_counts_the_fields_that_it_does_not_score():
    fields = {"a": 1, "note": "12", "ok": True, "gap": math.nan, "b": 2.5}
    metric = {"name": "m", "fields": fields}
    decoded = decode(msgpack.packb(metric), {"metrics": [metric, {"name": "m"}]}, format="telegraf")
    assert points(decoded) == [("m_a", RECORD_TIME, 1), ("m_b", RECORD_TIME, 2.5)] * 2
    assert decoded.skipped == {"text_field": 2, "boolean_field": 2, "not_a_number": 2}
    assert reasons(decoded) == ["no_value"]


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("net", {"bytes_recv": Kind.COUNTER, "tcp_currestab": Kind.GAUGE, "own": Kind.UNTYPED}),
        ("mem", {"total": Kind.GAUGE}),
        ("diskio", {"io_time": Kind.COUNTER, "io_util": Kind.GAUGE, "io_await": Kind.SPORADIC}),
        ("system", {"uptime": Kind.UNSCORED, "load1": Kind.GAUGE}),
        ("nstat", {"TcpCurrEstab": Kind.GAUGE, "TcpInSegs": Kind.COUNTER}),
        ("scraped", {"counter": Kind.COUNTER}),
        ("scraped", {"0.5": Kind.UNSCORED, "+Inf": Kind.UNSCORED, "count": Kind.COUNTER}),
    ],
)
def test_telegrafs_fields_have_their_types(name, fields):
    line = f"{name} " + ",".join(f"{field}=1" for field in fields)
    record = {"name": name, "fields": {"note": "text"} | dict.fromkeys(fields, 1)}
    for decoded in decode(line.encode(), format="influx"), decode({}, record, format="telegraf"):
        typed = dict(zip(decoded.batch.keys, decoded.batch.kinds.tolist(), strict=True))
        assert typed == {f"{name}_{field}": kind for field, kind in fields.items()}


def test_the_hosts_record_key_never_stands_in_for_a_metrics_name():
    assert reasons(decode({"fields": {"a": 1}}, format="telegraf", record_key=b"w1")) == ["no_key"]


def test_line_protocol_with_escapes_and_every_type():
    line = rb'disk,host=w1,path=/my\ data used=41.5,inodes=12i,free=3u,ok=true,note="a \"b\", c"'
    decoded = decode(line + b" %d" % (T * 10**9), format="influx")
    tags = '{host="w1",path="/my data"}'
    expected = {"used": 41.5, "inodes": 12, "free": 3}
    assert set(points(decoded)) == {(f"disk_{name}{tags}", T, v) for name, v in expected.items()}
    assert decoded.skipped == {"text_field": 1, "boolean_field": 1}


@pytest.mark.parametrize("tiny", ["5e-324", "-1e-310", "0." + "0" * 320 + "1", "1e-999"])
def test_a_float_out_of_the_normal_range_costs_no_other_field(tiny):
    line = f'm,t=1e-320 a={tiny},b=2i,c=1.5,s="x=1e-320 ",huge=1e999'
    decoded = decode(line.encode(), format="influx")
    expected = {"a": float(tiny), "b": 2, "c": 1.5}
    assert set(points(decoded)) == {
        (f'm_{k}{{t="1e-320"}}', RECORD_TIME, v) for k, v in expected.items()
    }
    assert (decoded.rejects, decoded.skipped.total()) == ([], 2)


def test_a_bad_line_costs_only_itself():
    decoded = decode(b'# note\njunk\na x=1,s="two\nlines"\r\n\n\xff x=2\nb x=3\n', format="influx")
    assert points(decoded) == [("a_x", RECORD_TIME, 1), ("b_x", RECORD_TIME, 3)]
    assert sorted(reasons(decoded)) == ["bad_text", "malformed"]
    assert decode(b"junk\nb x=3", format="influx").batch.keys == ["b_x"]


def test_prometheus_gaps_are_counted_and_never_read_as_numbers():
    records = [prometheus("w1", T, value) for value in ("NaN", "+Inf", "-Inf", "1e3")]
    decoded = decode(*records, format="prometheus")
    assert decoded.batch.values.tolist() == [1000]
    assert (decoded.rejects, decoded.skipped) == ([], {"not_a_number": 3})


def test_vector_types():
    def metric(kind, **typed):
        return {"name": "m", "kind": kind} | typed

    decoded = decode(
        metric("absolute", counter={"value": 1}),
        metric("incremental", counter={"value": 2}),
        {"metric": metric("absolute", gauge={"value": 3}, tags={"t": ["a", None]})},
        metric("incremental", gauge={"value": 4}),
        metric("absolute", gauge={"value": None}),
        metric("absolute", sketch={"sketch": {}}),
        metric("incremental", set={"values": ["a"]}),
        {"message": "a log line"},
        vector("w1", T, 5) | {"timestamp": "2026-01-01T00:00:00.000000250Z"},
        format="vector",
    )
    assert decoded.batch.keys[:3] == ["m", "m", r'm{t="[\"a\",null]"}']
    assert decoded.batch.values.tolist() == [1, 2, 3, 5]
    assert decoded.batch.kinds.tolist() == [Kind.COUNTER] + [Kind.GAUGE] * 3
    assert decoded.skipped == {"incremental_gauge": 1, "not_a_number": 1, "histogram": 1, "set": 1}
    assert reasons(decoded) == ["no_value"]


def test_connect_with_and_without_an_envelope():
    enveloped, bare = connect("w1", T, 41.5), {"host": "w1", "ts": T * 1000, "load": 41.5}
    assert enveloped["payload"]["load"] == "AAAQNg=="
    decoded = decode(
        enveloped,
        enveloped | {"payload": bare},
        {"schema": None, "payload": bare},
        bare,
        enveloped | {"payload": None},
        enveloped | {"payload": bare | {"load": "?"}},
        **PRODUCERS["connect"].settings,
    )
    assert points(decoded) == [("w1", T, 41.5)] * 4
    assert (reasons(decoded), decoded.skipped) == (["not_a_number"], {"tombstone": 1})


def test_connect_reads_nested_decimals_dates_and_wrapped_keys():
    row = connect("w1", T, 41.5)
    day = {"field": "day", "type": "int32", "name": "org.apache.kafka.connect.data.Date"}
    record = {
        "schema": {"fields": [row["schema"] | {"field": "after"}, day]},
        "payload": {"after": {"load": "EDY="}, "day": T // 86400},
    }
    paths = {"format": "connect", "value": "after.load", "timestamp": "day"}
    for content, key in [("w1", "w1"), (7, "7"), ({"id": 7}, '{"id":7}')]:
        wrapped = to_json({"schema": None, "payload": content})
        assert points(decode(record, record_key=wrapped, **paths)) == [(key, T, 41.5)]


def test_debeziums_variable_decimal_is_read_and_its_deletes_are_skipped():
    decimal = {"field": "load", "name": "io.debezium.data.VariableScaleDecimal", "fields": []}
    row = {"load": {"scale": 2, "value": "EDY="}}
    schema = {"fields": [{"field": side, "fields": [decimal]} for side in ("before", "after")]}
    changes = [{"op": "c", "after": row}, {"op": "d", "before": row, "after": None}, {"op": "t"}]
    records = [{"schema": schema, "payload": change} for change in changes]
    decoded = decode(*records, format="connect", value="after.load", record_key=b"w1")
    assert points(decoded) == [("w1", RECORD_TIME, 41.5)]
    assert (decoded.rejects, decoded.skipped) == ([], {"delete": 2})
    assert decode(*records, format="connect", key="op", bucket=60).batch.keys == ["c", "d", "t"]

    flat = [{"key": "a", "value": 0, "__deleted": mark} for mark in ("false", "true")]
    decoded = decode(*flat, format="connect")
    assert (len(decoded.batch), decoded.skipped) == (1, {"delete": 1})


@pytest.mark.parametrize("resource", [None, {}, {"attributes": None}])
@pytest.mark.parametrize("space", [b"", b"\n", b"\n\n  "])
def test_otlp_json_may_have_nulls_and_white_space(resource, space):
    request = json.loads(otlp_json(otlp([("w1", T, 1.5)])))
    request["resourceMetrics"][0]["resource"] = resource
    request["resourceMetrics"][0]["scopeMetrics"][0]["scope"] = resource
    records = [json.dumps(request, indent=2).encode(), b"{}", b'{"resourceMetrics": null}']
    decoded = decode(*(space + record for record in records), format="otlp")
    assert (points(decoded), decoded.rejects) == ([('cpu_load{host="w1"}', T, 1.5)], [])


def test_otlp_protobuf_may_start_like_json():
    requests = (otlp([("w" * size, T, 1.5)]).SerializeToString() for size in range(99))
    payload = next(request for request in requests if request.startswith(b"\n{"))
    assert decode(payload, format="otlp").batch.values.tolist() == [1.5]


def test_otlp_as_on_the_wire():
    payload = bytes.fromhex("0a1d121b12190a01712a140a12190000faed51728618210000000000c04440")
    assert points(decode(payload, format="otlp")) == [("q", T, 41.5)]


@both_otlp
def test_otlp_sums_and_gaps(encode):
    request = otlp([])
    metrics = request.resource_metrics[0].scope_metrics[0].metrics
    del metrics[0]
    for name, monotonic, temporality in [
        ("total", True, 2),
        ("delta", True, 1),
        ("level", False, 2),
    ]:
        data = metrics.add(name=name).sum
        data.is_monotonic, data.aggregation_temporality = monotonic, temporality
        data.data_points.add(time_unix_nano=T * 10**9, as_int=1027)
    gauge = metrics.add(name="g").gauge
    for point in ({"as_int": 0}, {"as_double": 1, "flags": 1}, {"as_double": math.nan}, {}):
        gauge.data_points.add(**point)
    decoded = decode(encode(request), format="otlp")
    sums = [(f'{name}{{dc="eu"}}', T, 1027) for name in ("total", "delta", "level")]
    assert points(decoded) == [*sums, ('g{dc="eu"}', RECORD_TIME, 0)]
    assert decoded.batch.kinds.tolist() == [Kind.COUNTER] + [Kind.GAUGE] * 3
    assert decoded.skipped == {"not_a_number": 3}
    assert not decoded.rejects


@both_otlp
def test_otlp_attributes_of_every_type(encode):
    request = otlp([("w1", T, 1.0)])
    add = (
        request.resource_metrics[0].scope_metrics[0].metrics[0].gauge.data_points[0].attributes.add
    )
    add(key="dc", value={"string_value": "us"})
    add(key="a.b", value={"bool_value": False})
    add(key="i", value={"int_value": 500})
    add(key="d", value={"double_value": 2})
    add(key="y", value={"bytes_value": b"\xff"})
    add(key="l", value={"array_value": {"values": [{"int_value": 1}]}})
    add(key="m", value={"kvlist_value": {"values": [{"key": "k", "value": {"int_value": 1}}]}})
    add(key="empty")
    scalars = {"dc": "us", "host": "w1", "a.b": "false", "i": "500", "d": "2.0", "y": "/w=="}
    assert decode(encode(request), format="otlp").batch.labels == [
        scalars | {"l": "[1]", "m": '{"k":1}'}
    ]


@pytest.mark.parametrize("name", ["telegraf-json", "influx", "prometheus", "otlp-protobuf"])
def test_a_key_past_the_limit_is_rejected(name):
    producer = PRODUCERS[name]
    records = [producer.write(host, T, 1.0) for host in ("w1", "w12", "w" * 10**4)]
    decoded = decode(*records, **producer.settings, max_key_length=len(producer.key))
    assert (decoded.batch.keys, reasons(decoded)) == ([producer.key], ["key_too_long"] * 2)
