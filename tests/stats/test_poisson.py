import numpy as np
import pytest
from scipy import stats

from streamer.errors import StreamerError
from streamer.stats import poisson_tail, poisson_test
from tests.stats.reference import COUNTS, POISSON_TAILS


def test_tails_match_r():
    result = poisson_test(COUNTS)
    assert (result.mean, result.threshold) == (14.9, 5e-5)
    for count, tail in POISSON_TAILS.items():
        assert result.p_value[COUNTS.index(count)] == pytest.approx(tail, rel=1e-12, abs=0)
    assert np.flatnonzero(result.flagged).tolist() == [12]


def test_tails_match_scipy_and_broadcast():
    counts, means = np.arange(60)[:, None], np.array([1e-9, 0.01, 0.6, 0.95, 2.5, 14.9, 40])
    up, down = stats.poisson.sf(counts - 1, means), stats.poisson.cdf(counts, means)
    both = np.minimum(1, 2 * np.minimum(up, down))
    for direction, expected in {"up": up, "down": down, "both": both}.items():
        np.testing.assert_allclose(poisson_tail(counts, means, direction), expected, rtol=1e-12)


def test_a_far_tail_at_a_huge_mean():
    counts = 1e9 + np.arange(160_000, 400_000)  # from five deviations up
    assert poisson_tail(counts[0], 1e9) == pytest.approx(stats.poisson.pmf(counts, 1e9).sum(), 1e-4)


def test_a_zero_is_never_too_high():
    assert poisson_tail(0, 1e-9) == 1
    assert not poisson_test([0, 0, 0]).flagged.any()


def test_bonferroni():
    assert poisson_test([30, 37], 15).flagged.tolist() == [False, True]
    assert poisson_test([30, 37], 15, alpha=0.01, tests=2).flagged.all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"counts": [1, 2.5]}, "whole numbers .* 2.5 at index 1"),
        ({"counts": [1, -9]}, "-9 at index 1"),
        ({"counts": [np.inf]}, "finite"),
        ({"counts": [1], "mean": -1}, "`mean`"),
        ({"counts": [1], "direction": "left"}, "Unknown direction"),
        ({"counts": [1], "alpha": 2}, "alpha"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(StreamerError, match=message):
        poisson_test(**arguments)
