"""Metrics whose keys or types have changed since release 0.1.0, and the state that it kept of them.

Run this file with that release's Python, from the root of its checkout, to record the state anew.
"""

import lzma
from pathlib import Path

import msgpack
import numpy as np
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

from streamer import Detector
from streamer.config.settings import Settings
from streamer.detector import snapshots
from streamer.formats.decoder import Decoder

START, STEP, BEFORE, AFTER = 1_767_225_600, 10, 100, 300
STATE = Path(__file__).with_name("state.msgpack.xz")
TOTALS = np.random.default_rng(0).poisson(1000, BEFORE + AFTER).cumsum().tolist()


def influx(step):
    lines = [
        f"net,host=w1 bytes_recv={TOTALS[step]}i",
        "mem,host=w1 total=1024i",
        f"system,host=w1 uptime={STEP * step}i",
    ]
    return [f"{line} {(START + STEP * step) * 10**9}".encode() for line in lines]


def prometheus(step):
    named = [("calls_total", "job"), ("latency_bucket", "le"), ("bytes_sent", "job")]
    sample = {"timestamp": START + STEP * step, "value": TOTALS[step]}
    return [msgpack.packb({"name": name, "labels": {label: "1"}} | sample) for name, label in named]


def otlp(step):
    point = {"time_unix_nano": (START + STEP * step) * 10**9, "as_int": TOTALS[step]}
    data = {"is_monotonic": True, "aggregation_temporality": 2, "data_points": [point]}
    resource = {"service.name": "cart", "process.pid": "7"}
    attributes = [{"key": key, "value": {"string_value": v}} for key, v in resource.items()]
    scoped = {"scope": {"name": "http"}, "metrics": [{"name": "calls", "sum": data}]}
    group = {"resource": {"attributes": attributes}, "scope_metrics": [scoped]}
    return [MetricsData(resource_metrics=[group]).SerializeToString()]


def live(detector, write, steps):
    """The alerts of these steps, with a tick after each."""
    decoder, alerts = Decoder(Settings(format=write.__name__)), []
    for step in steps:
        records = write(step)
        batch = decoder.decode(records, [None] * len(records), [-1] * len(records)).batch
        alerts += detector.feed(batch).alerts + detector.tick(START + STEP * step + 1).alerts
    return alerts


if __name__ == "__main__":
    states = {}
    for write in (influx, prometheus, otlp):
        detector = Detector(model="normal", window=50, tests=1e6)
        live(detector, write, range(BEFORE))
        states[write.__name__] = snapshots.dump(detector)[:2]
    STATE.write_bytes(lzma.compress(msgpack.packb(states)))
