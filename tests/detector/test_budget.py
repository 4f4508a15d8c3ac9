import numpy as np
import pytest
from scipy.signal import lfilter

from streamer import Detector
from streamer.events import Batch
from tests.detector.streams import START, batch, fleet, minutes, noise, series, ticks

KEYS = [f"k{index}" for index in range(200)]
LATER = START + 6000


def warm(keys=KEYS, **keywords):
    detector = Detector(model="normal", **keywords)
    detector.feed(fleet(keys, 100))
    return detector


def spike(detector):
    outcome = detector.feed(series("k0", [15.0], LATER))
    return outcome.scores["incident_p"][0], outcome.alerts[0].severity


@pytest.mark.parametrize("partitions", [1, 4])
@pytest.mark.parametrize(("margin", "severity"), [(1.01, "page"), (0.99, "notice")])
def test_the_budget_is_spread_over_the_tests_being_made(partitions, margin, severity):
    p_value, _ = spike(warm())
    budget = p_value * len(KEYS) * 1440 * partitions * margin
    assert spike(warm(false_pages_per_day=budget, partitions=partitions))[1] == severity


@pytest.mark.parametrize("publish", ["flagged", "incidents"])
def test_a_notice_that_earns_a_page_is_published_again(publish):
    detector = warm(publish=publish, false_pages_per_day=1e-3)
    alerts = detector.feed(series("k0", [15, 40, *noise(100)], LATER)).alerts
    assert [(alert.kind, alert.opens, alert.severity) for alert in alerts] == [
        ("event", True, "notice"),
        ("event", False, "page"),
        ("resolved", False, "page"),
    ]
    assert len({alert.incident for alert in alerts}) == 1


def test_the_census_states_what_to_expect():
    detector = warm(rules=[{"match": "k1??", "tests": 100}], partitions=2)
    detector.feed(series("young", noise(5)))
    census = detector.census()
    assert (census.warming, census.ready, census.expected_false_pages_per_day) == (1, 200, 0.5)
    assert census.expected_false_flags_per_day == pytest.approx(100 * 1440 * (5e-5 + 5e-4))
    ticks(detector, LATER, LATER + 600)
    assert detector.census().expected_false_flags_per_day == 0


def test_one_wrong_clock_does_not_loosen_the_budget():
    detector = warm()
    detector.feed(batch("k1", [LATER + 1e8], [10]))
    assert detector.census().expected_false_flags_per_day == pytest.approx(199 * 0.072, rel=1e-3)


def test_the_rate_follows_a_change_of_interval():
    detector = Detector(model="normal")
    detector.process("a", minutes(2000), noise(2000))
    detector.process("a", START + 120_000 + np.arange(1100), noise(1100))
    assert detector.census().expected_false_flags_per_day == pytest.approx(86400 * 5e-5)


def test_a_healthy_fleet_keeps_to_its_budget():
    detector = Detector(model="normal", publish="incidents", false_pages_per_day=5, tests=100)
    alerts = detector.feed(fleet(KEYS, 4 * 1440)).alerts
    pages = {alert.incident for alert in alerts if alert.severity == "page"}
    assert sum(alert.opens for alert in alerts) > 400 and 0 < len(pages) <= 2 * 5 * 4


def busy_host(seed, seconds=1200, metrics=100):
    """Gauges at one event a second, which wander, and now and then burst for under a minute."""
    rng = np.random.default_rng(seed)
    values = 30 + lfilter([0.3], [1, -0.98], rng.standard_t(3, (metrics, seconds)))
    for row in values:
        for start in rng.integers(100, seconds, 2):
            row[start : start + rng.integers(5, 45)] += rng.uniform(10, 60)
    return values


def paged(values):
    metrics, seconds = values.shape
    keys, times = list(map(str, range(metrics))) * seconds, np.repeat(np.arange(seconds), metrics)
    alerts = Detector().feed(Batch(keys, 1.7e9 + times, values.T.ravel())).alerts
    assert sum(alert.opens for alert in alerts) > 20
    return {alert.key for alert in alerts if alert.severity == "page"}


@pytest.mark.parametrize("seed", range(3))
def test_in_its_first_minutes_a_busy_host_pages_only_for_a_fault_that_lasts(seed):
    values = busy_host(seed)
    values[0, -120:] += 300
    found = paged(values)
    assert "0" in found and len(found) <= 2
