"""Seeded events for the cases."""

import numpy as np

from streamer import Detector
from streamer.events import Batch

START, STEP = 1_767_225_600.0, 60.0
POLL = 16_000  # events that a worker scores at a time


def keys_of(series):
    """Ten metrics for each host."""
    return [f'metric{n % 10}{{host="h{n // 10}",service="s{n // 10 % 7}"}}' for n in range(series)]


def events(series, points, start=0, shift=0.0):
    """A point a minute for each series. `shift` is added to each, or to those of each minute."""
    values = np.random.default_rng(start).normal(50, 1, (points, series))
    values += np.reshape(shift, (-1, 1))
    times = np.repeat(START + STEP * np.arange(start, start + points), series)
    return Batch(keys_of(series) * points, times, values.ravel())


def polls(batch):
    return [batch.select(slice(start, start + POLL)) for start in range(0, len(batch), POLL)]


def feed(detector, batches):
    """Returns the number of alerts."""
    return sum(len(detector.feed(batch).alerts) for batch in batches)


def warmed(series, points, **settings):
    detector = Detector(**settings)
    detector.feed(events(series, points), quiet=True)
    return detector
