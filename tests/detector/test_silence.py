import numpy as np
import pytest

from streamer import Detector
from tests.detector.streams import START, batch, fleet, kinds, minutes, noise, series, ticks

HOUR = START + 3600


def warm(keys=("a",), **keywords):
    detector = Detector(model="normal", **keywords)
    detector.feed(fleet(keys, 61))
    return detector


def test_a_quiet_topic_gives_one_silence_record():
    detector, times = Detector(), START + 0.6 * np.arange(12_000)
    detector.feed(batch("a", times, noise(12_000)))
    assert kinds(ticks(detector, times[-1], times[-1] + 3600)) == ["silence"]


def test_a_silence_comes_after_five_intervals_and_resolves_on_return():
    detector = warm()
    assert ticks(detector, HOUR, HOUR + 300) == []
    [silence] = ticks(detector, HOUR + 300, HOUR + 900)
    assert (silence.key, silence.opens, silence.severity) == ("a", True, "page")
    assert silence.timestamp == "2026-01-01T01:05:00Z" and detector.census().open_incidents == 1
    back, spike = detector.feed(series("a", [99], HOUR + 900)).alerts
    assert (back.kind, back.reason, back.incident) == ("resolved", "recovered", silence.incident)
    assert spike.opens and spike.incident != silence.incident


def test_one_outage_does_not_hide_the_next():
    detector = warm()
    first = ticks(detector, HOUR, HOUR + 86400, step=600)
    detector.feed(series("a", noise(2), HOUR + 86400))
    second = ticks(detector, HOUR + 86460, HOUR + 86860)
    assert kinds(first + second) == ["silence"] * 2 and first[0].id != second[0].id


def test_the_id_does_not_depend_on_when_ticks_come():
    [early], [late] = ticks(warm(), HOUR, HOUR + 400), ticks(warm(), HOUR, HOUR + 9000, 777)
    assert (early.id, early.incident) == (late.id, late.incident)


def test_ticks_change_nothing_while_series_keep_their_beat():
    detector = warm()
    for minute in minutes(10, HOUR + 60):
        detector.feed(series("a", [10], minute))
        assert not any(detector.tick(minute + second).changed for second in range(0, 60, 5))


@pytest.mark.parametrize("skew", [-86400 * 365, -600, 600, 86400])
def test_being_behind_or_a_wrong_clock_is_no_silence(skew):
    detector, alerts = warm(), []
    for minute in minutes(20, HOUR + 60):
        alerts += detector.feed(series("a", [10], minute)).alerts
        alerts += ticks(detector, minute - skew, minute - skew + 60)
    assert alerts == []
    assert kinds(ticks(detector, minute - skew + 60, minute - skew + 1200)) == ["silence"]


def test_one_fast_clock_silences_no_other_series():
    detector = warm(["a", "b"])
    assert detector.feed(batch("b", [HOUR + 86400], [10])).alerts == []
    assert ticks(detector, HOUR, HOUR + 200) == []


def test_series_that_fall_silent_together_make_one_page():
    detector = warm([f"k{index}" for index in range(1000)])
    detector.feed(batch("slow", START + 300 * np.arange(13), noise(13)))
    alerts = ticks(detector, HOUR, HOUR + 3600, step=30)
    assert kinds(alerts) == ["silence"] * 1001
    assert [alert.key for alert in alerts if alert.severity == "page"] == ["k0"]


def test_a_later_silence_is_a_page_of_its_own():
    detector = warm(["a", "b"])
    alerts = []
    for minute in minutes(20, HOUR + 60):
        detector.feed(series("b", [10], minute))
        alerts += detector.tick(minute).alerts
    alerts += ticks(detector, minute, minute + 600)
    assert [(alert.key, alert.severity) for alert in alerts] == [("a", "page"), ("b", "page")]


def test_another_partitions_page_covers_this_ones_silences():
    detector = warm()
    detector.tick(HOUR + 100)
    assert [alert.severity for alert in detector.tick(HOUR + 400, paged=True).alerts] == ["notice"]


def test_irregular_young_and_exempt_series_are_not_reported():
    random, detector = np.random.default_rng(0), Detector(model="normal", tests=1e12)
    times = START + random.exponential(60, (200, 200)).cumsum(axis=1)
    keys, alerts = np.repeat(np.arange(200), 200).astype(str), []
    for start in np.arange(START, times[:, -1].min(), 30):
        due = np.flatnonzero((times.ravel() >= start) & (times.ravel() < start + 30))
        detector.process(keys[due], times.ravel()[due], noise(len(due)))
        alerts += detector.tick(start + 30).alerts
    assert alerts == []
    young = Detector(model="normal")
    young.feed(series("a", noise(5)))
    assert ticks(young, START, HOUR) == ticks(warm(silence=0), HOUR, HOUR + 3600) == []


def test_a_producer_that_sends_in_bunches_is_soon_left_in_peace():
    detector, alerts = Detector(model="normal"), []
    for minute in minutes(90):
        detector.process("a", minute - 60 + np.arange(60), noise(60))
        alerts += ticks(detector, minute, minute + 60, step=5)
    assert kinds(alerts) == ["silence"]


def test_a_series_that_stays_away_ages_out_by_its_own_interval():
    detector = warm()
    detector.feed(batch("daily", HOUR - 86400 * np.arange(3)[::-1], noise(3)))
    alerts = ticks(detector, HOUR, HOUR + 20 * 86400, step=3600)
    assert kinds(alerts) == ["silence", ("resolved", "retired")]
    assert detector.keys() == ["daily"] and detector.census().evicted == 1
