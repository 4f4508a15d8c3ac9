import logging

import numpy as np
import pytest

from streamer import Detector
from tests.detector.streams import START, Store, batch, fleet, kinds, minutes, noise, series, ticks

LATER = START + 6000


def restarted(**keywords):
    """A detector from a snapshot, with an incident open in `a`."""
    detector, store = Detector(**{"model": "normal", "window": 80} | keywords), Store()
    detector.feed(fleet(["a", "b"], 100))
    assert detector.feed(series("a", [99], LATER)).alerts[-1].opens
    store.save(detector)
    return store.load()


def test_the_same_settings_change_nothing():
    rules = [{"match": ("x", "y"), "window": np.int64(5)}]
    assert not restarted(rules=rules).reconfigure(rules=rules).changed


def test_another_alpha_keeps_all_state():
    kept, changed = restarted(), restarted()
    outcome = changed.reconfigure(alpha=0.01, partitions=3)
    assert outcome.changed and outcome.alerts == []
    before, after = (d.feed(fleet(["a", "b"], 99, LATER, seed=1)) for d in (kept, changed))
    np.testing.assert_array_equal(after.scores["p_value"], before.scores["p_value"])
    assert set(after.scores["threshold"]) == {1e-5} and after.alerts[-1] == before.alerts[-1]
    assert kinds(after.alerts)[-1] == ("resolved", "recovered")


@pytest.mark.parametrize("transform", ["none", "log"])
@pytest.mark.parametrize("change", [{"window": 40}, {"window": 500}, {"model": "kde"}])
def test_another_window_or_model_keeps_the_points(change, transform):
    detector = restarted(transform=transform)
    points = detector.points("b").points
    assert kinds(detector.reconfigure(**change).alerts) == [("resolved", "retired")]
    np.testing.assert_allclose(
        detector.points("b").points, points[-change.get("window", 80) :], 1e-5
    )
    assert detector.census()[:4] == (0, 2, 0, 0)
    assert detector.process("b", [LATER] * 2, [10, 99]).flagged.tolist() == [False, True]


def test_relearning_keeps_features():
    detector = Detector(model="kde", features=["load", "hour", "weekday"], timezone="Asia/Tokyo")
    times = START + np.random.default_rng(0).exponential(40_000, 50).cumsum()
    detector.process("a", times, noise(50), {"load": noise(50, 1)})
    points = detector.points("a").points
    detector.reconfigure(window=200)
    np.testing.assert_allclose(detector.points("a").points, points, atol=1e-3)


@pytest.mark.parametrize(
    "change", [{"transform": "log"}, {"bucket": 60}, {"features": ["x"], "model": "kde"}]
)
def test_another_meaning_resets_with_a_log_line(change, caplog):
    detector = restarted()
    with caplog.at_level(logging.INFO, "streamer"):
        assert kinds(detector.reconfigure(**change).alerts) == [("resolved", "retired")]
    assert f"Reset 2 series, as the {next(iter(change))} setting changed." in caplog.messages
    assert detector.keys() == []


def test_a_new_rule_touches_only_its_own_series():
    detector = restarted()
    assert detector.reconfigure(rules=[{"match": "b", "transform": "sqrt"}]).alerts == []
    assert detector.keys() == ["a"] and detector.census().open_incidents == 1
    assert kinds(ticks(detector, LATER, LATER + 600)) == ["silence"]
    outcome = detector.reconfigure(rules=[{"match": "a", "ignore": True}])
    assert kinds(outcome.alerts) == [("resolved", "retired")] * 2 and detector.keys() == []


def test_a_lower_limit_drops_the_series_idle_longest():
    detector = restarted()
    detector.reconfigure(max_series=1)
    assert detector.keys() == ["a"] and detector.census().evicted == 1


def test_a_pool_that_keeps_more_rows_than_a_lower_limit_is_restored():
    detector, store = Detector(model="normal", window=20, warmup=10), Store()
    detector.feed(fleet([f"k{number}" for number in range(60_000)], 2))
    detector.reconfigure(max_series=56_250)
    assert detector.table.groups[0].rows.size == 60_000
    store.save(detector)
    assert store.load().keys() == detector.keys()


def test_counters_and_open_buckets_go_on():
    detector = Detector(model="normal", rules=[{"match": "b", "bucket": 60}])
    detector.feed(batch(["a_total", "b", "b"], [*minutes(1), *minutes(2)], [0, 0, 0]))
    detector.reconfigure(window=50)
    outcome = detector.feed(batch(["a_total", "b"], [START + 60, START + 130], [120, 0]))
    assert outcome.values.tolist() == [2, 1]


def test_the_next_snapshot_replaces_the_old_settings():
    detector, store = restarted(), Store()
    store.chunks = dict.fromkeys(["1.0.0.0", "1.0.m0.0"], b"")
    detector.reconfigure(window=40)
    assert store.save(detector).gone == ["1.0.0.0", "1.0.m0.0"]
    assert store.load().settings.window == 40 and len(store.load().points("a").points) == 40
