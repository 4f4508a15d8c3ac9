"""The default model's kernels, against slow references."""

import calendar
import copy
from datetime import date, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer import Detector
from streamer.events import VIEWS
from streamer.models.auto.forecasting import profiles
from tests import families
from tests.families import DAY, HOUR, START, as_stream
from tests.models import everyday
from tests.models.auto import twin
from tests.models.series import assert_same


@pytest.mark.parametrize("family", ["normal", "lognormal", "Student's t 3", "AR(1) 0.9"])
def test_the_fitted_p_values_equal_the_twins(family):
    ours, slow = [], []
    for seed in range(4):
        keys, times, values = families.stream(families.CONTINUOUS[family], 1, 500, seed)
        values[[150, 300, 301, 302]] += 6 * values.std()
        ours += Detector(warmup=10, tests=1e15).process(keys, times, values).p_value[10:].tolist()
        slow += list(twin.p_values(times, values))[2:]
    ours, slow = np.array(ours), np.array(slow)
    assert (slow < 1).sum() > 20
    # The exact tests can only lower a p-value, and for most events they do not.
    assert (ours <= slow * 1.01).all()
    assert np.isclose(ours, slow, rtol=0.01)[slow < 1].mean() > 0.5


def test_the_daily_forecast_is_the_mean_of_earlier_days():
    rng = np.random.default_rng(0)
    days = rng.normal(0, 30, 24) + rng.normal(0, 1, (7, 24))
    stream = as_stream(days.ravel(), HOUR)
    expected = Detector().process(*stream, describe=True).expected.reshape(days.shape)
    for day in (3, 4):
        assert abs(expected[day] - days[:day].mean(axis=0)).mean() < 0.6


@given(day=st.dates(date(1, 1, 1), date(9999, 12, 1)))
def test_the_calendar(day):
    left = calendar.monthrange(day.year, day.month)[1] - day.day
    number = (day - date(1970, 1, 1)) // timedelta(days=1)
    assert profiles.day_of_month(number) == (30 - left if left < 3 else day.day - 1)


@pytest.mark.parametrize("draw", everyday.HEALTHY, ids=lambda draw: draw.__name__)
@pytest.mark.parametrize(("factor", "offset"), [(1e-9, 0), (1e9, 0), (1, -1e8)])
def test_rhythms_do_not_depend_on_the_unit(draw, factor, offset):
    times, values, _ = draw(np.random.default_rng(0))
    values = values + np.random.default_rng(1).random(len(values)) / 100  # So that none is a count.
    values[len(values) // 2 :: len(values) // 9] += 3 * values.std()
    plain, other = (
        Detector().process("a", times, each) for each in (values, values * factor + offset)
    )
    assert plain.flagged.any()
    np.testing.assert_array_equal(plain.flagged, other.flagged)


def test_scoring_changes_no_state():
    """A detector that never leaves warm-up scores nothing, and yet learns the same."""
    times, values, _ = everyday.quiet_weekends(np.random.default_rng(0), 3)
    scoring, learning = Detector(tests=1e9), Detector(warmup=10**9)
    assert scoring.process("a", times, values, describe=True).p_value[30:].min() < 0.01
    learning.process("a", times, values)
    for name in ("state", "window"):
        one, other = (each.table.model_of(0)[0].arrays[name][0] for each in (scoring, learning))
        assert one.tobytes() == other.tobytes()


@pytest.mark.parametrize("draw", everyday.HEALTHY, ids=lambda draw: draw.__name__)
def test_a_value_just_outside_the_band_is_flagged_and_one_inside_is_not(draw):
    times, values, _ = draw(np.random.default_rng(0))
    warm = Detector(range=[-np.inf, np.inf])
    warm.process("a", times[:-1], values[:-1])

    def last(value):
        return copy.deepcopy(warm).process("a", times[-1:], [value], describe=True).records[0]

    usual = last(values[-1])
    for bound in (usual["lower"], usual["upper"]):
        inside, outside = (
            last(usual["expected"] + k * (bound - usual["expected"])) for k in (0.9, 1.1)
        )
        assert outside["flagged"] and not inside["flagged"]
        assert VIEWS[outside["view"]] == VIEWS[usual["view"]]


def test_where_batches_are_cut_changes_nothing_over_weeks():
    times, values, _ = everyday.hourly_orders(np.random.default_rng(0))
    values[(times - START) // DAY == 40] = 0
    detector, whole = Detector(), Detector().process("a", times, values).records
    parts = [
        detector.process("a", times[at : at + 7], values[at : at + 7]).records
        for at in range(0, len(times), 7)
    ]
    assert whole["flagged"].any()
    assert_same(np.concatenate(parts), whole)
