"""Series that were learned from history in one detector, and adopted by another."""

import numpy as np
import pytest

from streamer import Detector
from streamer.detector import lessons
from tests.detector.streams import START, Store, batch, kinds, minutes, noise, series, ticks

DAY = 86_400


def taught(history, detector=None, replace=False, **settings):
    learner = Detector(model="normal", **settings)
    learner.feed(history)
    detector = detector or Detector(model="normal", **settings)
    outcome = lessons.adopt(detector, lessons.lesson(learner, learner.keys()), replace)
    return detector, outcome


def test_a_taught_series_is_silent_only_once_it_has_been_live():
    detector, _ = taught(series("cpu", noise(100)))
    assert ticks(detector, START + DAY, START + 2 * DAY, 600) == []
    assert list(detector.unknown(["cpu"])) == ["cpu"]
    detector.feed(series("cpu", [10], START + 2 * DAY))
    assert list(detector.unknown(["cpu"])) == []
    assert kinds(ticks(detector, START + 2 * DAY, START + 2 * DAY + 600)) == ["silence"]


def test_one_that_never_comes_live_is_retired_without_a_record():
    detector, _ = taught(series("cpu", noise(100)))
    assert ticks(detector, START + 99 * DAY, START + 105 * DAY, DAY) == [] and detector.keys()
    assert ticks(detector, START + 107 * DAY, START + 108 * DAY, DAY) == [] and not detector.keys()


def test_an_incident_at_the_end_of_the_history_is_not_carried_over():
    detector, _ = taught(series("cpu", [*noise(100), 99, 99]))
    assert detector.census().open_incidents == 0
    assert detector.feed(series("cpu", noise(50), START + DAY)).alerts == []


@pytest.mark.parametrize("gap", [DAY, -3000])
def test_the_gap_after_a_history_is_no_rate_and_no_empty_buckets(gap):
    start = START + 6000 + gap
    counter, _ = taught(series("hits_total", noise(100).cumsum()))
    outcome = counter.feed(series("hits_total", 1e9 + noise(20).cumsum(), start))
    assert outcome.alerts == [] and len(outcome.scores) == 19
    times = np.sort(np.random.default_rng(0).uniform(0, 6000, 20_000))
    counted, _ = taught(batch("hits", START + times), bucket=60)
    assert ticks(counted, START + DAY, START + DAY + 600) == []
    outcome = counted.feed(batch("hits", start + times[:4000]))
    assert outcome.alerts == [] and len(outcome.scores) > 15


@pytest.mark.parametrize(
    ("live", "replace", "adopted"),
    [
        (minutes(40, START + DAY), False, False),
        (minutes(40, START + DAY), True, True),
        (minutes(5, START + DAY), False, True),
        (minutes(40, START + 600), False, True),
        (minutes(100), False, False),
    ],
    ids=["newer", "replaced", "newer but warming", "within the history", "the same time"],
)
def test_which_series_take_a_history(live, replace, adopted):
    detector = Detector(model="normal")
    detector.feed(batch("cpu", live, noise(len(live), mean=50)))
    _, outcome = taught(series("cpu", noise(100)), detector, replace)
    assert outcome.changed == adopted == (detector.points("cpu").points.mean() < 20)
    (store := Store()).save(detector)
    assert store.load().memory() == detector.memory()


def test_a_replaced_series_resolves_its_incident():
    detector = Detector(model="normal")
    detector.feed(series("cpu", [*noise(100), 99]))
    _, outcome = taught(series("cpu", noise(50)), detector, replace=True)
    assert kinds(outcome.alerts) == [("resolved", "retired")]


def test_a_lesson_keeps_to_the_memory_limit():
    detector = Detector(model="normal")
    detector.limit_memory(1000)
    assert not taught(series("cpu", noise(100)), detector)[1].changed and not detector.keys()
