"""Histograms and chosen labels through a real broker."""

import contextlib
import json

import pytest

from streamer import Detector
from streamer.bus.client import connection
from streamer.formats.encoder import json_lines
from tests.bus.site import Site, by_key, total
from tests.formats.producers import PRODUCERS, T, decode
from tests.metrics.histograms import REPORTERS, latencies, with_slow_tail
from tests.metrics.processes import Process, records, workers
from tests.programs import eventually, require


@pytest.fixture
def site(kafka, tmp_path):
    require("kcat")
    with contextlib.closing(Site(kafka.bootstrap, tmp_path, partitions=2)) as site:
        yield site


def send(site, records):
    """Without keys, and to each partition in turn."""
    with contextlib.closing(connection.producer(site.settings)) as producer:
        for number, record in enumerate(records):
            producer.send(site.input, record, partition=number % 2)


def test_histograms_are_routed_and_survive_a_crash(site):
    intervals = latencies([400, 30, 400, 400] * 16)
    intervals[60:] = map(with_slow_tail, intervals[60:])
    names = "protobuf-explicit", "protobuf-exponential-delta", "json-exponential", "json-summary"
    each = [REPORTERS[f"otlp-{name}"].records(intervals, hosts=[name]) for name in names]
    # With an odd number of records at each time, every series alternates between the partitions.
    records = [record for same_time in zip(*each, strict=True) for record in (*same_time, b"{}")]
    settings = {"model": "normal", "transform": "log", "tests": 1e6, "publish": "all"}
    for part, crash in [(records[:110], False), (records[110:230], True), (records[230:], False)]:
        send(site, part)
        site.run(crash=crash, format="otlp", **settings)
    undisturbed = Detector(**settings).feed(REPORTERS["otlp-json-summary"].batch(records)).alerts
    alerts = site.alerts()
    assert by_key(alerts) == by_key(map(json.loads, json_lines(undisturbed).splitlines()))
    quantiles = {a["key"] for a in alerts if a["opens"] and "_rate" not in a["key"]}
    assert quantiles == {f'latency_p99{{host="{name}"}}' for name in names}


def test_the_writers_of_a_series_are_routed_and_survive_a_crash(site):
    processes = workers(3, 20, stagger=7)
    processes[1:2] = processes[1]._replace(end=500), Process(7, 510, 1200)
    sent = records(processes, "exponential", noise=True)
    settings = {"model": "normal", "warmup": 2, "publish": "all"}
    for part, crash in [(sent[:26], True), (sent[26:], False)]:
        send(site, part)
        site.run(crash=crash, format="otlp", **settings)
    undisturbed = Detector(**settings).feed(decode(*sent, format="otlp").batch).alerts
    assert len(undisturbed) > 45
    assert by_key(site.alerts()) == by_key(map(json.loads, json_lines(undisturbed).splitlines()))


def test_the_old_keys_raise_no_silence_when_labels_are_chosen_anew(site):
    write = PRODUCERS["influx"].write
    send(site, [write("w1", T + second, 1.0) for second in range(20)])
    site.run(format="influx", min_silence=1e6)
    with site.worker(format="influx", min_silence=0, key_labels=("host",)) as metrics:
        eventually(lambda: total(metrics, "evictions_total") == 1)
    assert site.alerts() == []
