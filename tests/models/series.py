"""Short ways to score one series through the detector."""

from typing import get_args

import numpy as np

from streamer import Detector
from streamer.config.model import ModelName
from tests.families import as_stream

MODELS = get_args(ModelName)
COUNTS = ("poisson", "negative-binomial")
CONTINUOUS = tuple(model for model in MODELS if model not in COUNTS)
PARAMETRIC = tuple(model for model in MODELS if model not in ("auto", "kde"))


def score(model, *parts, **settings):
    """Score the parts as one series, with bounds for every event."""
    return Detector(model=model, **settings).process(*as_stream(np.hstack(parts)), describe=True)


def noise(size, mean=10.0, sd=1.0, seed=0):
    return np.random.default_rng(seed).normal(mean, sd, size)


def healthy(model, size, mean=400.0, seed=0):
    """Values in the model's domain, with a deviation of √mean: 20 by default."""
    if model in COUNTS:
        return np.random.default_rng(seed).poisson(mean, size).astype(float)
    return noise(size, mean, mean**0.5, seed)


def eventful(model, size=600, seed=0):
    """Healthy values with spikes both ways, from 2 to 12 deviations, and a lasting shift."""
    rng, values = np.random.default_rng(seed), healthy(model, size, seed=seed)
    spikes = np.arange(size // 3, size, 11)
    values[spikes] = 400 + rng.integers(40, 240, len(spikes)) * rng.choice([-1, 1], len(spikes))
    # These come before the many spikes, which a model of any shape learns to expect.
    values[[size // 4, size // 4 + 5]] = 1, 799
    values[-size // 6 :] += 1000
    return values


def assert_same(records, others):
    for name in records.dtype.names:
        np.testing.assert_array_equal(records[name], others[name], err_msg=name)
