"""What a detector says of a series, and of a value that it might get."""

import copy

import numpy as np
import pytest

from streamer import Detector
from streamer.detector import Mute, snapshots
from streamer.detector.inspection.standing import standing
from streamer.detector.inspection.trials import Trials
from streamer.errors import StreamerError
from tests.detector.streams import START, batch, minutes, noise, series, ticks

DAY = 86_400


def asked(detector, key="cpu", **features):
    return Trials(detector, standing(detector, key), features)


@pytest.mark.parametrize(
    ("settings", "value", "reason"),
    [
        ({}, 99, "flagged"),
        ({}, 11, "within_band"),
        ({"warmup": 500}, 99, "warmup"),
        ({"direction": "down"}, 99, "direction"),
        ({"min_deviation": 100}, 99, "min_deviation"),
        ({"min_relative_deviation": 20}, 99, "min_relative_deviation"),
        ({"transform": "log"}, -1, "out_of_domain"),
        ({"warmup": 31}, 99, "muted"),
    ],
)
def test_a_trial_agrees_with_the_real_event_and_changes_nothing(settings, value, reason):
    detector = Detector(model="normal", **settings)
    detector.feed(series("cpu", noise(100)))
    detector.mute(Mute("c*" if reason == "muted" else "other", START, START + DAY))
    before, trials = snapshots.dump(copy.deepcopy(detector)), asked(detector)
    judgement = trials.judge(value, trials.due)
    assert snapshots.dump(copy.deepcopy(detector)) == before
    alerts = detector.feed(series("cpu", [value], trials.due)).alerts
    assert judgement.reason == reason and judgement.fires == bool(alerts)
    assert [(a.severity, a.p_value) for a in alerts] in ([], [judgement[1:3]])


def test_the_band_follows_the_rhythms_and_the_trend_without_widening():
    times = np.arange(START, START + 35 * DAY, 900.0)
    ahead = times[-1] + 3600.0 * np.arange(1, 7 * 24, 5)

    def shop(times):
        weekend = (times // DAY + 3) % 7 >= 5
        return 500 + 200 * np.sin(2 * np.pi * times / DAY) - 200 * weekend

    shapes = {"shop": shop, "disk": lambda times: (times - START) / 900, "flat": lambda t: 0 * t}
    detector = Detector()
    for key, shape in shapes.items():
        detector.feed(batch(key, times, shape(times) + noise(len(times), mean=0)), quiet=True)
        band = asked(detector, key).band(ahead[:4] if key == "disk" else ahead)
        truth = shape(ahead)[: len(band)]
        assert np.all((band["lower"] < truth) & (truth < band["upper"]))
        assert np.median(band["upper"] - band["lower"]) < 150
    found = {key: standing(detector, key).rhythms for key in shapes}
    assert {"daily", "weekly"} <= set(found["shop"]) and "trend" in found["disk"]
    assert found["flat"] == []


def test_counters_silences_and_series_seen_once():
    detector = Detector(model="normal")
    detector.feed(series("hits_total", 120.0 * np.arange(100)))
    detector.feed(series("once", [7]))
    (silence,) = ticks(detector, START + 6000, START + 7000)
    hits, once = standing(detector, "hits_total"), standing(detector, "once")
    assert (hits.counter, hits.quantity, hits.value, hits.state) == (True, "rate", 2, "silent")
    assert hits.incidents == [(silence.incident, "silence", silence.severity, START + 99 * 60)]
    assert (once.state, once.value, once.points) == ("warming", 7, 1)
    assert np.isnan(asked(detector, "once").band(minutes(3))["expected"]).all()


def test_a_series_with_features_is_asked_with_them():
    detector, loads = Detector(), np.random.default_rng(1).integers(1, 3, 400) * 10.0
    features = [{"load": load} for load in loads]
    detector.feed(batch("cpu", minutes(400), 10 * loads + noise(400, mean=0), features))
    for load in (10, 20):
        trials = asked(detector, load=load)
        assert trials.band(np.array([trials.due]))["expected"] == pytest.approx(10 * load, abs=5)
    with pytest.raises(StreamerError, match="It has load"):
        asked(detector, lode=1)
