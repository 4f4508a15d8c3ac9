"""Reports of made-up series."""

import numpy as np

from streamer import Detector
from streamer.events import Batch, Features
from streamer.report.page import Report

START = 1_700_000_040  # 2023-11-14 22:14 UTC


def noise(length, spikes=None, seed=0):
    values = np.random.default_rng(seed).uniform(9, 11, length).round(3)
    for index, value in (spikes or {}).items():
        values[index] = value
    return values


def batch_of(key, values, first=0, features=None, step=60.0):
    if features:
        names = tuple(sorted(features))
        columns = np.column_stack([features[name] for name in names]).astype(float)
        features = Features([names] * len(values), columns)
    times = START + step * (first + np.arange(len(values)))
    return Batch([key] * len(values), times, np.asarray(values, float), features)


def report_of(series, *, title="test", compare=(), features=None, step=60.0, **settings):
    report = Report(Detector(**{"model": "normal"} | settings), title, compare)
    for key, values in series.items():
        report.feed(batch_of(key, values, features=features, step=step))
    report.finish()
    return report


def panel_of(report, key, run=0):
    (series,) = (series for series in report.data({})["series"] if series["key"] == key)
    return series["panels"][run]


def minutes(columns):
    """Since the start, of each point."""
    return (np.cumsum(columns["steps"]) / 1000 - START) / 60
