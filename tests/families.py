"""Seeded healthy series: every flag raised on them is a false alarm.

>>> keys, times, values = stream(CONTINUOUS["lognormal"], series=10, length=500)
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

START = 1_704_067_200.0  # a Monday, midnight UTC
MINUTE, HOUR, DAY, WEEK = 60.0, 3600.0, 86_400.0, 604_800.0


class Family(NamedTuple):
    draw: Callable  # (generator, (series, length)) -> values
    step: float = MINUTE  # seconds between two points
    allowed: float = 2.0  # false alarms that `kde` and `auto` may raise, over those stated


class Stream(NamedTuple):
    """The arguments of `Detector.process`, one series after another."""

    keys: list[str]
    times: np.ndarray
    values: np.ndarray


def sample(family, series, length, seed=0):
    """An array with a row per series."""
    return family.draw(np.random.default_rng(seed), (series, length)).astype(float)


def as_stream(values, step=MINUTE):
    """Events from one series, or from an array with a row per series."""
    values = np.atleast_2d(np.asarray(values, float))
    series, length = values.shape
    keys = [key for key in map(str, range(series)) for _ in range(length)]
    return Stream(keys, np.tile(START + step * np.arange(length), series), values.ravel())


def stream(family, series, length, seed=0):
    return as_stream(sample(family, series, length, seed), family.step)


def poisson(mean):
    return Family(lambda rng, size: rng.poisson(mean, size))


def negative_binomial(mean, variance):
    successes = mean**2 / (variance - mean)
    return Family(lambda rng, size: rng.negative_binomial(successes, mean / variance, size))


def gamma(shape):
    return Family(lambda rng, size: rng.gamma(shape, 3.0, size))


def zero_inflated(share):
    """Exponential in this share of events, and otherwise zero."""
    return Family(lambda rng, size: rng.exponential(10, size) * (rng.random(size) < share))


def two_modes(gap):
    """Equally likely modes at 0 and `gap`, each of unit deviation."""
    return Family(lambda rng, size: rng.normal(size=size) + gap * rng.integers(2, size=size))


def autoregressive(memory):
    def draw(rng, size):
        shocks = rng.normal(size=size)
        shocks[:, 0] /= np.sqrt(1 - memory**2)  # stationary from the first point
        return lfilter([1], [1, -memory], shocks)

    return Family(draw)


def rhythm(period, step):
    """A sine of amplitude 10 on unit noise, lowest at the start of each period."""

    def draw(rng, size):
        return rng.normal(100, 1, size) - 10 * np.cos(
            2 * np.pi * step * np.arange(size[1]) / period
        )

    return Family(draw, step)


def weekends(step):
    """The daily rhythm, and 10 lower on Saturdays and Sundays."""

    def draw(rng, size):
        return rhythm(DAY, step).draw(rng, size) - 10 * (
            step * np.arange(size[1]) % WEEK >= 5 * DAY
        )

    return Family(draw, step)


def sleep(people, nights, seed=0):
    """Hours slept, a row per person, from a Monday on: 7 on weekdays and 9 at weekends."""
    usual = np.where(np.arange(nights) % 7 < 5, 7.0, 9.0)
    return np.random.default_rng(seed).normal(usual, 0.4, (people, nights))


CONTINUOUS = {
    "normal": Family(lambda rng, size: rng.normal(100, 1, size)),
    "uniform": Family(lambda rng, size: rng.random(size)),
    "exponential": Family(lambda rng, size: rng.exponential(1, size)),
    "lognormal": Family(lambda rng, size: rng.lognormal(0, 1, size)),
    "two modes": two_modes(20),
    "rounded": Family(lambda rng, size: rng.normal(20, 1, size).round()),
    "5% non-zero": zero_inflated(0.05),
    "30% non-zero": zero_inflated(0.3),
    "AR(1) 0.9": autoregressive(0.9),
    "Student's t 3": Family(lambda rng, size: rng.standard_t(3, size), allowed=3.0),
    "Pareto 2.5": Family(lambda rng, size: 1 + rng.pareto(2.5, size), allowed=3.0),
}
POISSON = {f"Poisson {mean:g}": poisson(mean) for mean in (0.01, 0.1, 1, 15, 1e3, 1e6)}
OVERDISPERSED = {
    f"counts {mean:g}, variance {variance:g}": negative_binomial(mean, variance)
    for mean, variance in [(0.01, 0.02), (0.1, 0.3), (1, 3), (15, 240), (100, 1e3), (1e6, 1e10)]
}
GAMMA = {f"gamma {shape:g}": gamma(shape) for shape in (0.1, 0.5, 1, 5, 1e3)}
MOVING = {
    "daily rhythm": rhythm(DAY, 5 * MINUTE),
    "daily rhythm, every 15 minutes": rhythm(DAY, 15 * MINUTE),
    "weekly rhythm": rhythm(WEEK, 60 * MINUTE),
    "daily with weekends": weekends(30 * MINUTE),
    "slow trend": Family(lambda rng, size: rng.normal(100, 1, size) + np.arange(size[1]) / 200),
    "random walk": Family(lambda rng, size: rng.normal(size=size).cumsum(axis=1)),
}
FAMILIES = CONTINUOUS | POISSON | OVERDISPERSED | GAMMA | MOVING


def on_rhythm(family, step):
    """The family's noise, added to a daily rhythm that is many times as large."""

    def draw(rng, size):
        return family.draw(rng, size) + 20 * np.sin(2 * np.pi * step * np.arange(size[1]) / DAY)

    return Family(draw, step, family.allowed)


def _lingering(rng, size):
    return lfilter([1], [1, -0.7], rng.standard_t(4, size))


def _moody(rng, size):
    return rng.normal(size=size) * np.exp(0.1 * autoregressive(0.98).draw(rng, size))


# None of these is among the series that the default model was calibrated on.
UNSEEN = {
    "Laplace": Family(lambda rng, size: rng.laplace(size=size), 10.0),
    "Weibull 0.6": Family(lambda rng, size: rng.weibull(0.6, size), 5 * MINUTE),
    "Gumbel": Family(lambda rng, size: rng.gumbel(size=size), 1.0),
    "falling lognormal": Family(lambda rng, size: 100 - rng.lognormal(0, 1, size), 15 * MINUTE),
    "daily lognormal": Family(CONTINUOUS["lognormal"].draw, DAY),
    "log-logistic 3": Family(lambda rng, size: np.exp(rng.logistic(0, 1 / 3, size)), 15.0, 3.0),
    "two noises": Family(
        lambda rng, size: rng.normal(size=size) * np.where(rng.random(size) < 0.02, 5, 1)
    ),
    "noise that comes and goes": Family(_moody),
    "lognormal on a rhythm": on_rhythm(CONTINUOUS["lognormal"], 5 * MINUTE),
    "Student's t 3 on a rhythm": on_rhythm(CONTINUOUS["Student's t 3"], HOUR),
    "shocks that linger": Family(_lingering, allowed=3.0),
    "lognormal AR(1)": Family(lambda rng, size: np.exp(0.3 * autoregressive(0.8).draw(rng, size))),
    "a walk with Laplace steps": Family(lambda rng, size: rng.laplace(size=size).cumsum(axis=1)),
}
