"""Which incidents fire, at times that the tests choose."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer import Detector
from streamer.bus.commands.follow import Published
from streamer.config.forward import ForwardSettings
from streamer.events import Batch
from streamer.forward.firing import Forwarded
from streamer.forward.forwarder import SETTLE, SettlingQueue
from tests.ops.alerts import opened, resolved

NOW, HOUR, DAY = 1.7e9, 3600, 86400


def after(*published, **settings):
    incidents = Forwarded(ForwardSettings(**settings), "alerts")
    for alert, time in published:
        incidents.add(alert, time)
    return incidents


def rebaselined(time, old, new, **fields):
    return resolved("db", time, reason="rebaselined", old_level=old, new_level=new, **fields), time


def test_a_new_level_fires_for_the_hold_under_the_same_labels():
    incidents = after((opened("db", NOW, labels={"team": "a"}), NOW))
    labels = incidents.firing(NOW).keys()
    incidents.add(*rebaselined(NOW + 60, 100.0, 65.0))
    assert incidents.changed
    assert incidents.firing(NOW + 60 + HOUR - 1).keys() == labels
    assert not incidents.firing(NOW + 60 + HOUR)


def test_a_held_alert_tells_the_latest_level():
    incidents = after(
        (opened("db", NOW), NOW),
        rebaselined(NOW + 60, 100.0, 65.0),
        rebaselined(NOW + 600, 65.0, 99.0, incident="db-2", severity="notice"),
    )
    (firing,) = incidents.firing(NOW + 600).values()
    assert firing.annotations["summary"] == "db: the level is 99, and was 65"


def test_history_fires_only_if_the_incident_reaches_the_present():
    incidents = after((opened("db", NOW - DAY), NOW))
    assert not incidents.firing(NOW) and incidents.history(NOW) == len(incidents.held_back) == 1
    incidents.add(opened("db", NOW - 60, opens=False), NOW)
    assert incidents.changed and not incidents.held_back
    assert [each.since for each in incidents.firing(NOW).values()] == [NOW - DAY]


@pytest.mark.parametrize(("days", "fires"), [(1.3, True), (2.5, False)])
def test_yesterdays_daily_total_is_not_history(days, fires):
    values = np.append(np.random.default_rng(0).normal(1000, 50, 100), 50_000)
    times = NOW - DAY * (days + np.arange(101)[::-1])
    alert = Detector().feed(Batch(["orders"] * 101, times, values)).alerts[-1]
    assert bool(after((alert, NOW)).firing(NOW)) == fires


def test_a_new_level_in_history_is_not_held():
    old = resolved("db", NOW - DAY, reason="rebaselined", old_level=1.0, new_level=2.0)
    assert not after((opened("db", NOW - DAY), NOW), (old, NOW)).firing(NOW)


def test_a_silence_fires_until_it_is_given_up():
    incidents = after((opened("db", NOW, kind="silence"), NOW))
    (labels,) = incidents.firing(NOW + 6 * DAY)
    assert ("alertname", "StreamerSilence") in labels
    assert not incidents.firing(NOW + 7 * DAY)


def test_further_events_change_only_the_annotations():
    incidents = after((opened("db", NOW, labels={"pod": "a"}), NOW))
    before = incidents.firing(NOW)
    incidents.add(opened("db", NOW + 1, opens=False, value=120.0, labels={"pod": "b"}), NOW + 1)
    incidents.add(opened("db", NOW + 2, opens=False, value=10.0, flagged=False), NOW + 2)
    assert not incidents.changed
    ((labels, firing),) = incidents.firing(NOW + 2).items()
    assert labels in before and firing.annotations["value"] == "120.0"


def test_a_fast_clock_does_not_start_an_alert_in_the_future():
    (firing,) = after((opened("db", NOW + DAY), NOW)).firing(NOW).values()
    assert firing.since == NOW


@pytest.mark.parametrize("lag", [0, HOUR])
def test_dead_hosts_page_until_the_last_returns_under_one_label(lag):
    hosts = [f"host{number}" for number in range(10)]
    severities = ["page"] + 9 * ["notice"]
    incidents = after(
        *(
            (opened(host, NOW, kind="silence", severity=severity), NOW)
            for host, severity in zip(hosts, severities, strict=True)
        )
    )
    for returned, host in enumerate(hosts):
        now = NOW + returned * DAY / 2
        incidents.forget(now)
        firing = [dict(labels) for labels in incidents.firing(now)]
        assert len(firing) == 10 - returned
        assert {(each["severity"], each["outage"]) for each in firing} == {("page", "host0-1")}
        incidents.add(resolved(host, now - lag, severity=severities[returned]), now)
    assert not incidents.firing(now)


def test_times_of_day_are_in_the_configured_zone():
    (firing,) = after((opened("db", NOW), NOW), timezone="Asia/Tokyo").firing(NOW).values()
    assert firing.annotations["summary"] == "db: 99 at 07:13, where about 10 is usual"


def test_an_alert_waits_for_those_that_were_published_before_it():
    waiting = SettlingQueue()
    waiting.add([Published("second", NOW + 0.2), Published("fast clock", NOW + DAY)], NOW + 0.3)
    assert not list(waiting.release(NOW + 1))
    waiting.add([Published("first", NOW)], NOW + 1)
    released = [record.alert for record in waiting.release(NOW + 1 + SETTLE)]
    assert released == ["first", "second", "fast clock"]


names = st.sampled_from(["severity", "outage", "a.b", "a_b", "1", "__name__"]) | st.text()


@given(st.dictionaries(names, st.text(min_size=1)))
def test_any_labels_are_valid_and_kept_and_override_none_of_ours(given):
    (labels,) = after((opened("db", NOW, labels=given), NOW)).firing(NOW)
    labels = dict(labels)
    assert all(re.fullmatch(r"[a-zA-Z_]\w*", name, re.ASCII) for name in labels)
    ours = [labels.pop(name) for name in ("alertname", "severity", "key", "incident", "source")]
    assert ours == ["StreamerAnomaly", "page", "db", "db-1", "alerts"]
    assert labels.pop("outage") == "db-1"
    assert sorted(labels.values()) == sorted(given.values())
