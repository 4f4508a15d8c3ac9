"""A series' first points wait for its model, and no result shows it."""

import numpy as np
import pytest

from streamer import Detector
from streamer.detector.scoring.pool import Pool
from streamer.detector.scoring.young import WAITING_POINTS
from tests.detector.streams import START

CHOICES = [{}, {"model": "normal", "transform": "log", "warmup": 5, "window": 10}]
CHOICES += [{"timezone": "Asia/Kolkata"}, {"model": "poisson"}]


@pytest.mark.parametrize("keywords", CHOICES, ids=str)
def test_the_wait_changes_no_score_and_no_state(keywords):
    random, settings = np.random.default_rng(0), Detector(**keywords).settings
    patient, eager = pools = Pool(settings), Pool(settings, eager=True)
    for pool in pools:
        pool.reserve(8)
    for start in START + 3600 * np.arange(20):
        rows, times = random.integers(8, size=30), start + np.sort(random.uniform(0, 3600, 30))
        values = random.choice([np.nan, -1, 0.5, *range(20, 40)], 30)
        muted = random.random(30) < 0.1
        scores = [pool.score(rows, times, values, muted=muted).tobytes() for pool in pools]
        assert scores[0] == scores[1]
        for row in range(8):
            np.testing.assert_array_equal(patient.points(row), eager.points(row))
    for name, array in patient.arrays.items():
        assert array.tobytes() == eager.arrays[name].tobytes()


def test_a_key_that_comes_a_few_times_leaves_its_model_untouched():
    detector = Detector()
    detector.process("a", START + 60 * np.arange(WAITING_POINTS), np.arange(WAITING_POINTS) % 3)
    arrays = detector.table.model_of(0)[0].arrays
    assert [name for name in arrays if arrays[name].view(np.uint8).any()] == ["tracks"]
