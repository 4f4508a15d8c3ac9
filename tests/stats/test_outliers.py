import numpy as np
import pytest

from streamer.errors import StreamerError
from streamer.stats import outlier_scores
from tests.stats.reference import COUNTS, SCORES


@pytest.mark.parametrize(("transform", "method", "high", "low", "probability", "flagged"), SCORES)
def test_scores_match_r(transform, method, high, low, probability, flagged):
    result = outlier_scores(COUNTS, method, transform=transform)
    np.testing.assert_allclose(result.score[[12, 22]], [high, low], rtol=1e-10)
    np.testing.assert_allclose(result.probability[22], probability, rtol=1e-10)
    assert np.flatnonzero(result.flagged).tolist() == flagged


def test_level_and_limit():
    assert outlier_scores(COUNTS, level=0.999).flagged.sum() == 1
    assert outlier_scores(COUNTS, "iqr", limit=3).flagged.sum() == 1


@pytest.mark.parametrize("method", ["z", "t", "chisq", "iqr", "mad"])
def test_a_flat_sample_has_no_outliers(method):
    result = outlier_scores([0.1] * 30, method)
    assert not result.score.any()
    assert not result.flagged.any()


def test_a_value_apart_from_ties_scores_infinity():
    assert outlier_scores([1, 1, 1, 1, -5], "mad").score.tolist() == [0, 0, 0, 0, -np.inf]


def test_the_input_is_left_as_it_is():
    values = np.array([3.0, 1.0, 2.0])
    outlier_scores(values, "mad", transform="log")
    assert values.tolist() == [3, 1, 2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"values": [1, np.nan, 3]}, "nan at index 1"),
        ({"values": [1, 2, 0], "transform": "log"}, "'log', but has 0 at index 2"),
        ({"values": [1, 2], "method": "t"}, "3 or more"),
        ({"values": [[1, 2], [3, 4]]}, "one row"),
        ({"values": ["a", "b"]}, "numbers"),
        ({"values": COUNTS, "method": "grubbs"}, "Unknown method"),
        ({"values": COUNTS, "transform": "root0"}, "rootN"),
        ({"values": COUNTS, "level": 95}, "between 0 and 1"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(StreamerError, match=message):
        outlier_scores(**arguments)
