import numpy as np
import pytest

from streamer import Detector
from streamer.events import Kind
from tests.detector.streams import START, batch, minutes, series


def test_a_reset_raises_no_alert():
    outcome = Detector().feed(series("hits_total", [*range(0, 5001, 10), 4, 14]))
    assert outcome.alerts == [] and outcome.skipped == {"counter_start": 1, "counter_reset": 1}
    assert set(outcome.values) == {10 / 60}
    assert outcome.indices[-1] == 502 and outcome.scores["p_value"][-1] > 0.05


def test_an_older_or_repeated_sample_is_never_a_reset():
    times = START + np.array([0, 60, 120, 60, 120, 180])
    outcome = Detector(model="normal").feed(batch("a_total", times, [0, 60, 120, 60, 7, 240]))
    assert outcome.values.tolist() == [1, 1, 2]
    assert outcome.skipped == {"counter_start": 1, "late": 2}


def test_a_jump_in_the_rate_is_flagged():
    steps = np.random.default_rng(0).poisson(600, 300)
    steps[-1] = 1200
    [alert] = Detector(model="normal").feed(series("a_total", steps.cumsum())).alerts
    assert alert.value == 20 and alert.expected == pytest.approx(10, abs=0.2)


@pytest.mark.parametrize(
    ("key", "kind", "counter", "scored"),
    [
        ("a", Kind.UNTYPED, None, [60, 180]),
        ('a_total{b="c"}', Kind.UNTYPED, None, [2]),
        ("a_count", Kind.UNTYPED, None, [2]),
        ("a_sum", Kind.UNTYPED, None, [2]),
        ("a_bucket", Kind.UNTYPED, None, [2]),
        ('a{b="c_total"}', Kind.UNTYPED, None, [60, 180]),
        ("a_total", Kind.GAUGE, None, [60, 180]),
        ("a", Kind.COUNTER, None, [2]),
        ("a_total", Kind.COUNTER, False, [60, 180]),
        ("a", Kind.GAUGE, True, [2]),
    ],
)
def test_a_rule_outranks_the_format_which_outranks_the_name(key, kind, counter, scored):
    detector = Detector(model="normal", rules=[{"match": "a*", "counter": counter}])
    outcome = detector.feed(batch(key, minutes(2), [60, 180], kinds=[kind] * 2))
    assert outcome.values.tolist() == scored


@pytest.mark.parametrize("mean", [0.1, 20])
def test_a_gauge_with_a_counters_name_is_found_out(mean):
    values = np.random.default_rng(0).poisson(mean, 300)
    detector = Detector(model="normal", tests=1e15)
    outcome = detector.feed(series("error_count", values))
    assert outcome.values[-200:].tolist() == values[-200:].tolist()
    learned = detector.points("error_count").points[:, 0]
    assert len(learned) > 100 and (learned % 1 == 0).all()
    told = Detector(model="normal", counter=True).feed(series("error_count", values))
    assert told.skipped["counter_reset"] == np.count_nonzero(np.diff(values) < 0)


def test_a_count_model_gets_the_increase():
    assert Detector(model="poisson").feed(series("a_total", [5, 12])).values.tolist() == [7]


def test_a_rate_outside_the_domain_is_rejected():
    outcome = Detector(model="normal", transform="log").feed(series("a_total", [0, 60, 60, 120]))
    assert outcome.values.tolist() == [1, 1]
    assert [reject[:2] for reject in outcome.rejects] == [(2, "out_of_domain")]


def test_a_counter_gets_over_one_wrong_time():
    times = minutes(100)
    times[50] += 365 * 86400
    outcome = Detector(model="normal").feed(batch("a_total", times, 60 * np.arange(100)))
    assert outcome.skipped["late"] == 8 and outcome.values[-30:].tolist() == [1] * 30
