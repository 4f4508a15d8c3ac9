"""Building batches, and following the records that they give."""

import numpy as np

from streamer.detector import snapshots
from streamer.events import Batch, Features

START = 1_767_225_600.0  # 2026-01-01T00:00:00Z


def minutes(count, start=START):
    return start + 60.0 * np.arange(count)


def noise(count, seed=0, mean=10.0):
    return np.random.default_rng(seed).normal(mean, 1, count)


def batch(keys, times, values=None, features=None, labels=None, kinds=None):
    """`keys` may be one key, and `features` is a dict per event."""
    times = np.array(times, float)
    values = np.full(len(times), np.nan) if values is None else np.array(values, float)
    keys = [keys] * len(times) if isinstance(keys, str) else list(keys)
    if features is not None and any(features):
        table = np.zeros((len(times), max(map(len, features))))
        for row, given in zip(table, features, strict=True):
            row[: len(given)] = [given[name] for name in sorted(given)]
        features = Features([tuple(sorted(given)) for given in features], table)
    else:
        features = None
    labels = labels if labels and any(labels) else None
    kinds = np.array(kinds, np.int8) if kinds and any(kinds) else None
    return Batch(keys, times, values, features, labels, kinds)


def series(key, values, start=START):
    return batch(key, minutes(len(values), start), values)


def fleet(keys, count, start=START, seed=0):
    """Healthy noise from each key, once a minute."""
    times = np.repeat(minutes(count, start), len(keys))
    return batch(list(keys) * count, times, noise(len(times), seed))


def ticks(detector, start, stop, step=10):
    times = np.arange(start, stop, step)
    return [alert for time in times for alert in detector.tick(time).alerts]


def kinds(alerts):
    return [(alert.kind, alert.reason) if alert.reason else alert.kind for alert in alerts]


class Store:
    """Keeps snapshots as a compacted topic would."""

    def __init__(self):
        self.head, self.chunks = None, {}

    def save(self, detector):
        return self.keep(snapshots.dump(detector))

    def keep(self, snapshot):
        self.head = snapshot.head
        self.chunks |= snapshot.chunks
        for name in snapshot.gone:
            del self.chunks[name]
        return snapshot

    def load(self):
        return snapshots.load(self.head, self.chunks)
