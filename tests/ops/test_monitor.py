import multiprocessing
import socket
import time

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from streamer import Detector
from streamer.config.service import MonitoringSettings
from streamer.errors import StreamerError
from streamer.events import Batch
from streamer.metrics import Metrics
from streamer.monitor import Monitor, share
from tests.programs import eventually
from tests.servers import get


@pytest.fixture
def monitor():
    with Monitor(MonitoringSettings(metrics_port=0, stuck_after=600)) as monitor:
        yield monitor


@pytest.fixture
def metrics(monitor):
    metrics = Metrics()
    monitor.watch(metrics)
    return metrics


def ask(monitor, path):
    return get(f"http://127.0.0.1:{monitor.port}{path}")


def values(monitor, name, label="worker"):
    families = text_string_to_metric_families(ask(monitor, "/metrics")[1])
    samples = [sample for family in families for sample in family.samples]
    return {each.labels[label]: each.value for each in samples if each.name == f"streamer_{name}"}


def batch(keys, values):
    return Batch(keys, 1.7e9 + np.arange(len(keys)) / 100, np.array(values, float))


def test_ready_follows_the_worker_and_health_its_progress(monitor, metrics, monkeypatch):
    assert [ask(monitor, path)[0] for path in ("/healthz", "/readyz", "/")] == [200, 503, 404]
    metrics.ready = True
    assert ask(monitor, "/readyz") == (200, "ok\n")
    clock = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: clock() + 601)
    assert ask(monitor, "/healthz") == (503, "worker 0 is dead, stuck or failing to commit\n")
    assert ask(monitor, "/readyz")[0] == 503
    assert values(monitor, "healthy") == {"0": 0}
    metrics.beat()
    assert ask(monitor, "/healthz")[0] == 200


def test_it_listens_on_loopback_and_names_a_taken_port():
    with socket.create_server((MonitoringSettings().metrics_host, 0)) as taken:
        host, port = taken.getsockname()
        with pytest.raises(StreamerError, match=r"in use\. Change metrics_host or metrics_port"):
            Monitor(MonitoringSettings(metrics_port=port))
    assert host == "127.0.0.1"


def work(pipe, records):
    metrics = Metrics()
    metrics.records.inc(records)
    metrics.ready = True
    share(metrics, pipe)
    time.sleep(600)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_every_worker_is_served_and_a_dead_one_fails_health(monitor):
    workers = []
    for number in range(2):
        with monitor.pipe(number) as pipe:
            context = multiprocessing.get_context("fork")
            workers.append(context.Process(target=work, args=(pipe, 10 + number), daemon=True))
            workers[-1].start()
    eventually(lambda: ask(monitor, "/readyz")[0] == 200)
    assert values(monitor, "records_total") == {"0": 10, "1": 11}
    workers[1].kill()
    eventually(
        lambda: ask(monitor, "/healthz") == (503, "worker 1 is dead, stuck or failing to commit\n")
    )
    assert values(monitor, "healthy") == {"0": 1, "1": 0}
    workers[0].kill()


def test_counts_and_p_value_buckets_equal_the_scores(monitor, metrics):
    noise = np.random.default_rng(1).normal(size=5000)
    outcome = Detector(model="normal").feed(batch(["a"] * 5002, [*noise, np.nan, 50]))
    metrics.tally(outcome)()
    p_values = outcome.scores["p_value"]
    assert values(monitor, "events_total") == {"0": 5001}
    assert values(monitor, "flags_total") == {"0": outcome.scores["flagged"].sum()} != {"0": 0}
    assert values(monitor, "rejects_total", "reason") == {outcome.rejects[0].reason: 1}
    assert values(monitor, "expected_flags_total")["0"] == pytest.approx(4971 * 5e-5)
    buckets = values(monitor, "p_value_bucket", "le")
    assert buckets == {bound: (p_values <= float(bound)).sum() for bound in buckets}
    assert buckets["+Inf"] == 4971 and 400 < buckets["0.1"] < 600


def test_no_key_is_exported_unless_watched_and_then_it_stays_text(monitor, metrics):
    key = 'cpu{host="a\\b"} 1\n# HELP é'
    events = batch([key, "private"] * 50, np.random.default_rng(1).normal(size=100))
    for watch, exported in [((), set()), (("cpu*",), {key})]:
        detector = Detector(model="normal", watch=watch)
        detector.feed(events)
        metrics.survey(3, detector)
        for gauge in ("value", "expected", "lower", "upper", "p_value"):
            assert values(monitor, f"watched_{gauge}", "key").keys() == exported
        assert "private" not in ask(monitor, "/metrics")[1]
    assert values(monitor, "watched_value", "key") == {key: events.values[-2]}
    assert values(monitor, "series", "state") == {"warming": 0, "ready": 2}
    metrics.restoring(3, 1)
    for _ in range(2):
        metrics.release(3)
        metrics.lag("events", 3, None)
    assert not values(monitor, "series") and not values(monitor, "watched_value")


def test_evictions_are_counted_once(monitor, metrics):
    detector = Detector(model="normal", max_series=100)
    metrics.survey(0, detector)
    detector.feed(batch([f"once-{n}" for n in range(5000)], np.ones(5000)))
    metrics.survey(0, detector)
    metrics.survey(0, detector)
    assert values(monitor, "evictions_total")["0"] == detector.census().evicted > 0
