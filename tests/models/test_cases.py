"""Inputs that trip detectors in the field, for every model that they apply to."""

import numpy as np
import pytest

from streamer import Detector
from streamer.events import Resolution
from tests import families
from tests.models.series import CONTINUOUS, COUNTS, MODELS, PARAMETRIC, healthy, noise, score

every_model = pytest.mark.parametrize("model", MODELS)
continuous_models = pytest.mark.parametrize("model", CONTINUOUS)


def assert_quiet(scores):
    """Scored, finite and not flagged."""
    for field in ("p_value", "score", "expected", "lower", "upper"):
        assert np.isfinite(scores.records[field][30:]).all(), field
    assert not scores.flagged.any()


def around_ten(model, size, seed=0):
    if model == "gamma":  # whose lower tail is thinner than a normal curve's
        return np.random.default_rng(seed).gamma(100, 0.1, size)
    values = noise(size, seed=seed)
    return values.round() if model in COUNTS else values


@pytest.mark.parametrize(
    ("model", "value"),
    [(model, value) for model in MODELS for value in (5.0, 0.0)]
    + [(model, 0.1) for model in CONTINUOUS],
)
def test_zero_variance(model, value):
    scores = score(model, [value] * 500)
    assert_quiet(scores)
    assert scores.expected[-1] == pytest.approx(value, abs=0.01)


@every_model
def test_flat_then_a_real_jump(model):
    last = score(model, [0] * 500, 50).records[-1]
    assert last["flagged"]
    assert np.isfinite([last["score"], last["lower"], last["upper"]]).all()
    assert last["upper"] < 50


@continuous_models
@pytest.mark.parametrize("window", [50, 1000])
def test_flat_then_one_step(model, window):
    small, large = (score(model, [2.0] * 500, last, window=window) for last in (3, 200))
    assert large.flagged[-1]
    assert large.score[-1] > small.score[-1]
    assert_quiet(score(model, [2.0] * 500, 3, min_deviation=2, window=window))


@continuous_models
def test_rounding_dust(model):
    assert_quiet(score(model, [0.3] * 500, 0.1 + 0.2, [0.3, 0.1 + 0.2] * 20))
    assert score(model, [0.3, 0.1 + 0.2] * 250, 0.31).flagged[-1]


@every_model
def test_rare_counts(model):
    assert_quiet(score(model, [0] * 50, 1))


@pytest.mark.parametrize("model", PARAMETRIC)
@pytest.mark.parametrize("large", [1e12, 1e7, 2.0**53])
def test_a_large_value_leaves_nothing_in_the_sums(model, large):
    for before in ([], [7, 8, 9]):  # so that it leaves at different places in the ring
        after, afresh = (
            score(model, start, [1, 2, 3, 4, 5], window=4, warmup=len(start) + 4)
            for start in ([*before, large], [])
        )
        assert after.p_value[-1] == pytest.approx(afresh.p_value[-1], rel=1e-9)


def test_the_deviation_after_a_large_value():
    scores = score("normal", [1e12, 1, 2, 3, 4, 5], window=4)
    assert (5 - scores.expected[-1]) / scores.score[-1] == pytest.approx(1.2909944487358056)


@every_model
def test_values_that_are_not_numbers(model):
    values = [*around_ten(model, 500), np.nan, np.inf, None, "NaN", *around_ten(model, 20, 1), 100]
    scores = Detector(model=model).process(["a"] * 525, 60.0 * np.arange(525), values)
    assert [reject.origin for reject in scores.rejects] == [500, 501, 502, 503]
    assert np.flatnonzero(scores.flagged).tolist() == [524]


@every_model
def test_a_spike_does_not_hide_the_next(model):
    scores = score(model, around_ten(model, 1000), 1e6, around_ten(model, 5, 1), 30)
    assert np.flatnonzero(scores.flagged).tolist() == [1000, 1006]


@every_model
def test_a_lasting_shift_becomes_the_new_normal(model):
    if model in COUNTS:
        old, new, values = 10_000, 6500, [healthy(model, 2000, 10_000), healthy(model, 2000, 6500)]
    else:
        old, new, values = 100, 65, [noise(2000, 100, 2), noise(2000, 65, 2)]
    scores = score(model, *values).records[2000:]
    assert np.flatnonzero(scores["opens"][:300]).tolist() == [0]
    end = np.flatnonzero(scores["resolves"])[0]
    assert end < 100
    assert scores["resolves"][end] == Resolution.REBASELINED
    assert scores["old_level"][end] == pytest.approx(old, rel=0.02)
    assert scores["new_level"][end] == pytest.approx(new, rel=0.02)
    assert scores["flagged"][end + 1 :].sum() <= 2
    assert scores["expected"][-1] == pytest.approx(new, rel=0.02)


@pytest.mark.parametrize("model", ["auto", "kde", "negative-binomial", "gamma", "poisson"])
def test_overdispersed_counts(model):
    values = families.sample(families.negative_binomial(100, 1000), 1, 40_000)[0]
    share = Detector(model=model, tests=50).process(*families.as_stream(values)).flagged.mean()
    assert share > 0.1 if model == "poisson" else share < 2e-3


@every_model
def test_traffic_stops(model):
    scores = score(model, healthy("poisson", 500, 500), 0)
    assert scores.flagged[-1]
    assert scores.direction[-1] == -1


@pytest.mark.parametrize("model", ["mad", "iqr"])
@pytest.mark.parametrize(("centre", "sd"), [(20, 0.3), (20, 0.7), (20.5, 0.5), (20.5, 1), (20, 2)])
def test_ties_do_not_shrink_a_robust_scale(model, centre, sd):
    scores = score(model, noise(5000, centre, sd).round(), 40)
    assert scores.flagged[200:-1].sum() <= 2
    assert scores.flagged[-1]


@pytest.mark.parametrize("model", ["mad", "iqr"])
def test_outliers_in_the_warmup_do_not_blind_a_robust_model(model):
    assert score(model, [1e6, -1e6, 1e9], noise(100), 20).flagged[-1]


def test_gamma_takes_zeros_as_normal_once_it_has_seen_them():
    scores = score("gamma", families.sample(families.zero_inflated(0.3), 1, 3000)[0], 300)
    assert np.flatnonzero(scores.flagged).tolist() == [3000]
    assert scores.lower[-1] == 0
