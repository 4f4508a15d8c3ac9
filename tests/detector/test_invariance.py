"""The output never depends on where batches are cut, nor on a dump and load between them."""

from collections import Counter
from unittest.mock import patch

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from streamer import Detector
from streamer.detector import snapshots
from streamer.detector.table import table
from streamer.events import Keys, Kind
from tests.detector.streams import START, Store, batch

RULES = [
    {"match": "debug*", "ignore": True},
    {"match": "login*", "bucket": 20, "model": "poisson"},
    {"match": "sleep*", "model": "kde"},
    {"match": "size*", "transform": "log"},
]
STEADY = ["cpu", "mem", "login", "login{a}", "bytes_total", "error_count", "sleep", "size", "debug"]
STEADY += ["host_count"]
SHAPES = [{}, {"a": 1.0}, {"a": 2.0, "b": 1.0}, {"b": 3.0}, {"c": np.nan}]


def script(seed, length, limits=()):
    """Events, ticks and commands in which everything that can happen does."""
    random, steps, now = np.random.default_rng(seed), [], START
    totals, levels, absent = Counter(), Counter(), set()
    for index in range(length):
        now += random.exponential(1.0)
        key, roll = STEADY[index % len(STEADY)], random.random()
        if roll < 0.01:
            absent ^= {key}
        elif roll < 0.015:
            levels[key] += 30
        elif roll < 0.017:
            steps.append(("forget", key))
        elif roll < 0.022:
            steps += [("tick", now + 1), ("tick", now + 100), ("tick", now + 200)]
            now += 200
        elif roll < 0.03 and limits:
            steps.append(("limit_memory", random.choice(limits)))
        elif roll < 0.08:
            steps.append(("tick", now))
        elif roll < 0.3:
            key = f"{random.choice(['once', 'sleep', 'login'])}{random.integers(25)}"
        if key in absent:
            continue
        value = random.normal(10 + levels[key], 1) + 50 * (random.random() < 0.03)
        if key == "bytes_total":
            value = totals[key] = value + totals[key] * (random.random() > 0.02)
        elif key == "host_count":
            value = 12 + levels[key] - (index > length / 2)
        value = random.choice([value, np.nan, -1.0, 1e200], p=[0.94, 0.02, 0.02, 0.02])
        time = now + random.choice([0, -15, -300, 86400, np.inf], p=[0.93, 0.03, 0.02, 0.01, 0.01])
        features = SHAPES[random.integers(5) if key != "sleep" or roll > 0.9 else 1]
        labels = {"n": str(index)} if random.random() < 0.3 else None
        kind = Kind.COUNTER if random.random() < 0.02 else Kind.UNTYPED
        steps.append(("event", (key, time, value, features, labels, kind)))
    return steps


def play(detector, steps, cut=lambda: False, crash=lambda: False, describe=False):
    store, pending, fed = Store(), [], 0
    seen = {"alerts": [], "rejects": [], "skipped": Counter(), "points": []}

    def note(outcome):
        seen["alerts"] += outcome.alerts
        seen["rejects"] += [(fed + origin, *rest) for origin, *rest in outcome.rejects]
        seen["skipped"] += outcome.skipped
        p_values = map(repr, outcome.scores["p_value"].tolist())
        seen["points"] += zip(outcome.keys, outcome.times, outcome.values, p_values, strict=True)

    for index, (action, argument) in enumerate(steps):
        if action == "event":
            pending.append(argument)
            if index + 1 < len(steps) and steps[index + 1][0] == "event" and not cut():
                continue
            events = batch(*map(list, zip(*pending, strict=True)))
            if index % 2:
                events = events.select(slice(None), Keys.of(events.keys))
            note(detector.feed(events, describe=describe))
            fed, pending = fed + len(pending), []
        else:
            note(getattr(detector, action)(argument))
        if crash():
            store.save(detector)
            detector = store.load() if crash() or index % 2 else detector
    note(detector.finish())
    held = detector.memory()
    detector.table.recount()
    assert detector.memory() == held
    return seen | {"keys": detector.keys(), "evicted": detector.census().evicted, "memory": held}


def create(**keywords):
    return Detector(
        **{"model": "normal", "window": 20, "warmup": 8, "tests": 5, "rules": RULES}
        | {"retire_after": 300, "false_pages_per_day": 1e-3, "watch": ["cpu", "once*"]}
        | keywords
    )


