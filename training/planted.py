"""Simulated series with clean noise and plain faults.

The labelled sets have few faults that stay within a series' usual range, such as a weekday with a
weekend's sales. These teach the score that a large error counts there too.
"""

import numpy as np

from training.healthy import correlated, series

DAY = 86_400
SERIES = 720


def draw_many(rng):
    return [_draw(rng, (60, 300, 3600, DAY)[number % 4]) for number in range(SERIES)]


def _draw(rng, interval):
    size = int({60: 4000, 300: 2500, 3600: 900, DAY: 120}[interval] * rng.uniform(0.5, 1.5))
    # A young series cannot tell a moderate fault from a heavy tail, so it gets only gross ones.
    young = rng.random() < 0.25
    size = int(10 ** rng.uniform(1.6, 2.6)) if young else size
    days = np.arange(size) * interval / DAY
    daily, weekly = rng.exponential(15, 2) * (rng.random(2) < 0.7)
    wave = np.sin(2 * np.pi * (days + rng.random()))
    values = daily * np.clip(wave * rng.choice([1, 1, 20]), -1, 1) * (interval < DAY)
    values += weekly * (days % 7 >= 5) * (interval >= 3600)
    values += rng.normal(0, 20) * (rng.random() < 0.3) * np.linspace(0, 1, size)
    memory = rng.choice([0, 0, 0, 0.5, 0.9, 0.999, 0.999])
    values += correlated(rng.normal(size=size), memory) / np.sqrt(1 - memory**2)
    faults = 3 if young or size < 500 else rng.integers(3, 7)
    places = (np.arange(faults) + 0.5 * rng.random(faults)) / faults
    starts = (size * (0.4 + 0.6 * places)).astype(int)
    longest = size // 25 * (not young)
    ends = starts + np.minimum(rng.choice([0, 0, 0, 0, 1, 4, 8, 20], faults), longest)
    for start, end in zip(starts, ends, strict=True):
        height = 10 ** rng.uniform(1.6, 3) if young or rng.random() < 0.1 else rng.uniform(8, 22)
        values[start : end + 1] += rng.choice([-1, 1]) * height
    return series(values, interval)._replace(ranges=np.column_stack([starts, ends]))
