"""A reading as each producer would write it."""

import base64
import json
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

import msgpack
from google.protobuf import json_format
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

from streamer.config.settings import Settings
from streamer.formats.decoder import Decoder

T = 1767225600  # 2026-01-01T00:00:00Z
RECORD_TIME = T + 7


def to_json(document):
    return json.dumps(document, separators=(",", ":")).encode()


def iso(time):
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def native(host, time, value):
    return {"key": host, "timestamp": time, "value": value}


def nested(host, time, value):
    return {"device": {"id": host}, "at": time * 1000, "readings": {"load": value, "unit": "%"}}


def telegraf(host, value):
    return {"fields": {"load": value}, "name": "cpu", "tags": {"dc": "eu", "host": host}}


def influx(host, time, value):
    return f"cpu,dc=eu,host={host} load={value} {time * 10**9}\n".encode()


def prometheus(host, time, value):
    labels = {"__name__": "cpu_load", "dc": "eu", "host": host}
    return {"labels": labels, "name": "cpu_load", "timestamp": iso(time), "value": str(value)}


def vector(host, time, value):
    named = {"name": "load", "namespace": "cpu", "tags": {"dc": "eu", "host": host}}
    return named | {"timestamp": iso(time), "kind": "absolute", "gauge": {"value": value}}


def connect(host, time, value):
    def field(name, kind, logical=None, **more):
        named = {"name": f"org.apache.kafka.connect.data.{logical}", "version": 1}
        return {"type": kind, "optional": False, "field": name} | (named if logical else {}) | more

    fields = [
        field("host", "string"),
        field("ts", "int64", "Timestamp"),
        field("load", "bytes", "Decimal", parameters={"scale": "2"}),
    ]
    cents = base64.b64encode(round(value * 100).to_bytes(4, signed=True)).decode()
    return {
        "schema": {"type": "struct", "optional": False, "fields": fields},
        "payload": {"host": host, "ts": time * 1000, "load": cents},
    }


def otlp(readings):
    request = ExportMetricsServiceRequest()
    group = request.resource_metrics.add()
    group.resource.attributes.add(key="dc").value.string_value = "eu"
    gauge = group.scope_metrics.add().metrics.add(name="cpu_load").gauge
    for host, time, value in readings:
        point = gauge.data_points.add(time_unix_nano=time * 10**9, as_double=value)
        point.attributes.add(key="host").value.string_value = host
    return request


def otlp_json(request):
    return to_json(json_format.MessageToDict(request, use_integers_for_enums=True))


class Producer(NamedTuple):
    settings: dict
    key: str  # of the series of host w1
    write: Callable[[str, int, float], bytes]  # host, time, value


TAGGED = 'cpu_load{dc="eu",host="w1"}'
PATHS = {"key": "device.id", "timestamp": "at", "value": "readings.load"}
PRODUCERS = {
    "native-json": Producer({}, "w1", lambda *reading: to_json(native(*reading))),
    "native-msgpack": Producer({}, "w1", lambda *reading: msgpack.packb(native(*reading))),
    "paths-json": Producer(PATHS, "w1", lambda *reading: to_json(nested(*reading))),
    "paths-msgpack": Producer(PATHS, "w1", lambda *reading: msgpack.packb(nested(*reading))),
    "telegraf-json": Producer(
        {"format": "telegraf"},
        TAGGED,
        lambda host, time, value: to_json(telegraf(host, value) | {"timestamp": time}) + b"\n",
    ),
    "telegraf-msgpack": Producer(
        {"format": "telegraf"},
        TAGGED,
        lambda host, time, value: msgpack.packb(
            telegraf(host, value) | {"time": msgpack.Timestamp(time)}
        ),
    ),
    "influx": Producer({"format": "influx"}, TAGGED, influx),
    "prometheus": Producer(
        {"format": "prometheus"}, TAGGED, lambda *reading: to_json(prometheus(*reading))
    ),
    "otlp-protobuf": Producer(
        {"format": "otlp"}, TAGGED, lambda *reading: otlp([reading]).SerializeToString()
    ),
    "otlp-json": Producer({"format": "otlp"}, TAGGED, lambda *reading: otlp_json(otlp([reading]))),
    "vector": Producer({"format": "vector"}, TAGGED, lambda *reading: to_json(vector(*reading))),
    "connect": Producer(
        {"format": "connect", "key": "host", "timestamp": "ts", "value": "load"},
        "w1",
        lambda *reading: to_json(connect(*reading)),
    ),
}


def decode(*records, record_key=None, record_time=RECORD_TIME * 1000, **settings):
    """A record that is not yet bytes is written as JSON."""
    payloads = [r if isinstance(r, bytes | None) else to_json(r) for r in records]
    count = len(payloads)
    decoder = Decoder(Settings(**settings))
    return decoder.decode(payloads, [record_key] * count, [record_time] * count)


def points(decoded):
    batch = decoded.batch
    return list(zip(batch.keys, batch.times.tolist(), batch.values.tolist(), strict=True))


def reasons(decoded):
    return [reject.reason for reject in decoded.rejects]
