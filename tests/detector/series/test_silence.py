import numpy as np
import pytest

from streamer import Detector
from tests.detector.streams import START, batch, fleet, kinds, minutes, noise, series, ticks

HOUR, DAY = START + 3600, 86_400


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


def live(detector, times, until, step, lag=0.0):
    """Feed each event `lag` seconds after its time, with ticks. Returns the silences' times."""
    found, fed = [], 0
    for now in np.arange(times[0], until, step):
        due = int(np.searchsorted(times, now - lag, "right"))
        if due > fed:
            detector.process("a", times[fed:due], noise(due - fed, fed))
        fed = due
        found += [now for alert in detector.tick(now).alerts if alert.kind == "silence"]
    return np.array(found)


def delay(times, step, **keywords):
    """The seconds from the last of these events, which are read in one go, to the report."""
    detector = Detector(model="normal", **keywords)
    detector.process("a", times, noise(len(times)))
    for waited in step * np.arange(2000):
        if detector.tick(times[-1] + waited).alerts:
            return waited
    return np.inf


@pytest.mark.parametrize("interval", [10, 60])
@pytest.mark.parametrize(("outages", "between"), [(2, 20), (2, 360), (5, 300), (12, None)])
def test_past_outages_do_not_delay_the_next_report(interval, outages, between):
    random = np.random.default_rng(outages)
    runs = [np.full(between or random.integers(200, 900), interval) for _ in range(outages + 1)]
    gaps = np.concatenate([[360 * interval, *run] for run in runs])
    assert delay(START + gaps.cumsum(), interval / 2) <= 6 * interval


@pytest.mark.parametrize("interval", [3600, DAY, 7 * DAY])
@pytest.mark.parametrize("missed", [[], [12, 25]])
def test_a_punctual_slow_series_is_reported_after_one_missed_run(interval, missed):
    runs = np.delete(np.arange(40) + np.random.default_rng(0).uniform(-0.04, 0.04, 40), missed)
    assert 1.1 * interval < delay(START + interval * runs, interval / 24) < 1.9 * interval


def test_a_stated_number_of_intervals_holds_for_slow_series_too():
    assert 5 * DAY <= delay(START + DAY * np.arange(40), 3600, silence=5) < 5.1 * DAY


@pytest.mark.parametrize("lag", [0, 0.6 * DAY, 1.1 * DAY, 3 * DAY, -DAY])
def test_a_daily_total_that_is_stamped_long_before_it_is_sent_is_on_time(lag):
    times = START + DAY * np.arange(20)
    [reported] = live(Detector(model="normal"), times, times[-1] + 6 * DAY, 3600, lag)
    assert DAY < reported - (times[-1] + lag) < 2 * DAY


def test_a_restart_does_not_delay_the_report_of_a_missed_run():
    detector, times = Detector(model="normal"), START + DAY * np.arange(20)
    assert not len(live(detector, times[:-1], times[-1], 3600))
    detector.process("a", times[-1:], [10])
    assert kinds(ticks(detector, times[-1] + 0.9 * DAY, times[-1] + 1.9 * DAY, 3600)) == ["silence"]


def test_a_shop_that_closes_at_night_is_soon_reported_only_by_day():
    times = START + 300 * np.arange(20 * 288 + 144)
    times = times[(times % DAY >= 8 * 3600) & (times % DAY < 18 * 3600)]
    found = live(Detector(model="normal"), times, times[-1] + 3600, 600)
    assert ((found - START) // DAY).tolist() == [0, 1, 20]


@pytest.mark.parametrize("busy", [300, 1500, 3000])
def test_an_hourly_job_is_soon_left_in_peace_between_its_runs(busy):
    times = START + 30 * np.arange(120 * 16)
    times = times[times % 3600 < busy]
    found = live(Detector(model="normal"), times, times[-1] + 6 * 3600, 60)
    assert found[-1] > times[-1] and (found[:-1] < START + 7 * 3600).all()


def test_random_bursts_are_soon_left_in_peace():
    random = np.random.default_rng(0)
    gaps = [[random.exponential(3600), *random.exponential(1, 50)] for _ in range(60)]
    times = START + np.concatenate(gaps).cumsum()
    assert len(live(Detector(model="normal"), times, times[-1], 120)) <= 4


@pytest.mark.parametrize(("old", "new"), [(3600, 11), (11, 600)])
def test_the_wait_follows_a_new_interval(old, new):
    times = START + np.repeat([old, new], [500, 60]).cumsum()
    assert 4.5 * new <= delay(times, new / 2) <= 6 * new


def test_patience_with_a_delayed_producer_wears_off():
    detector = warm()
    assert kinds(ticks(detector, HOUR, HOUR + 3600)) == ["silence"]
    times = minutes(4 * 1440, HOUR + 60)
    detector.process("a", times, noise(len(times)))
    assert kinds(ticks(detector, times[-1], times[-1] + 330)) == ["silence"]


def test_a_slow_series_that_often_skips_a_run_is_not_taken_for_punctual():
    times = START + 3600.0 * np.random.default_rng(0).geometric(0.8, 1000).cumsum()
    assert len(live(Detector(model="normal"), times, times[-1], 1200)) <= 2