@settings(max_examples=30)
@given(
    seed=st.integers(0, 2**32),
    cuts=st.sampled_from([0.02, 0.3, 1.0]),
    crashes=st.sampled_from([0.0, 0.03, 0.1]),
    max_series=st.sampled_from([1, 6, 12, 40, 1000]),
    publish=st.sampled_from(["all", "flagged", "incidents"]),
    feature_sets=st.sampled_from([2, 256]),
    describe=st.booleans(),
    limits=st.sampled_from([(), (5000, 20_000, 40_000, None)]),
)
def test_cuts_and_restarts_change_nothing(
    seed, cuts, crashes, max_series, publish, feature_sets, describe, limits
):
    steps, random = script(seed, 700, limits), np.random.default_rng(seed)
    with (
        patch.object(table, "MAX_FEATURE_SETS", feature_sets),
        patch.multiple(snapshots.writing, BLOCK_BYTES=4096, CHUNK_BYTES=1000),
    ):
        whole = play(create(max_series=max_series, publish=publish), steps)
        pieces = play(
            create(max_series=max_series, publish=publish),
            steps,
            cut=lambda: random.random() < cuts,
            crash=lambda: random.random() < crashes,
            describe=describe,
        )
    assert pieces == whole


def test_the_scripts_reach_every_feature():
    with patch.object(table, "MAX_FEATURE_SETS", 2):
        runs = [play(create(max_series=room), script(room, 1500)) for room in (6, 12, 40)]
    alerts = [alert for run in runs for alert in run["alerts"]]
    assert {alert.kind for alert in alerts} == {"event", "resolved", "silence"}
    assert {alert.reason for alert in alerts} >= {"recovered", "retired"}
    assert {alert.severity for alert in alerts} == {"page", "notice"}
    skips = {"ignored", "late", "early", "counter_start", "counter_reset"}
    assert {reason for run in runs for reason in run["skipped"]} == skips
    assert {reject[1] for run in runs for reject in run["rejects"]} == {
        *("not_a_number", "bad_timestamp", "out_of_domain", "series_limit"),
        *("missing_feature", "bad_feature", "too_many_features"),
    }


@settings(max_examples=15)
@given(seed=st.integers(0, 2**32), max_series=st.sampled_from([6, 12, 1000]))
def test_every_incident_opens_once_and_is_resolved_once(seed, max_series):
    steps = script(seed, 1200, (20_000, 60_000, None))
    detector = create(max_series=max_series, publish="incidents")
    alerts = play(detector, steps)["alerts"] + detector.reconfigure(window=30).alerts
    alerts += [alert for key in list(detector.keys()) for alert in detector.forget(key).alerts]
    assert len({alert.id for alert in alerts}) == len(alerts)
    open_incidents = set()
    for alert in alerts:
        assert (alert.incident in open_incidents) != alert.opens
        open_incidents.add(alert.incident)
        if alert.kind == "resolved":
            open_incidents.remove(alert.incident)
    assert not open_incidents
    assert (
        detector.census()[:2] == (0, 0) and detector.memory() == detector.table.fleet["load"] == 0
    )


@settings(max_examples=10)
@given(seed=st.integers(0, 2**32), size=st.sampled_from([1, 7]), counting=st.booleans())
def test_process_gives_the_same_entries_however_it_is_called(seed, size, counting):
    events = [event[:3] for action, event in script(seed, 500) if action == "event"]
    rules = [rule for rule in RULES if counting or "bucket" not in rule]
    whole = create(max_series=12, rules=rules).process(*zip(*events, strict=True))
    detector = create(max_series=12, rules=rules)
    parts = [events[start : start + size] for start in range(0, len(events), size)]
    pieces = [detector.process(*zip(*part, strict=True)) for part in parts]
    for name in ("p_value", "flagged", "opens", "rejected", "count"):
        joined = np.concatenate([getattr(piece, name) for piece in pieces])
        np.testing.assert_array_equal(joined, getattr(whole, name))
    assert whole.flagged.any()


def test_a_quiet_feed_leaves_the_same_state():
    events = batch(*map(list, zip(*[e for a, e in script(3, 600) if a == "event"], strict=True)))
    loud, quiet = create(max_series=12), create(max_series=12)
    assert loud.feed(events).alerts and not quiet.feed(events, quiet=True).alerts
    assert snapshots.dump(loud) == snapshots.dump(quiet)


def test_a_tick_that_reports_no_change_needs_no_replay():
    steps, detector, logged = script(5, 1500), create(), []
    for action, argument in steps:
        if action == "event":
            outcome = detector.feed(batch(*([column] for column in argument)))
        else:
            outcome = getattr(detector, action)(argument)
        logged += [(action, argument)] * outcome.changed
    assert len(logged) < len(steps)
    assert play(create(), logged) == play(create(), steps)
