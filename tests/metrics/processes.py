"""The exports of a server's worker processes, which share one series and count for themselves."""

import math
from typing import NamedTuple

import numpy as np
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

from tests.formats.producers import T, decode
from tests.metrics.histograms import (
    CUMULATIVE,
    DELTA,
    STEP,
    add_explicit,
    add_exponential,
    add_summary,
)

HISTOGRAMS = {"explicit": add_explicit, "exponential": add_exponential, "summary": add_summary}


class Process(NamedTuple):
    """Its times are in seconds from T. It exports once a STEP from its start."""

    pid: int | None
    start: float
    end: float
    rate: float = 5.0  # Its requests per second, which are also the value of its levels.
    flushes: bool = False  # It exports once more at its end.
    stalls: float = math.inf  # It goes on exporting, but serves nothing from then on.
    latency: float = 40.0

    def times(self):
        regular = np.arange(self.start + STEP, self.end, STEP).tolist()
        return [*regular, self.end] if self.flushes else regular


def workers(count, minutes, stagger=0.01, pids=True):
    """They began an hour ago, and each has a load of its own."""
    return [
        Process(100 + n if pids else None, n * stagger - 3600, minutes * 60, rate=2.0 + n % 4)
        for n in range(count)
    ]


def _exports(process, shape, noise):
    random = np.random.default_rng([process.pid or 0, abs(int(1000 * process.start))])
    before, total, every = process.start, 0, np.zeros(0)
    for time in process.times():
        mean = process.rate * max(min(time, process.stalls) - before, 0)
        count = random.poisson(mean) if noise else round(mean)
        request, total = MetricsData(), total + count
        group = request.resource_metrics.add()
        group.resource.attributes.add(key="host").value.string_value = "w1"
        if process.pid:
            group.resource.attributes.add(key="process.pid").value.int_value = process.pid
        metric = group.scope_metrics.add().metrics.add(name="latency")
        temporality = DELTA if "delta" in shape else CUMULATIVE
        if add := HISTOGRAMS.get(shape.removesuffix("-delta")):
            own = random.lognormal(np.log(process.latency), 0.5, count)
            point = add(metric, temporality, own, every := np.append(every, own))
        elif shape == "gauge":
            point = metric.gauge.data_points.add(as_double=process.rate)
        else:
            metric.sum.aggregation_temporality = temporality
            metric.sum.is_monotonic = shape != "level"
            value = {"counter": total, "delta": count, "level": process.rate}[shape]
            point = metric.sum.data_points.add(as_double=value)
        start, before = before if temporality == DELTA else process.start, time
        point.start_time_unix_nano, point.time_unix_nano = (
            T * 10**9 + round(1e6 * each) * 1000 for each in (start, time)
        )
        if time >= 0:
            yield time, request.SerializeToString()


def records(processes, shape, noise=False):
    """In the order of their times."""
    exports = [each for process in processes for each in _exports(process, shape, noise)]
    return [record for _, record in sorted(exports, key=lambda each: each[0])]


def exported(processes, shape, noise=False):
    decoded = decode(*records(processes, shape, noise), format="otlp")
    assert not decoded.rejects
    return decoded.batch
