"""Simulated series with no fault, whose spikes the score must tell from incidents.

`tests/families.py` has the series that the result is checked on. They are drawn apart from these,
and include kinds that are not here.
"""

import numpy as np
from scipy.signal import lfilter

from training.corpus import LabelledSeries

START = 1_767_225_600.0
NO_RANGES = np.zeros((0, 2), np.int64)


def _sparse(rng, size, share=0.05, shape=1.0):
    return rng.gamma(shape, 10, size) * (rng.random(size) < share)


def correlated(noise, memory):
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise)


def _skewed(rng, size, spread, memory):
    return np.exp(spread * correlated(rng.normal(size=size), memory))


def _changing(rng, size, spread, memory):
    return rng.normal(size=size) * _skewed(rng, size, spread, memory)


def _mixed(rng, size, share, width):
    return rng.normal(size=size) * np.where(rng.random(size) < share, width, 1)


def _waving(rng, size):
    """A young series cannot know that a climb of some dozen events is the start of a cycle."""
    return rng.standard_t(3.1, size) + 17 * np.sin(2 * np.pi * np.arange(size) / 90)


def _trending(rng, size):
    slope = rng.choice([-1, 1]) * 10 ** rng.uniform(-2.6, -1.8)
    return rng.normal(size=size) + slope * np.arange(size)


# For each kind, the multiple of the stated rate that it may reach, and a way to draw it. Heavy
# tails set the strict thresholds, and clean noise on a trend or a rhythm sets the loose ones.
KINDS = {
    "lognormal": (2, lambda rng, size: rng.lognormal(0, 1, size)),
    "Student's t": (3, lambda rng, size: rng.standard_t(3, size)),
    "Pareto": (3, lambda rng, size: rng.pareto(2.5, size)),
    "mixed noise": (2, lambda rng, size: _mixed(rng, size, 0.03, 4.5)),
    "rising, on a rhythm": (2, lambda rng, size: rng.lognormal(0, 1, size)),
    "falling, on a rhythm": (2, lambda rng, size: -rng.lognormal(0, 1, size)),
    "sparse": (2, _sparse),
    "often zero": (2, lambda rng, size: _sparse(rng, size, 0.28)),
    "random walk": (3, lambda rng, size: rng.standard_t(5, size).cumsum()),
    "lingering shocks": (3, lambda rng, size: correlated(rng.standard_t(4, size), 0.65)),
    "correlated and skewed": (2, lambda rng, size: _skewed(rng, size, 0.47, 0.82)),
    "changing noise": (2, lambda rng, size: _changing(rng, size, 0.45, 0.97)),
    "trending": (2, _trending),
    "heavy tails, on a wave": (3, _waving),
    "clean, on a rhythm": (2, lambda rng, size: rng.normal(size=size)),
    "heavy tails, on a rhythm": (3, lambda rng, size: 2 * rng.standard_t(3.1, size)),
}


def series(values, interval, swing=0.0):
    """With a daily rhythm of this size added."""
    times = START + interval * np.arange(len(values))
    return LabelledSeries(times, values + swing * np.sin(2 * np.pi * times / 86_400), NO_RANGES)


def variety(rng):
    """Many shapes near the hardest kinds, most of them in young series."""
    draws = [
        lambda size: rng.lognormal(0, rng.uniform(0.5, 1.1), size),
        lambda size: rng.standard_t(rng.uniform(2.8, 5), size),
        lambda size: rng.pareto(rng.uniform(2.3, 4), size),
    ] * 2 + [
        lambda size: _sparse(rng, size, 10 ** rng.uniform(-2, -0.3), rng.uniform(0.7, 2)),
        lambda size: rng.negative_binomial(10 ** rng.uniform(-2.3, -0.3), 1 / 3, size),
        lambda size: _mixed(rng, size, rng.uniform(0.015, 0.08), rng.uniform(3, 6)),
        lambda size: rng.standard_t(rng.uniform(4, 9), size).cumsum(),
        lambda size: _skewed(rng, size, rng.uniform(0.3, 0.6), rng.uniform(0.5, 0.9)),
        lambda size: _changing(rng, size, rng.uniform(0.3, 0.6), rng.uniform(0.9, 0.99)),
        lambda size: correlated(rng.standard_t(rng.uniform(3.5, 6), size), rng.uniform(0.3, 0.9)),
    ]
    sizes = [8000] * 65 + [2000] * 195 + [600] * 520 + [150] * 2080
    made = []
    for number, size in enumerate(sizes):
        values = draws[number % len(draws)](size) * rng.choice([1, 1, -1])
        # A rhythm must not pass for a sign of light tails.
        swing = (number % 3 == 0) * rng.uniform(2, 20) * values.std()
        made.append(series(values, rng.choice([60, 300, 3600]), swing))
    return made
