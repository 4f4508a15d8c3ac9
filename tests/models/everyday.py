"""Healthy series of the kinds that teams really watch. Each seed gives other figures."""

from typing import NamedTuple

import numpy as np

from tests.families import DAY, HOUR, MINUTE, START, WEEK, autoregressive


class Shape(NamedTuple):
    times: np.ndarray
    values: np.ndarray
    learned: float = START  # The time from which it is to be quiet.

    def at(self, time):
        """The row of the first event at or after this time."""
        return int(np.searchsorted(self.times, time))

    def until(self, row):
        return Shape(self.times[: row + 1], self.values[: row + 1].copy(), self.learned)


def clock(span, step, start=START):
    return start + np.arange(0, span, step)


def is_weekend(times):
    return (times - START) % WEEK >= 5 * DAY


def daylight(times, peak_hour=14):
    """From 0 at night to 1 at the peak."""
    return (1 + np.cos(2 * np.pi * (times / DAY - peak_hour / 24))) / 2


def hourly_orders(rng, weeks=9):
    times, night, peak = clock(weeks * WEEK, HOUR), rng.uniform(15, 40), rng.uniform(350, 800)
    mean = night + (peak - night) * daylight(times) ** rng.uniform(1, 2)
    mean *= np.where(is_weekend(times), rng.uniform(0.5, 0.8), 1)
    return Shape(times, 1.0 * rng.poisson(mean * rng.normal(1, 0.05, len(times))))


def quiet_weekends(rng, weeks=6):
    times = clock(weeks * WEEK, 5 * MINUTE)
    mean = rng.uniform(200, 450) * (0.05 + 0.95 * daylight(times, 13))
    return Shape(times, 1.0 * rng.poisson(mean * np.where(is_weekend(times), 0.2, 1)))


def daily_totals(rng, weeks=13):
    times = clock(weeks * WEEK, DAY)
    mean = rng.uniform(500, 5000) * np.where(is_weekend(times), rng.uniform(2.2, 3), 1)
    return Shape(times, mean * rng.normal(1, 0.04, len(times)), START + 6 * WEEK)


def month_ends(rng, days=760):
    times = clock(days * DAY, DAY, START + DAY * rng.integers(365))
    tomorrow = (times + DAY).astype("datetime64[s]")
    last = tomorrow.astype("datetime64[M]") == tomorrow
    values = rng.normal(1000, 50, len(times)) * np.where(last, rng.uniform(2.5, 4), 1)
    return Shape(times, values, times[365])


def nightly_job(rng, days=14, varying=False):
    """It starts at 02:00. With `varying`, it runs for another time each night."""
    times = clock(days * DAY, rng.choice([30, MINUTE, MINUTE, 5 * MINUTE]))
    minutes = rng.integers(10, 61, days if varying else 1)[
        ((times - START) // DAY).astype(int) * varying
    ]
    running = (times - 2 * HOUR) % DAY < minutes * MINUTE
    return Shape(times, rng.normal(20, 1, len(times)) + 60 * running, START + 4 * DAY)


def varying_job(rng, days=14):
    return nightly_job(rng, days, varying=True)


def delayed_job(rng, days=14):
    """It runs for a few minutes, and its scheduler delays it by up to 45."""
    times = clock(days * DAY, rng.choice([MINUTE, 5 * MINUTE]))
    delays = rng.uniform(0, 45 * MINUTE, days)[((times - START) // DAY).astype(int)]
    running = (times - 3 * HOUR - delays) % DAY < 5 * MINUTE
    return Shape(times, rng.normal(20, 1, len(times)) + 60 * running, START + 4 * DAY)


def sawtooth(rng, days=14):
    times = clock(days * DAY, rng.choice([MINUTE, 5 * MINUTE]), START + HOUR * rng.integers(24))
    values = rng.uniform(30, 70) + rng.uniform(1, 4) * (times % DAY) / DAY
    return Shape(times, values + rng.normal(0, 0.02, len(times)), times[0] + 4 * DAY)


def memory(rng, days=14):
    times = clock(days * DAY, MINUTE)
    wander = autoregressive(0.995).draw(rng, (1, len(times)))[0] * np.sqrt(1 - 0.995**2)
    return Shape(times, 50 + rng.uniform(0.6, 1) * wander)


def latency(rng, days=14):
    times = clock(days * DAY, MINUTE)
    return Shape(times, rng.uniform(20, 400) * rng.normal(1, 0.1, len(times)))


def growing_traffic(rng, weeks=12):
    """It doubles or trebles in that time, and its rhythm and noise grow with it."""
    times = clock(weeks * WEEK, rng.choice([15 * MINUTE, HOUR]))
    growth = np.linspace(1, rng.uniform(2, 3), len(times))
    return Shape(times, 1000 * growth * (1 + daylight(times)) * rng.normal(1, 0.03, len(times)))


def filling_disk(rng, days=10):
    """The trend is far steeper than the noise."""
    times = clock(days * DAY, MINUTE)
    return Shape(times, np.arange(len(times)) * rng.uniform(1, 20) + rng.normal(size=len(times)))


HEALTHY = (
    hourly_orders,
    quiet_weekends,
    daily_totals,
    month_ends,
    nightly_job,
    varying_job,
    delayed_job,
    sawtooth,
    memory,
    latency,
    growing_traffic,
    filling_disk,
)
