"""State that release 0.1.0 stored opens whole, and goes on."""

from unittest.mock import patch

import numpy as np
import pytest

from streamer.detector.snapshots import format1, migration
from tests.detector.format1.scenes import AUTO, EVERY_MODEL, RULES, rhythm
from tests.detector.streams import Store

scenes = pytest.mark.parametrize("scene", [EVERY_MODEL, AUTO], ids=lambda scene: scene.name)


def test_the_scenes_have_every_model_with_an_incident_and_a_silence():
    opened = {(key, kind) for key, kind, *_ in EVERY_MODEL.stored()["open"]}
    assert opened >= {(f"{name}/silent", "silence") for name in RULES}
    assert opened >= {(f"{name}/incident", "event") for name in RULES if name != "counted"}
    opened = {(key, kind) for key, kind, *_ in AUTO.stored()["open"]}
    assert opened >= {("incident", "event"), ("silent", "silence")}


@scenes
def test_every_series_and_point_is_there(scene):
    detector, stored = scene.load(), scene.stored()
    assert detector.keys() == list(stored["points"])
    assert list(detector.census()) == pytest.approx(stored["census"])
    for key, points in stored["points"].items():
        assert detector.points(key).points.tobytes() == points, key
    assert detector.settings.tests == 1000


@scenes
def test_open_incidents_and_silences_are_resolved_under_their_ids(scene):
    alerts = scene.load().feed(scene.future()).alerts
    resolved = {alert.incident: alert for alert in alerts if alert.kind == "resolved"}
    for key, _, incident, severity in scene.stored()["open"]:
        alert = resolved[incident]
        assert (alert.key, alert.severity, alert.labels) == (key, severity, {"of": key})
        assert alert.reason == "recovered"


@scenes
def test_a_model_that_has_not_changed_scores_as_that_release_did(scene):
    detector = scene.load()
    outcome = detector.feed(scene.future())
    keys = np.array(outcome.keys)
    for key, stored in scene.stored()["p_values"].items():
        window = detector.points(key)
        if ("features" if window.features else window.settings.model) not in migration.CONVERTERS:
            # Another processor may round differently.
            p_values = outcome.scores["p_value"][keys == key][:10]
            np.testing.assert_allclose(p_values, np.frombuffer(stored, "<f4"), 1e-3, 1e-30)


def test_auto_still_knows_the_day_and_the_week():
    outcome = AUTO.load().feed(AUTO.future(), describe=True)
    week = np.flatnonzero(np.array(outcome.keys) == "rhythm")[: 7 * 144]
    errors = outcome.scores["expected"][week] - rhythm(outcome.times[week])
    # The day swings by 30 each way, and the weekend is 40 lower.
    assert np.quantile(abs(errors), 0.9) < 5


@scenes
def test_the_next_dump_replaces_every_chunk_of_the_old_format(scene):
    stored, store = scene.stored(), Store()
    store.head, store.chunks = stored["head"], dict(stored["chunks"])
    detector = store.load()
    assert store.save(detector).gone == sorted(stored["chunks"])
    assert store.save(store.load())[1:] == ({}, [])
    future = scene.future()
    assert store.load().feed(future).alerts == detector.feed(future).alerts


def test_a_converter_gets_the_old_rows_of_its_own_model():
    counts = []

    def convert(old, series, settings, pool, rows):
        assert settings.model == "auto" and old["state"].dtype == format1.AUTO
        assert old["window"].shape == (len(rows), 40) and not pool.tracks["count"][rows].any()
        assert old["tracks"]["count"].tolist() == series["count"].tolist()
        counts.extend(series["count"].tolist())

    with patch.dict(migration.CONVERTERS, auto=convert):
        EVERY_MODEL.load()
    assert sorted(counts) == [240, 300, 300]
