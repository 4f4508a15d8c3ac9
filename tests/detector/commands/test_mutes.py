"""A muted series raises nothing and learns nothing, and the end of the mute raises nothing."""

import copy
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer import Detector
from streamer.detector import Mute, Outcome, Unmute
from streamer.detector.series.patterns import FEW_PATTERNS, matcher
from streamer.events import Batch
from tests.detector.streams import START, Store, batch, kinds, minutes, noise, series, ticks

DAY = 86_400


def at(minute):
    return START + 60.0 * minute


def muted(first, last, pattern="*", **settings):
    detector = Detector(**{"model": "normal"} | settings)
    detector.mute(Mute(pattern, at(first), at(last)))
    return detector


def deploy(count=300, first=100, last=120):
    values = noise(count)
    values[first:last] += 100
    return values


@pytest.mark.parametrize("model", ["auto", "normal"])
def test_a_muted_series_is_as_if_its_events_had_not_come(model):
    values = deploy()
    values[200] += 100
    detector, spared = muted(100, 120, "cpu", model=model), Detector(model=model)
    events = series('cpu{host="a"}', values)
    outcome = detector.feed(events)
    assert outcome.alerts == spared.feed(events.select(np.r_[:100, 120:300])).alerts
    assert [alert.value for alert in outcome.alerts if alert.opens] == [values[200]]
    assert outcome.skipped == {"muted": 20} and len(outcome.scores) == 280
    assert np.array_equal(*(each.points(events.keys[0]).points for each in (detector, spared)))
    assert any(alert.value > 50 for alert in detector.feed(series("disk", deploy())).alerts)


def test_a_series_that_is_first_seen_in_a_mute_learns_only_after_it():
    detector = muted(0, 20, publish="all")
    alerts = detector.feed(series("new", values := deploy(100, 0, 20))).alerts
    assert [alert.value for alert in alerts] == values[20:].tolist()
    assert detector.points("new").points[:, 0].tolist() == values[20:].tolist()


@pytest.mark.parametrize("kept", [np.r_[:300], np.r_[:100, 125:300]], ids=["sending", "away"])
def test_what_a_counter_gained_in_a_mute_is_no_rise_after_it(kept):
    gains = 60 * noise(300)
    gains[101:121] *= 50  # The sample at minute 120 is past the mute, but most of its gain is not.
    events = series("requests_total", gains.cumsum()).select(kept)
    assert muted(100, 119.9).feed(events).alerts == []
    assert Detector(model="normal").feed(events).alerts


def test_a_counter_that_restarts_again_and_again_in_a_mute_stays_one():
    samples = (60 * noise(300)).cumsum()
    samples[100:120] = [500, 0] * 10
    samples[120:] -= samples[120] - 600
    detector, unmuted = muted(100, 120), Detector(model="normal")
    assert detector.feed(series("requests_total", samples)).alerts == []
    assert len(detector.points("requests_total").points) == 99 + 179
    unmuted.feed(series("requests_total", samples[:120]))
    assert len(unmuted.points("requests_total").points) < 20


def test_buckets_that_a_mute_touches_are_not_scored():
    times = START + np.sort(np.random.default_rng(0).uniform(0, 60 * 300, 60_000))
    events = batch("hits", times[(times < at(100.5)) | (times >= at(119.5))])
    assert muted(100.5, 119.5, bucket=60).feed(events).alerts == []
    assert Detector(model="normal", bucket=60).feed(events).alerts


def test_an_event_written_in_a_mute_is_muted_though_its_clock_is_slow():
    events = series("cpu", deploy())
    assert (
        muted(400, 420).feed(replace(events, written=np.uint32(events.times + 60 * 300))).alerts
        == []
    )
    assert muted(400, 420).feed(replace(events, written=np.uint32(events.times + 60 * 500))).alerts


@pytest.mark.parametrize("by_tick", [False, True])
@pytest.mark.parametrize("model", ["auto", "normal"])
def test_an_open_incident_is_resolved_and_its_recovery_is_no_news(model, by_tick):
    detector, events = muted(440, 500, model=model), series("cpu", deploy(600, 400, 460))
    opening, *_ = detector.feed(events.select(slice(440))).alerts
    alerts = detector.tick(at(440)).alerts if by_tick else []
    assert len(alerts) == by_tick
    alerts += detector.feed(events.select(slice(440, None))).alerts
    assert [(a.reason, a.incident) for a in alerts] == [("muted", opening.incident)]


def test_a_fault_that_outlasts_the_mute_opens_an_incident():
    alerts = muted(100, 120).feed(series("cpu", deploy(130, 100, 130))).alerts
    assert alerts[0].opens and alerts[0].timestamp == "2026-01-01T02:00:00Z"


