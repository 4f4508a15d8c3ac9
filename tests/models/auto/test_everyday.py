"""Faults in everyday series, at the default settings. Each seed gives other figures."""

import numpy as np
import pytest

from streamer import Detector
from streamer.events import VIEWS, Batch, Resolution
from tests.families import DAY, HOUR, MINUTE, START, WEEK
from tests.models import everyday
from tests.models.everyday import Shape, clock

SEEDS = range(20)


def scored(shape, key="a", **settings):
    return Detector(**settings).process(key, shape.times, shape.values)


def assert_mostly(trial):
    """The trial takes a random generator, and must succeed for 18 seeds of 20."""
    failed = [seed for seed in SEEDS if not trial(np.random.default_rng(seed))]
    assert len(failed) <= len(SEEDS) // 10, failed


def ends_flagged(shape, time, value):
    shape = shape.until(shape.at(time))
    shape.values[-1] = value
    return scored(shape).flagged[-1]


@pytest.mark.parametrize("draw", everyday.HEALTHY, ids=lambda draw: draw.__name__)
def test_a_healthy_series_is_quiet(draw):
    opened = stated = 0
    for seed in SEEDS:
        shape = draw(np.random.default_rng(seed))
        records = scored(shape).records[max(shape.at(shape.learned), 30) :]
        assert np.isfinite(records["p_value"]).all()
        opened, stated = opened + records["opens"].sum(), stated + records["threshold"].sum()
    assert opened <= 2 * stated


def test_an_hour_without_orders():
    wednesday = START + 8 * WEEK + 2 * DAY + 14 * HOUR
    assert_mostly(lambda rng: ends_flagged(everyday.hourly_orders(rng), wednesday, 0))


