import numpy as np
import pytest

from streamer import Detector
from tests.detector.streams import START, Store, batch, fleet, kinds, minutes, noise, series

STEADY = [f"steady{index}" for index in range(10)]


def names(prefix, count):
    return [f"{prefix}{index}" for index in range(count)]


@pytest.mark.parametrize("flood", [20, 200])
def test_key_churn_keeps_steady_keys_and_admits_a_new_one(flood):
    detector, store, rounds = Detector(max_series=100), Store(), 10_000 // flood
    detector.feed(fleet(STEADY, 2, START - 120))
    for minute, time in enumerate(minutes(rounds)):
        keys = STEADY + ["new"] * (minute >= 10) + names(f"once{minute}.", flood)
        assert not detector.feed(fleet(keys, 1, time, seed=minute)).rejects
        assert len(detector.keys()) <= 100
    assert {len(detector.points(key).points) for key in STEADY} == {rounds + 2}
    assert len(detector.points("new").points) >= rounds - 25
    assert 9_900 <= detector.census().evicted <= 10_000
    assert len(detector.table.series) <= 2 * (100 + flood + 11)
    store.save(detector)
    assert store.load().keys() == detector.keys()


def test_one_batch_of_many_keys_takes_bounded_room():
    detector = Detector(model="normal", window=10, max_series=1000)
    assert detector.process(range(20_000), minutes(20_000), noise(20_000)).count.all()
    assert len(detector.table.series) < 5000


def test_a_daily_series_outlasts_a_flood_and_dead_series():
    detector = Detector(model="normal", max_series=20)
    detector.feed(batch("daily", [START - 86400, START], [1, 2]))
    detector.feed(fleet(names("dead", 19), 10))
    detector.feed(fleet(names("once", 1000), 1, START + 7200))
    detector.feed(fleet(names("next", 19), 60, START + 7260))
    assert sorted(detector.keys()) == sorted(["daily", *names("next", 19)])


def test_more_series_than_room_do_not_thrash(caplog):
    caplog.set_level("WARNING", "streamer")  # Whether anything is compiled here varies.
    detector = Detector(model="normal", max_series=100)
    detector.feed(fleet(names("k", 150), 80))
    assert detector.census().ready >= 90
    assert [message[:24] for message in caplog.messages] == ["Reached max_series (100)"]


def test_active_series_are_kept_and_the_surplus_is_refused():
    detector = Detector(model="normal", max_series=100)
    detector.feed(fleet(names("k", 100), 2))
    outcome = detector.feed(fleet(names("k", 150), 10, START + 120))
    assert (len(outcome.keys), len(outcome.rejects), detector.census().evicted) == (1000, 500, 0)
    assert {(reject.reason, reject.detail) for reject in outcome.rejects} == {
        ("series_limit", "All 100 series are active. Raise max_series.")
    }


def test_a_newcomers_wrong_clock_evicts_no_active_series():
    detector = Detector(model="normal", max_series=10)
    for time in minutes(30):
        detector.feed(fleet(STEADY, 1, time))
        if time > START:
            detector.feed(batch("wrong", [time + 86400], [1]))
    assert detector.keys() == STEADY and detector.census().evicted == 0


def test_an_evicted_series_resolves_its_incident_and_starts_afresh():
    detector = Detector(model="normal", max_series=1)
    [opened] = detector.feed(series("a", [*noise(50), 99])).alerts
    [ended] = detector.feed(series("b", noise(10), START + 86400)).alerts
    assert kinds([ended]) == [("resolved", "retired")] and ended.incident == opened.incident
    assert np.array_equal(detector.points("b").points[-5:, 0].round(4), noise(10)[-5:].round(4))
    assert len(detector.points("b").points) < 10 and detector.census().open_incidents == 0


def test_forget_erases_one_series():
    detector = Detector(model="normal")
    detector.feed(fleet(["a", "b"], 50))
    detector.feed(series("a", [99], START + 3000))
    outcome = detector.forget("a")
    assert outcome.changed and kinds(outcome.alerts) == [("resolved", "retired")]
    assert detector.keys() == ["b"] and not detector.forget("a").changed
    assert detector.process(["a"], [START], [1]).count.tolist() == [1]
