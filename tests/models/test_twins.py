"""The kernels against SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from streamer.models.numerics import count_tails, order, saddlepoint
from tests import families
from tests.models import twins
from tests.models.series import noise, score
from tests.stats.reference import COUNTS, POISSON_TAILS

NORMAL = families.CONTINUOUS["normal"]


@pytest.mark.parametrize("direction", ["up", "down", "both"])
@pytest.mark.parametrize(
    ("model", "twin", "family", "window", "tolerance"),
    [
        *[(name, twins.normal, NORMAL, 7, 1e-9) for name in ("normal", "z", "t", "chisq")],
        *[("mad", twins.mad, NORMAL, window, 1e-9) for window in (2, 3, 8, 51)],
        *[("iqr", twins.iqr, NORMAL, window, 1e-9) for window in (2, 3, 8, 51)],
        ("poisson", twins.poisson, families.poisson(15), 40, 1e-9),
        # The rest are approximations.
        ("poisson", twins.poisson, families.poisson(15), 5, 0.01),
        ("poisson", twins.poisson, families.poisson(0.2), 40, 0.1),
        ("poisson", twins.poisson, families.poisson(3e6), 40, 1e-6),
        (
            "negative-binomial",
            twins.negative_binomial,
            families.negative_binomial(20, 90),
            40,
            0.03,
        ),
        ("negative-binomial", twins.negative_binomial, families.negative_binomial(2, 4), 40, 0.1),
        ("gamma", twins.gamma, families.gamma(50), 40, 0.002),
        ("gamma", twins.gamma, families.gamma(1), 40, 0.1),
    ],
)
def test_p_values(model, twin, family, window, tolerance, direction):
    values = families.sample(family, 1, 4 * window + 20)[0]
    scores = score(model, values, window=window, warmup=window, direction=direction)
    for index in np.linspace(window, len(values) - 1, 12, dtype=int):
        expected = twins.p_value(*twin(values[index - window : index], values[index]), direction)
        assert scores.p_value[index] == pytest.approx(expected, rel=tolerance)


@pytest.mark.parametrize(("model", "twin"), [("mad", twins.mad), ("iqr", twins.iqr)])
def test_a_long_robust_window_is_renewed_every_16_points(model, twin):
    values = noise(2000)
    scores = score(model, values, window=700)
    for index in (511, 512, 513, 527, 528, 700, 705, 1401, 1999):
        end = index - max(0, index - 512) % 16
        expected = twins.p_value(*twin(values[max(0, end - 700) : end], values[index]), "both")
        assert scores.p_value[index] == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("normal", lambda x: (25 - x.mean()) / x.std(ddof=1)),
        ("z", lambda x: (25 - x.mean()) / x.std(ddof=1)),
        ("t", lambda x: stats.ttest_ind([25], x).statistic),
        ("chisq", lambda x: (25 - x.mean()) ** 2 / x.var(ddof=1)),
        ("mad", lambda x: (25 - np.median(x)) / 1.4826 / stats.median_abs_deviation(x)),
        ("iqr", lambda x: (25 - np.quantile(x, 0.75)) / stats.iqr(x)),
        ("poisson", lambda x: (25 - x.mean()) / x.mean() ** 0.5),
        ("negative-binomial", lambda x: (25 - x.mean()) / x.std(ddof=1)),
    ],
)
def test_each_name_has_its_own_score(model, expected):
    assert score(model, COUNTS, 25).score[-1] == pytest.approx(expected(np.array(COUNTS)))


@pytest.mark.parametrize(("count", "tail"), POISSON_TAILS.items())
def test_poisson_in_the_stream_matches_r(count, tail):
    assert score("poisson", COUNTS, count, direction="up").p_value[-1] == pytest.approx(tail, 1e-9)


@pytest.mark.parametrize("model", ["normal", "gamma", "negative-binomial"])
def test_running_sums_do_not_drift(model):
    values = noise(100_077, 1e12, 1e7).round()
    long, short = score(model, values, window=100), score(model, values[-101:], window=100)
    assert long.score[-1] == pytest.approx(short.score[-1], rel=1e-9)


@given(mean=st.floats(1e-3, 1e7), level=st.floats(1e-15, 0.5), side=st.sampled_from([-1, 0, 1]))
def test_poisson_bounds(mean, level, side):
    lower, upper = count_tails.poisson_bounds(mean, side, level)
    tail, law = level if side else level / 2, stats.poisson(mean)
    slack = 1 + 1e-3 * (mean > 1e6)  # SciPy's own error
    assert law.cdf(lower - 1) < tail * slack
    assert law.cdf(lower) * slack >= tail
    assert law.sf(upper) < tail * slack
    assert mean > 1e6 or law.sf(upper - 1) >= tail


@given(
    mean=st.floats(0, 1e6),
    dispersion=st.floats(0, 5),
    points=st.integers(10, 10**6),
    level=st.floats(1e-9, 0.05),
)
def test_count_bounds_invert_the_p_value(mean, dispersion, points, level):
    mean = round(mean * points) / points
    window = mean, mean + dispersion * mean**2, points
    lower, upper = count_tails.count_bounds(*window, 0, level)
    step = max(1, round(upper * 1e-8))  # the precision of the search
    assert count_tails.count_p(lower, *window, 0) >= level
    assert count_tails.count_p(upper - (step > 1) * step, *window, 0) >= level
    assert lower == 0 or count_tails.count_p(lower - 1, *window, 0) < level
    assert upper == 2**53 or count_tails.count_p(upper + step, *window, 0) < level


@pytest.mark.parametrize(("shape", "most"), [(0.1, 1.8), (1, 1.1), (10, 1.01), (1e9, 1.001)])
@pytest.mark.parametrize("tail", [1e-3, 1e-9])
def test_the_saddlepoint_errs_little_and_on_the_safe_side(shape, most, tail):
    sample, law = saddlepoint.Sample(1.0, 1 / shape, 30.0), stats.beta(shape, 30 * shape)
    for side, share in ((1, law.isf(tail)), (-1, law.ppf(tail))):
        deviate = saddlepoint.gamma_deviate(30 * share / (1 - share), sample)
        assert 0.99 < stats.norm.sf(side * deviate) / tail < most


@given(st.lists(st.integers(0, 9) | st.floats(-5, 15), min_size=2, max_size=40), st.data())
def test_order_statistics(values, data):
    ordered = np.sort(np.array(values, float))
    old, new = data.draw(st.sampled_from(values)), data.draw(st.integers(-6, 16))
    order.replace(ordered, old, new)
    values[values.index(old)] = new
    assert ordered.tolist() == sorted(values)
    assert order.quantile(ordered, 0.25) == pytest.approx(np.quantile(values, 0.25))
    centre, skipped = np.median(values), data.draw(st.integers(0, len(values) - 1))
    expected = np.median(np.sort(abs(ordered - centre))[skipped:])
    assert order.median_distance(ordered, centre, skipped) == pytest.approx(expected)
