"""Each format's decoder against the bare parser that it is built on.

The decoder has met the series before, as in a running service. The parser builds the whole record,
and nothing reads it. Adding at most as much time as the parser takes is a ratio of 2.
"""

import argparse
import io
import json
from collections.abc import Callable, Iterator
from itertools import chain

import fastavro
import msgpack
import msgspec
import numpy as np
from google.protobuf.message import Message
from line_protocol_parser import parse_line
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

from benchmarks.support.measure import ResultTable, rate
from streamer.config.settings import Settings
from streamer.formats.decoder import Decoder
from tests.formats.producers import PRODUCERS, T, native, otlp, otlp_json, to_json
from tests.metrics.histograms import REPORTERS, latencies
from tests.registry.producers import SCHEMAS, WRITERS

HOSTS = 1000
POLL = 2000  # events
PACKED = 100  # events in a record that holds many
CPU_FIELDS = ("guest", "guest_nice", "idle", "iowait", "irq", "nice", "softirq", "steal", "user")


def cases(count: int) -> Iterator[tuple[str, dict, list[bytes]]]:
    values = np.random.default_rng(0).normal(50, 5, count).tolist()
    readings = [(f"w{i % HOSTS}", T + i // HOSTS, value) for i, value in enumerate(values)]
    for name, producer in PRODUCERS.items():
        if not name.startswith("otlp"):
            yield name, producer.settings, [producer.write(*reading) for reading in readings]
    groups = [readings[start : start + PACKED] for start in range(0, count, PACKED)]
    arrays = [[native(*reading) for reading in group] for group in groups]
    yield "native-json, arrays", {}, list(map(to_json, arrays))
    yield "native-msgpack, arrays", {}, list(map(msgpack.packb, arrays))
    cpus = [
        {"fields": {f"usage_{field}": value for field in CPU_FIELDS}, "name": "cpu"}
        | {"tags": {"cpu": "cpu0", "host": host}, "timestamp": time}
        for host, time, value in readings
    ]
    yield "telegraf-json, 9 fields", {"format": "telegraf"}, list(map(to_json, cpus))
    requests = list(map(otlp, groups))
    yield "otlp-protobuf", {"format": "otlp"}, [r.SerializeToString() for r in requests]
    yield "otlp-protobuf-sum", {"format": "otlp"}, list(map(as_counters, requests))
    yield "otlp-json", {"format": "otlp"}, list(map(otlp_json, requests))
    for name, write in WRITERS.items():
        yield name, {}, [write(*reading) for reading in readings]


def as_counters(request: Message) -> bytes:
    """The request's gauge as a cumulative sum, with the start times that such a sum has."""
    counters = MetricsData.FromString(request.SerializeToString())
    metric = counters.resource_metrics[0].scope_metrics[0].metrics[0]
    points = list(metric.gauge.data_points)
    for point in points:
        point.start_time_unix_nano = (T - 60) * 10**9
    metric.sum.data_points.extend(points)
    metric.sum.aggregation_temporality, metric.sum.is_monotonic = 2, True
    return counters.SerializeToString()


def framed_parser(example: bytes) -> Callable[[bytes], object]:
    """For records with the example's schema. It passes over their header without a look."""
    texts, from_json = SCHEMAS[int.from_bytes(example[:5])].texts, msgspec.json.Decoder().decode
    if not texts:
        return lambda payload: from_json(payload[5:])
    schema = fastavro.parse_schema(json.loads(texts[0]))
    return lambda payload: fastavro.schemaless_reader(io.BytesIO(payload[5:]), schema)


def histogram_cases(count: int) -> Iterator[tuple[str, dict, list[bytes]]]:
    """An OpenTelemetry record has PACKED histograms, and one of Vector's has one."""
    hosts = [f"w{i % HOSTS}" for i in range(count)]
    for name, reporter in REPORTERS.items():
        if name.endswith(("explicit", "exponential", "summary", "distribution-delta")):
            size = PACKED if reporter.format == "otlp" else 1
            [seen] = latencies([10 if "distribution" in name else 500])
            payloads = [
                reporter.write(T + start // HOSTS, seen, seen, hosts=hosts[start : start + size])
                for start in range(0, count, size)
            ]
            yield name.removesuffix("-delta"), {"format": reporter.format}, payloads


def as_objects(item: object) -> object:
    """Protobuf's parser makes no Python object until a field is read. This reads them all."""
    if isinstance(item, Message):
        return [as_objects(value) for _, value in item.ListFields()]
    if isinstance(item, str | bytes | int | float):
        return item
    return list(map(as_objects, item)) if isinstance(item[0], Message) else item[:]


def parsers(name: str) -> list[Callable[[bytes], object]]:
    """Ours, then the one that a Python consumer would usually call, if that is another."""
    if name in WRITERS:
        return [framed_parser(WRITERS[name]("w1", T, 1.0))]
    if "msgpack" in name:
        return [msgspec.msgpack.Decoder().decode, msgpack.unpackb]
    if "protobuf" in name:
        return [MetricsData.FromString, lambda data: as_objects(MetricsData.FromString(data))]
    return [parse_line] if name == "influx" else [msgspec.json.Decoder().decode, json.loads]


def nanoseconds(name: str, given: dict, payloads: list[bytes], count: int) -> list[float]:
    """Per event: the decoder's, then each parser's."""
    size = POLL * len(payloads) // count
    polls = [payloads[start : start + size] for start in range(0, len(payloads), size)]
    decoder, keys, times = Decoder(Settings(**given)), [None] * size, [0] * size
    schemas = SCHEMAS if name in WRITERS else None
    events = sum(len(decoder.decode(poll, keys, times, schemas).batch) for poll in polls)
    assert events >= count, f"{name} lost events"

    def timed(read: Callable[[list[bytes]], object]) -> float:
        return 1e9 / rate(lambda: sum(read(poll) is None for poll in polls), events, repeats=7)

    ours = timed(lambda poll: decoder.decode(poll, keys, times, schemas))
    return [ours, *(timed(lambda poll, p=parse: list(map(p, poll))) for parse in parsers(name))]


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--quick", action="store_true")
    count = POLL * (1 if arguments.parse_args().quick else 25)
    table, usual = ResultTable("Time per event, against the parser that we use"), []
    for name, given, payloads in chain(cases(count), histogram_cases(count)):
        ours, parser, *others = nanoseconds(name, given, payloads, count)
        table.add(name, ours, parser, "ns", target="<= 2")
        usual += [(name, ours, other) for other in others]
    table = ResultTable(
        "Time per event, against json.loads, msgpack.unpackb, or protobuf with its fields read"
    )
    for name, ours, other in usual:
        table.add(name, ours, other, "ns")


if __name__ == "__main__":
    main()