@pytest.mark.parametrize("factor", [0, 0.3])
def test_an_outage_that_begins_in_the_night(factor):
    def trial(rng):
        shape = everyday.hourly_orders(rng)
        day = np.flatnonzero((shape.times - START) // DAY == rng.integers(30, 60))
        shape.values[day] = rng.binomial(shape.values[day].astype(int), factor)
        return scored(shape).flagged[day[:13]].any()

    assert_mostly(trial)


def test_an_outage_on_a_quiet_day():
    def trial(rng):
        shape = everyday.quiet_weekends(rng)
        noon = shape.at(START + 5 * WEEK + 5 * DAY + 12 * HOUR)
        shape.values[noon : noon + 36] = 0
        return scored(shape).flagged[noon : noon + 36].any()

    assert_mostly(trial)


@pytest.mark.parametrize("factor", [2.5, 0.5, 0])
def test_an_odd_daily_total(factor):
    def trial(rng):
        shape = everyday.daily_totals(rng)
        weekday = np.median(shape.values[~everyday.is_weekend(shape.times)])
        return ends_flagged(shape, START + 12 * WEEK + 2 * DAY, factor * weekday)

    assert_mostly(trial)


def test_a_short_history():
    def trial(rng):
        times = clock(36 * DAY, DAY, START + DAY * rng.integers(7))
        return ends_flagged(Shape(times, rng.normal(1000, 50, 36)), times[-1], 10_000)

    assert_mostly(trial)


@pytest.mark.parametrize("value", [3000, 30_000])
def test_a_month_ends_value_in_the_middle_of_a_month(value):
    def trial(rng):
        shape = everyday.month_ends(rng)
        month_end = np.flatnonzero(shape.values > 2000)[-2]
        return ends_flagged(shape, shape.times[month_end + rng.integers(10, 20)], value)

    assert_mostly(trial)


def test_a_month_end_is_forecast():
    shape = everyday.month_ends(np.random.default_rng(0))
    ends = np.flatnonzero(shape.values > 2000)[-6:]
    expected = Detector().process("a", shape.times, shape.values, describe=True).expected
    assert expected[ends] == pytest.approx(shape.values[ends].mean(), rel=0.1)


@pytest.mark.parametrize("draw", [everyday.nightly_job, everyday.varying_job])
@pytest.mark.parametrize(("hour", "extra"), [(15, 60), (2, 90)], ids=["at 15:00", "far larger"])
def test_a_job_out_of_the_ordinary(draw, hour, extra):
    def trial(rng):
        shape, day = draw(rng), START + rng.integers(6, 13) * DAY
        job = np.flatnonzero((shape.values > 50) & ((shape.times - day) // DAY == 0))
        rows = job - job[0] + shape.at(day + hour * HOUR)
        shape.values[rows] += extra
        return scored(shape).flagged[rows].any()

    assert_mostly(trial)


def leak(rng, days):
    shape = everyday.memory(rng, 14 + days)
    shape.values[:] += 49 * np.maximum(shape.times - START - 14 * DAY, 0) / (days * DAY)
    return shape


@pytest.mark.parametrize(("days", "below"), [(1, 75), (4, 90)])
def test_a_slow_leak_is_one_incident(days, below):
    def trial(rng):
        shape = leak(rng, days)
        start = shape.at(START + 14 * DAY)
        records = scored(shape).records[start:]
        found = shape.values[start:][records["flagged"]].min(initial=100) < below
        return found and records["opens"].sum() == 1 and not records["resolves"].any()

    assert_mostly(trial)


def test_a_leak_on_clean_noise_is_one_incident():
    def trial(rng):
        times = clock(16 * DAY, MINUTE)
        values = (
            rng.normal(50, 0.3, len(times)) + np.maximum(times - START - 14 * DAY, 0) * 12 / DAY
        )
        return scored(Shape(times, values)).opens[14 * 1440 :].sum() == 1

    assert_mostly(trial)


def test_the_end_of_a_burst_is_no_drift():
    def trial(rng):
        times = clock(14 * DAY, 5 * MINUTE)
        bursts = np.convolve(rng.random(len(times)) < 0.01, np.ones(3), "same") > 0
        values = rng.uniform(40, 120, len(times)) + bursts * 10 ** rng.uniform(4, 6.7, len(times))
        scores = scored(Shape(times, values))
        return VIEWS.index("drift") not in scores.view[scores.flagged]

    assert_mostly(trial)


@pytest.mark.parametrize("days", [1, 4])
def test_a_drift_says_when_it_will_reach_the_limit(days):
    shape = leak(np.random.default_rng(0), days)
    keys = ["memory"] * len(shape.times)
    alerts = Detector(range=[0, 100]).feed(Batch(keys, shape.times, shape.values)).alerts
    drifts = [alert for alert in alerts if alert.view == "drift"]
    assert all(alert.expected < alert.upper < alert.observed for alert in drifts)
    said = [
        np.datetime64(alert.reaches_limit[:19]).astype(float)
        for alert in drifts[len(drifts) // 2 :]
    ]
    assert np.median(said) == pytest.approx(
        START + (14 + days * 50 / 49) * DAY, abs=days * HOUR * 3
    )
    unlimited = Detector().feed(Batch(keys, shape.times, shape.values)).alerts
    assert not any(alert.reaches_limit for alert in unlimited)


@pytest.mark.parametrize("before", [0, 3])
def test_the_same_outage_again_and_again(before):
    def trial(rng):
        shape = everyday.latency(rng, before + 10)
        hours = rng.permutation(np.arange(1, 23))[:10] + rng.random(10) * 0.8
        starts = [shape.at(START + (before + day) * DAY + hours[day] * HOUR) for day in range(10)]
        rows = np.add.outer(starts, np.arange(10))
        shape.values[rows] *= 8
        return scored(shape).flagged[rows].any(axis=1).all()

    assert_mostly(trial)


@pytest.mark.parametrize(("row", "glitch"), [(0, 5000), (5, 65_535), (5, 3.4e38), (12, -1e30)])
def test_a_glitch_at_the_start(row, glitch):
    def trial(rng):
        shape = Shape(clock(201 * MINUTE, MINUTE), rng.normal(100, 1, 201))
        shape.values[row] = glitch
        return ends_flagged(shape, shape.times[-1], 200)

    assert_mostly(trial)


FAULTS = {
    "eight times as high": lambda values: 8 * values,
    "stuck at 100": lambda values: 100 + 0 * values,
    "stuck at 0": lambda values: 0 * values,
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("rhythm", [0, 10])
@pytest.mark.parametrize("model", ["auto", "kde", "normal"])
def test_a_lasting_fault_is_one_incident(fault, rhythm, model):
    def trial(rng):
        times = clock(5 * DAY, rng.choice([15, MINUTE]))
        level = 40 + rhythm * everyday.daylight(times) * (model == "auto")
        shape = Shape(times, level * rng.normal(1, rng.uniform(0.03, 0.1), len(times)))
        begins = START + 3 * DAY + rng.uniform(0, 12) * HOUR
        start, end = shape.at(begins), shape.at(begins + rng.uniform(2, 8) * HOUR)
        shape.values[start:end] = FAULTS[fault](shape.values[start:end])
        scores = scored(shape, model=model)
        return (
            scores.incident[start] > 0
            and not scores.opens[start + 1 : end + 100].any()
            and Resolution.RECOVERED not in scores.resolves[start:end]
        )

    assert_mostly(trial)


@pytest.mark.parametrize("step", [1, 10, MINUTE])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_short_fault_stays_open_and_then_recovers(step, fault):
    def trial(rng):
        shape = Shape(clock(8000 * step, step), rng.normal(40, 3, 8000))
        start, end = 3000, 3000 + int(rng.uniform(2, 70) * MINUTE / step)
        shape.values[start:end] = FAULTS[fault](shape.values[start:end])
        records = scored(shape).records[start : end + 200]
        [ends] = np.nonzero(records["resolves"])
        return (
            records["opens"].sum() == 1
            and records["resolves"][ends].tolist() == [Resolution.RECOVERED]
            and end < start + ends[0] < end + 40
        )

    assert_mostly(trial)


@pytest.mark.parametrize("minutes", [20, 180])
def test_a_slight_fault_on_a_rhythm_ends_when_the_series_is_back(minutes):
    def trial(rng):
        times = clock(9 * DAY, MINUTE)
        means = 600 + 1200 * everyday.daylight(times)
        start = 8 * 1440 + rng.integers(9 * 60, 14 * 60)
        end = start + minutes
        means[start:end] *= 0.8
        records = scored(
            Shape(times, rng.poisson(means * rng.lognormal(0, 0.03, len(times))))
        ).records
        return records["opens"][start:].sum() == 1 and not records["incident"][end + 45 :].any()

    assert_mostly(trial)


@pytest.mark.parametrize(("share", "day"), [(0, 10), (0, 21), (0.3, 21)])
def test_a_working_day_without_its_load(share, day):
    def trial(rng):
        times = clock((day + 1) * DAY, 5 * MINUTE)
        working = abs(times % DAY - 13.5 * HOUR) < 4.5 * HOUR
        missing = working & (times >= START + day * DAY)
        values = (20 + 60 * working * np.where(missing, share, 1)) * rng.uniform(
            0.9, 1.1, len(times)
        )
        return scored(Shape(times, values)).flagged[missing].any()

    assert_mostly(trial)


def test_whole_numbers_that_wander_are_not_judged_as_counts():
    def trial(rng):
        values = 470_000 + np.round(rng.normal(0, 50, 800).cumsum())
        values[-40:] += np.arange(40) * 120
        return scored(Shape(clock(800, 1), values)).records["proven_p"][-40:].min() > 1e-7

    assert_mostly(trial)


def test_a_fault_that_comes_back_is_a_new_incident():
    shape = everyday.latency(np.random.default_rng(0), 4)
    for start in (2000, 4000):
        shape.values[start : start + 300] *= 8
    assert np.flatnonzero(scored(shape).opens).tolist() == [2000, 4000]


@pytest.mark.parametrize("draw", [everyday.filling_disk, everyday.memory, everyday.sawtooth])
def test_a_spike_on_a_moving_series_recovers(draw):
    def trial(rng):
        shape = draw(rng, 6)
        row = len(shape.times) - 200
        shape.values[row] += 100 * np.median(abs(np.diff(shape.values, 2)))
        scores = scored(shape)
        return scores.flagged[row] and scores.resolves[row + 16] == Resolution.RECOVERED

    assert_mostly(trial)


def test_one_spike_is_one_flag():
    rows = np.arange(600)
    values = np.where(rows == 500, 90, 20 + rows * 7 % 11 / 10)
    scores = scored(Shape(1_767_225_600 + 60.0 * rows, values))
    assert np.flatnonzero(scores.flagged).tolist() == [500]
    assert VIEWS[scores.view[500]] == "value"


@pytest.mark.parametrize("model", ["auto", "kde", "normal"])
def test_a_count_has_no_bound_below_zero(model):
    shape = everyday.hourly_orders(np.random.default_rng(0))
    scores = Detector(model=model).process("orders", shape.times, shape.values, describe=True)
    assert scores.lower[30:].min() == 0


@pytest.mark.parametrize(
    ("key", "most", "settings"),
    [("idle", 99.9, {"range": [0, 100]}), ("idle_percent", 99.9, {}), ("idle", 100, {})],
    ids=["by its range", "by its name", "by its values"],
)
def test_a_percentage_has_no_bound_above_100(key, most, settings):
    values = np.minimum(np.random.default_rng(0).normal(98, 2, 2000), most)
    scores = Detector(**settings).process(key, clock(2000 * MINUTE, MINUTE), values, describe=True)
    assert scores.upper[30:].max() == 100


@pytest.mark.parametrize("model", ["auto", "kde"])
def test_a_bound_is_useful_or_null(model):
    values = np.random.default_rng(0).standard_cauchy((100, 60)) ** 3
    times = clock(60 * MINUTE, MINUTE)
    for row in values:
        detector = Detector(model=model, publish="all", tests=1e9)
        for alert in detector.feed(Batch(["a"] * 60, times, row)).alerts:
            assert abs(alert.lower or 0) + abs(alert.upper or 0) < 1e10 * abs(row).max()


@pytest.mark.parametrize("key", ["power", "energy_total"])
@pytest.mark.parametrize("steps", [(HOUR, 11), (10, 15 * MINUTE)])
def test_a_new_interval_is_no_alert(key, steps):
    def trial(rng):
        first = clock(2500 * steps[0], steps[0])
        times = np.append(first, clock(4000 * steps[1], steps[1], first[-1] + steps[1]))
        gaps = np.diff(times, prepend=times[0] - steps[0])
        power = 2 + everyday.daylight(times) + rng.normal(0, 0.05, len(times))
        # A meter counts in whole units, so its rate is the coarser the more often it is read.
        values = np.floor(np.cumsum(power * gaps) / 5) if key == "energy_total" else power
        scores = scored(Shape(times, values), key)
        after = slice(len(first), len(first) + 1000)
        return np.isfinite(scores.p_value[after]).all() and not scores.flagged[after].any()

    assert_mostly(trial)


@pytest.mark.parametrize("draw", [everyday.filling_disk, everyday.memory, everyday.hourly_orders])
def test_a_gap_is_no_alert(draw):
    def trial(rng):
        shape = draw(rng)
        start, size = len(shape.times) // 2, rng.integers(10, len(shape.times) // 4)
        kept = np.r_[:start, start + size : len(shape.times)]
        return not scored(Shape(shape.times[kept], shape.values[kept])).flagged[start:][:50].any()

    assert_mostly(trial)


@pytest.mark.parametrize(
    ("step", "tests"), [(1, 1000), (10 * MINUTE, 1000), (HOUR, 168), (DAY, 20), (WEEK, 20)]
)
@pytest.mark.parametrize("model", ["auto", "normal"])
def test_the_threshold_suits_the_interval(step, tests, model):
    times = np.delete(clock(300 * step, step), np.r_[100:150])
    shape = Shape(times, np.random.default_rng(0).normal(size=len(times)))
    assert scored(shape, model=model).threshold[30:] == pytest.approx(0.05 / tests)
    assert scored(shape, model=model, tests=1000).threshold == pytest.approx(5e-5)
