"""Observations as each producer would report them, and what a detector makes of that."""

from functools import partial
from typing import NamedTuple

import numpy as np
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

from streamer import Detector
from tests.formats.producers import Producer, T, decode, iso, otlp_json, to_json

BOUNDS = [0, 5, 10, 25, 50, 75, 100, 250, 500, 750, 1000, 2500, 5000, 7500, 10000]  # the default
STEP = 60
DELTA, CUMULATIVE = 1, 2


def latencies(counts, seed=0, median=40.0, spread=0.5):
    """The observations of each interval."""
    random = np.random.default_rng(seed)
    return [random.lognormal(np.log(median), spread, count) for count in counts]


def with_slow_tail(observations):
    """Make the slowest twentieth ten times as slow, which leaves the median as it was."""
    return np.where(observations > np.quantile(observations, 0.95), 10, 1) * observations


def explicit_counts(observations):
    return np.bincount(np.searchsorted(BOUNDS, observations), minlength=len(BOUNDS) + 1).tolist()


def add_explicit(metric, temporality, own, every):
    metric.histogram.aggregation_temporality = temporality
    counted = own if temporality == DELTA else every
    return metric.histogram.data_points.add(
        count=len(counted), bucket_counts=explicit_counts(counted), explicit_bounds=BOUNDS
    )


def add_exponential(metric, temporality, own, every):
    """As in the SDKs, the scale is the finest at which each side fits into 160 buckets."""
    metric.exponential_histogram.aggregation_temporality = temporality
    counted = own if temporality == DELTA else every
    point = metric.exponential_histogram.data_points.add(count=len(counted), scale=20)
    point.zero_count = np.count_nonzero(counted == 0)
    sides = [(point.positive, counted[counted > 0]), (point.negative, -counted[counted < 0])]
    sides = [(side, np.ceil(np.log2(sizes) * 2**20).astype(int) - 1) for side, sizes in sides]
    sides = [(side, indices) for side, indices in sides if len(indices)]
    ends = [(int(indices.min()), int(indices.max())) for _, indices in sides]
    shift = next(n for n in range(30) if all((b >> n) - (a >> n) < 160 for a, b in ends))
    point.scale -= shift
    for side, indices in sides:
        side.offset = int(indices.min()) >> shift
        side.bucket_counts[:] = np.bincount((indices >> shift) - side.offset).tolist()
    return point


def add_summary(metric, _, own, every):
    point = metric.summary.data_points.add(count=len(every))
    for level in (0.5, 0.9, 0.99):
        value = np.quantile(own, level) if len(own) else np.nan
        point.quantile_values.add(quantile=level, value=value)
    return point


def otlp(add, temporality, encode, time, own, every, hosts=("w1",)):
    request = MetricsData()
    metric = request.resource_metrics.add().scope_metrics.add().metrics.add(name="latency")
    for host in hosts:
        point = add(metric, temporality, own, every)
        point.start_time_unix_nano = (time - STEP if temporality == DELTA else T - STEP) * 10**9
        point.time_unix_nano = time * 10**9
        point.attributes.add(key="host").value.string_value = host
    return encode(request)


def vector(shape, kind, time, own, every, hosts=("w1",)):
    counted = own if kind == "incremental" else every
    if shape == "distribution":
        content = {"samples": [{"value": value, "rate": 1} for value in counted.tolist()]}
    elif shape == "aggregated_summary":
        values = np.quantile(own, [0.5, 0.99]).tolist() if len(own) else [None, None]
        pairs = zip([0.5, 0.99], values, strict=True)
        content = {"quantiles": [{"quantile": q, "value": v} for q, v in pairs]}
    else:
        pairs = zip([*BOUNDS, "inf"], explicit_counts(counted), strict=True)
        content = {"buckets": [{"upper_limit": upper, "count": n} for upper, n in pairs]}
    named = {"name": "latency", "tags": {"host": hosts[0]}, "timestamp": iso(time), "kind": kind}
    return to_json(named | {"interval_ms": 1000 * STEP, shape: content | {"count": len(counted)}})


class Reporter(NamedTuple):
    format: str
    write: object  # It takes the time, the interval's observations, and all of them so far.

    def records(self, intervals, start=T, **keywords):
        every, ends = np.concatenate(intervals), np.cumsum(list(map(len, intervals)))
        return [
            self.write(start + STEP * number, own, every[:end], **keywords)
            for number, (own, end) in enumerate(zip(intervals, ends, strict=True))
        ]

    def batch(self, records):
        decoded = decode(*records, format=self.format)
        assert not decoded.rejects
        return decoded.batch

    def scored(self, intervals, **settings):
        return Detector(**settings).feed(self.batch(self.records(intervals)))


REPORTERS = {
    f"otlp-{encoding}-{shape}": Reporter("otlp", partial(otlp, add, temporality, encode))
    for encoding, encode in {"protobuf": MetricsData.SerializeToString, "json": otlp_json}.items()
    for shape, add, temporality in [
        ("explicit", add_explicit, CUMULATIVE),
        ("explicit-delta", add_explicit, DELTA),
        ("exponential", add_exponential, CUMULATIVE),
        ("exponential-delta", add_exponential, DELTA),
        ("summary", add_summary, CUMULATIVE),
    ]
} | {
    f"vector-{name}": Reporter("vector", partial(vector, shape, kind))
    for name, shape, kind in [
        ("explicit", "aggregated_histogram", "absolute"),
        ("explicit-delta", "aggregated_histogram", "incremental"),
        ("summary", "aggregated_summary", "absolute"),
        ("distribution-delta", "distribution", "incremental"),
    ]
}


def _of_a_reading(reporter):
    def write(host, time, value):
        observations = value * np.array([1.0, 2.0, 2.0])
        return reporter.write(time, observations, observations, hosts=[host])

    return Producer({"format": reporter.format}, 'latency_rate{host="w1"}', write)


# For the tests that damage records. Each shape and encoding is there once.
HISTOGRAMS = {
    name: _of_a_reading(reporter)
    for name, reporter in REPORTERS.items()
    if name.endswith(("delta", "summary"))
}


def points_of(outcome, suffix):
    """The values of one of the histogram's series, by the number of their interval."""
    points = zip(outcome.keys, outcome.times.tolist(), outcome.values.tolist(), strict=True)
    wanted = f'latency_{suffix}{{host="w1"}}'
    return {int(time - T) // STEP: value for key, time, value in points if key == wanted}
