"""What the default model sees, and what it says of it."""

from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from streamer import Detector
from streamer.events import MODELS, VIEWS, Resolution
from tests import families
from tests.families import DAY, MINUTE, START, WEEK
from tests.models.series import noise, score


def at_times(times, values, **settings):
    return Detector(**settings).process("a", times, values, describe=True)


def first_flag(scores, start):
    """The record of the first flag from `start` on."""
    return scores.records[start + np.flatnonzero(scores.flagged[start:])[0]]


@pytest.mark.parametrize("step", [10.0, MINUTE, 7 * MINUTE, 3600.0])
def test_a_daytime_value_at_night_whatever_the_interval(step):
    rng = np.random.default_rng(0)
    times = np.arange(0, (16 if step > MINUTE else 3) * DAY, step)
    times = times + rng.uniform(-0.05, 0.05, len(times)) * step
    kept = (rng.random(len(times)) > 0.05) & (abs(times - 1.5 * DAY) > 7200)
    times = np.append(times[kept], np.ceil(times[-1] / DAY) * DAY)
    values = 100 - 10 * np.cos(2 * np.pi * times / DAY) + noise(len(times), 0)
    values[-1] = 110
    scores = at_times(START + times, values)
    last = scores.records[-1]
    assert last["flagged"] and scores.flagged.sum() <= 3
    assert VIEWS[last["view"]] in ("rhythm", "change")
    assert last["lower"] < last["expected"] == pytest.approx(90, abs=1.5)
    assert last["upper"] < 110


@pytest.mark.parametrize("step", [3600.0, DAY])
def test_a_weekday_value_at_the_weekend(step):
    times = np.arange(0, (4 if step < DAY else 30) * WEEK + 5.6 * DAY, step)
    values = np.where(times % WEEK < 5 * DAY, 100, 60) + noise(len(times), 0)
    values[-1] = 100
    last = at_times(START + times, values).records[-1]
    assert last["flagged"] and VIEWS[last["view"]] == "rhythm"
    assert last["expected"] == pytest.approx(60, abs=4)


def test_rhythms_follow_the_clocks_going_forward():
    zone = ZoneInfo("Europe/Paris")
    times = datetime(2026, 3, 9, tzinfo=zone).timestamp() + np.arange(0, 23 * DAY, 600)
    hours = np.array([datetime.fromtimestamp(time, zone).hour for time in times])
    values = np.where((hours >= 9) & (hours < 17), 100, 50) + noise(len(times), 0)
    change = int(20 * DAY / 600)
    local, utc = (at_times(times, values, timezone=zone) for zone in ("Europe/Paris", "UTC"))
    assert not local.flagged[change:].any()
    assert (
        abs(local.expected - values)[change:].max() < 6 < abs(utc.expected - values)[change:].max()
    )


def test_a_small_shift_is_seen_by_the_level():
    flag = first_flag(score("auto", noise(2000, 50), noise(30, 52.5, seed=1)), 2000)
    assert VIEWS[flag["view"]] == "level"
    assert flag["expected"] == pytest.approx(50, abs=0.5)
    assert 50 < flag["upper"] < flag["observed"] < 54


def test_a_stuck_value_is_seen_by_the_volatility():
    flag = first_flag(score("auto", noise(2000, 50, 3), [50.0] * 100), 2000)
    assert (VIEWS[flag["view"]], flag["direction"]) == ("volatility", -1)
    assert flag["observed"] < flag["lower"] < flag["expected"] == pytest.approx(3.4, rel=0.2)


def test_a_jump_within_a_random_walks_range_is_seen_by_the_change():
    walk = noise(3000, 0).cumsum()
    last = score("auto", walk, walk[-1] + np.copysign(25, walk.mean() - walk[-1])).records[-1]
    assert last["flagged"] and VIEWS[last["view"]] == "change"
    assert last["expected"] == pytest.approx(walk[-1], abs=5)


@pytest.mark.parametrize(
    ("family", "model"),
    [
        (families.poisson(15), "poisson"),
        (families.negative_binomial(15, 40), "negative-binomial"),
        (families.CONTINUOUS["exponential"], "kde"),
        (families.CONTINUOUS["rounded"], "kde"),  # whole numbers, but far steadier than counts
    ],
)
def test_the_kind_of_data(family, model):
    assert MODELS[score("auto", families.sample(family, 1, 1000)[0]).model[-1]] == model


def test_counts_that_turn_out_not_to_be():
    counts = families.sample(families.poisson(15), 1, 1500)[0]
    scores = score("auto", counts[:1000], counts[1000:] + 0.25, 80)
    assert (MODELS[scores.model[999]], MODELS[scores.model[-1]]) == ("poisson", "kde")
    assert np.flatnonzero(scores.flagged).tolist() == [1500]


def test_an_incident_does_not_hide_the_next_ones():
    values = noise(3000)
    values[1000::500] += 12
    scores = score("auto", values)
    assert np.flatnonzero(scores.opens).tolist() == [1000, 1500, 2000, 2500]
    assert (scores.resolves == Resolution.RECOVERED).sum() == 4


def test_a_spike_that_keeps_coming_becomes_normal():
    values = noise(12_000)
    values[500::201] += 12
    scores = score("auto", values)
    assert scores.flagged[500] and not scores.flagged[6000:].any()


def test_a_shift_keeps_the_rhythm():
    values = families.sample(families.MOVING["daily rhythm"], 1, 16 * 288 + 1)[0]
    values[14 * 288 + 100 :] += 50
    values[-1] += 20
    scores = Detector().process(*families.as_stream(values, 300.0))
    assert np.flatnonzero(scores.opens).tolist() == [14 * 288 + 100, 16 * 288]
    assert (scores.resolves == Resolution.REBASELINED).sum() == 1


def test_a_gauge_that_has_long_been_flat_drops():
    assert score("auto", [13] * 9, [12] * 2000, 0).flagged[-1]


def test_a_flat_line_that_comes_to_life():
    scores = score("auto", [0.0] * 500, noise(1000, 100), 130)
    assert np.flatnonzero(scores.opens).tolist() == [500, 1500]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("minutes", "errors"), [(240, 6), (1500, 4), (1500, 30)])
def test_a_burst_of_a_rare_count(minutes, errors, seed):
    values = np.zeros(minutes)
    values[np.random.default_rng(seed).choice(minutes, errors, replace=False)] = 1
    assert np.flatnonzero(score("auto", values, 60).flagged).tolist() == [minutes]


def test_a_warm_series_takes_at_most_20_kib():
    detector, values = Detector(), np.random.default_rng(0).normal(size=2000)
    detector.process("host-00001.disk.writes", 60.0 * np.arange(2000), values)
    assert 16 * 1024 < detector.memory() <= 20 * 1024
