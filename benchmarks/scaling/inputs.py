"""From the bytes of records to scores, as in a worker."""

import json

import numpy as np
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

from benchmarks.scaling.harness import case
from streamer import Detector
from streamer.config.settings import Settings
from streamer.formats.decoder import Decoder
from streamer.formats.registry.schemas import RegisteredSchema
from tests.formats.producers import T, otlp, to_json, vector
from tests.metrics.histograms import CUMULATIVE, REPORTERS, latencies
from tests.registry.producers import READING, SCHEMAS, WRITERS, frame

POLL_BYTES = 1 << 20
TELEGRAF = (
    "net,host=h{0},interface=eth0 bytes_recv={1}i,bytes_sent={1}i,drop_in=0i {2}",
    "mem,host=h{0} total=8000000000i,used_percent=4{3}.5 {2}",
    "system,host=h{0} load1=0.{3},uptime={1}i {2}",
)


def score(timed, measure, payloads, schemas=None, **given):
    settings, ends = Settings(**given), np.cumsum(list(map(len, payloads))) // POLL_BYTES
    polls = np.split(np.array(payloads, object), np.flatnonzero(np.diff(ends)) + 1)
    decoder, detector, points = Decoder(settings), Detector(settings), 0
    with timed(measure):
        for poll in polls:
            decoded = decoder.decode(poll.tolist(), [None] * len(poll), [0] * len(poll), schemas)
            outcome = detector.feed(decoded.batch)
            assert not decoded.rejects + outcome.rejects, (decoded.rejects + outcome.rejects)[0]
            points += len(outcome.scores)
    assert points


def readings(hosts, minutes):
    values = np.random.default_rng(0).normal(50, 5, hosts * minutes).tolist()
    return [(f"w{n % hosts}", T + 60 * (n // hosts), value) for n, value in enumerate(values)]


@case(200)
def telegraf(hosts, timed):
    lines = [
        line.format(host, 1000 * minute + host, (T + 60 * minute) * 10**9, minute % 7).encode()
        for minute in range(15)
        for host in range(hosts)
        for line in TELEGRAF
    ]
    score(timed, "Telegraf's counters and gauges, of {} hosts", lines, format="influx")


@case(1000)
def key_labels(series, timed):
    def labelled(host, time, value):
        event = vector(host, time, value)
        event["tags"]["request"] = f"{host}-{time}"  # It is never the same, and is left out.
        return to_json(event)

    payloads = [labelled(*each) for each in readings(series, 8)]
    score(timed, "`key_labels`, on {} series", payloads, format="vector", key_labels=("host",))


@case(40)
def many_labels(labels, timed):
    tags = {f"label{n}": "x" for n in range(labels)}
    events = [vector(*each) for each in readings(300, 8)]
    payloads = [to_json(event | {"tags": event["tags"] | tags}) for event in events]
    chosen = {"format": "vector", "key_labels": ("host", "label1*"), "ignored_labels": ("*9",)}
    score(timed, "`key_labels`, on {} labels of each event", payloads, **chosen)


@case(200)
def scopes(count, timed):
    payloads = []
    for minute in range(8):
        for scope in range(count):
            request = otlp([(f"w{n}", T + 60 * minute, 1.0) for n in range(5)])
            request.resource_metrics[0].scope_metrics[0].scope.name = f"library{scope}"
            payloads.append(request.SerializeToString())
    score(timed, "{} scopes of OpenTelemetry", payloads, format="otlp")


@case(25)
def processes(count, timed):
    """They differ only in `process.pid`, so their counts add up to one series. It takes 256."""
    payloads = []
    for minute in range(200):
        for pid in range(count):
            request = MetricsData()
            group = request.resource_metrics.add()
            group.resource.attributes.add(key="process.pid").value.int_value = pid
            total = group.scope_metrics.add().metrics.add(name="requests").sum
            total.is_monotonic, total.aggregation_temporality = True, CUMULATIVE
            time = (T + 60 * minute) * 10**9 + pid * 10**6
            total.data_points.add(as_int=minute, start_time_unix_nano=10**18, time_unix_nano=time)
            payloads.append(request.SerializeToString())
    score(timed, "One counter of OpenTelemetry, from {} processes", payloads, format="otlp")


@case(200)
def histograms(count, timed):
    hosts, intervals = [f"w{n}" for n in range(count)], latencies([500] * 6)
    for name, size in [("otlp-protobuf-exponential", 100), ("vector-explicit", 1)]:
        reporter = REPORTERS[name]
        parts = [hosts[start : start + size] for start in range(0, count, size)]
        by_part = [reporter.records(intervals, hosts=part) for part in parts]
        payloads = [payload for interval in zip(*by_part, strict=True) for payload in interval]
        score(timed, f"{{}} histograms, as {name}", payloads, format=reporter.format)


@case(100)
def buckets(count, timed):
    payloads = []
    for minute in range(1, 11):
        request = MetricsData()
        metric = request.resource_metrics.add().scope_metrics.add().metrics.add(name="latency")
        metric.histogram.aggregation_temporality = CUMULATIVE
        for host in range(100):
            counts = [5 * minute] * count
            point = metric.histogram.data_points.add(count=sum(counts), bucket_counts=counts)
            point.explicit_bounds[:] = range(count - 1)
            point.time_unix_nano = (T + 60 * minute) * 10**9
            point.attributes.add(key="host").value.string_value = f"w{host}"
        payloads.append(request.SerializeToString())
    score(timed, "Histograms with {} buckets", payloads, format="otlp")


@case(10_000)
def framed_records(count, timed):
    for name, title in [("avro", "Avro"), ("json-schema", "JSON Schema")]:
        payloads = [WRITERS[name](*each) for each in readings(count // 10, 10)]
        score(timed, f"{{}} records of {title}", payloads, SCHEMAS)


@case(100)
def schemas(count, timed):
    known = {
        1 + n: RegisteredSchema("AVRO", (json.dumps(READING | {"doc": str(n)}),))
        for n in range(count)
    }
    bodies = [WRITERS["avro"](*each)[5:] for each in readings(100, count // 2)]
    payloads = [frame(1 + n % count, body) for n, body in enumerate(bodies)]
    score(timed, "Avro records with {} different schemas", payloads, known)
