"""Each format from bytes on a real broker to an alert, with the services side by side."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from streamer.bus.client import connection
from streamer.bus.runtime.service import serve
from streamer.config.settings import Settings
from streamer.formats.encoder import read_alert
from streamer.metrics import Metrics
from tests.formats.producers import PRODUCERS, T, iso
from tests.ops.conftest import FreshTopics
from tests.programs import eventually

VALUES = [*np.random.default_rng(0).normal(50, 1, 60).round(2).tolist(), 500.0]


def first_alerts(bootstrap, given, names):
    """One service reads the encodings that share its settings, each under its name as the host."""
    topics = FreshTopics(bootstrap)
    topics.create(topics.input, partitions=1)
    topics.create(topics.alerts, partitions=1)
    payloads = [
        PRODUCERS[name].write(name, T + 60 * step, value)
        for step, value in enumerate(VALUES)
        for name in names
    ]
    topics.send(topics.input, [(None, payload) for payload in [b"junk", *payloads]])
    settings = Settings(**vars(topics.settings) | given, model="normal", silence=0)
    alerts, stop = {}, threading.Event()
    with connection.consumer(settings) as consumer, ThreadPoolExecutor() as pool:
        consumer.subscribe([topics.alerts])
        service = pool.submit(serve, settings, Metrics(), stop)

        def arrived():
            assert not service.done(), service.exception()
            for records in consumer.poll(timeout_ms=100).values():
                for record in records:
                    alerts.setdefault(record.key.decode(), read_alert(record.value))
            return len(alerts) >= len(names)

        try:
            eventually(arrived)
        finally:
            stop.set()
    service.result()
    return alerts


@pytest.fixture(scope="module")
def alerts(kafka):
    """By producer: the future first alert of each series."""
    groups = {}
    for name, producer in PRODUCERS.items():
        groups.setdefault(tuple(producer.settings.items()), []).append(name)
    thresholds = gc.get_threshold()
    with ThreadPoolExecutor(len(groups)) as pool:
        futures = {
            given: pool.submit(first_alerts, kafka.bootstrap, dict(given), names)
            for given, names in groups.items()
        }
    gc.set_threshold(*thresholds)  # the service tunes the collector of its process
    gc.unfreeze()
    return {name: futures[given] for given, names in groups.items() for name in names}


@pytest.mark.parametrize("name", PRODUCERS)
def test_a_spike_becomes_an_alert(alerts, name):
    key = PRODUCERS[name].key.replace("w1", name)
    alert = alerts[name].result()[key]
    assert (alert.key, alert.value, alert.flagged, alert.direction) == (key, 500, True, "up")
    assert alert.timestamp.startswith(iso(T + 3600).removesuffix("Z"))
    assert alert.labels == ({"dc": "eu", "host": name} if "{" in key else None)