@pytest.mark.parametrize("lag", [0, 3600])
def test_a_series_is_silent_only_once_it_stays_away_after_the_mute(lag):
    detector = muted(100, 160)
    detector.feed(series("cpu", noise(101)))
    assert ticks(detector, at(100) + lag, at(163) + lag) == []
    assert kinds(ticks(detector, at(163) + lag, at(170) + lag)) == ["silence"]


def test_a_silence_ends_with_a_mute_and_is_reported_anew_after_it():
    detector = muted(120, 160)
    detector.feed(series("cpu", noise(100)))
    first, ended, again = alerts = ticks(detector, at(100), at(170))
    assert kinds(alerts) == ["silence", ("resolved", "muted"), "silence"]
    assert first.incident == ended.incident != again.incident and first.id != again.id
    assert again.timestamp > "2026-01-01T02:43"


@pytest.mark.parametrize(("hour", "expected"), [(-0.5, []), (3, ["silence"])])
def test_a_daily_job_is_excused_only_the_run_that_was_muted(hour, expected):
    detector, due = Detector(model="normal"), START + 20 * DAY
    detector.mute(Mute("job", due + 3600 * hour, due + 3600 * (hour + 1)))
    detector.feed(batch("job", START + DAY * np.arange(20), noise(20)))
    assert kinds(ticks(detector, due - DAY + 60, due + 0.9 * DAY, 600)) == expected


def test_a_long_shutdown_retires_nothing_and_the_mute_is_forgotten_a_week_later():
    detector, weeks = muted(100, 100 + 20 * 1440), at(100) + 20 * DAY
    detector.feed(series("cpu", noise(100)))
    assert ticks(detector, at(100), weeks + 120, 3600) == [] and detector.keys() == ["cpu"]
    assert detector.tick(weeks + 8 * DAY).changed and detector.mutes == []


def test_ending_cuts_a_mute_short_and_calls_off_a_planned_one():
    detector = muted(100, 200, "cpu")
    detector.mute(Mute("cpu", at(300), at(400)))
    detector.mute(other := Mute("c*", at(0), at(1)))
    assert detector.mute(Unmute("cpu", at(110))).changed
    assert detector.mutes == [Mute("cpu", at(100), at(110)), other]
    assert detector.feed(series("cpu", deploy())).alerts[0].timestamp == "2026-01-01T01:50:00Z"


def test_a_slot_that_is_used_again_is_matched_again():
    detector = muted(100, 120, "cpu")
    assert detector.feed(series("cpu", deploy())).alerts == []
    detector.forget("cpu")
    assert detector.feed(series("disk", deploy())).alerts


@given(st.lists(st.integers(0, 800), max_size=6))
def test_neither_batching_nor_a_restore_changes_the_outcome(cuts):
    rules = [{"match": "hits", "bucket": 120}, {"match": "b", "window": 50}]
    whole = muted(100, 120, rules=rules, publish="all")
    parted, store = copy.deepcopy(whole), Store()
    values = deploy(200, 95, 110)
    parts = [series(key, values) for key in ("a", "b", "hits")]
    events = Batch.join([*parts, batch("c_total", minutes(200), values.cumsum())])
    events, outcomes = events.select(events.times.argsort(kind="stable")), []
    for first, last in zip([0, *sorted(cuts)], [*sorted(cuts), 800], strict=True):
        outcomes.append(parted.feed(events.select(slice(first, last))))
        store.save(parted)
        parted = store.load()
    alerts = whole.feed(events).alerts
    assert Outcome.join(outcomes).alerts == alerts
    assert {alert.key for alert in alerts if alert.reason == "muted"} == {"a", "b", "c_total"}
    parted.reconfigure(alpha=0.01)
    assert parted.mutes == whole.mutes


@given(
    st.lists(st.text("ab{[*?", min_size=3, max_size=7), min_size=FEW_PATTERNS + 1, max_size=25),
    st.lists(st.text("ab{[c", max_size=8), min_size=5),
)
def test_many_patterns_match_together_as_each_does_alone(patterns, keys):
    together, alone = matcher(*patterns), list(map(matcher, patterns))
    assert list(map(together, keys)) == [any(each(key) for each in alone) for key in keys]


def test_ending_one_of_the_mutes_that_were_given_together_leaves_the_others():
    detector, keys = Detector(model="normal"), [f"host{number}" for number in range(40)]
    mutes = [Mute(key, START, START + 600) for key in keys[:30]]
    assert all(detector.mute(mute).changed for mute in mutes)
    assert not detector.mute(mutes[3]).changed and detector.mutes == mutes
    assert detector.feed(batch(keys, [START] * 40, [1] * 40)).keys == keys[30:]
    assert detector.mute(Unmute("host3", START + 30)).changed
    assert detector.feed(batch(keys, [START + 60] * 40, [1] * 40)).keys == ["host3", *keys[30:]]
