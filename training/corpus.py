"""The labelled public series, and shorter copies of them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamer.config.settings import Settings
from streamer.evaluation.backtest import backtest
from streamer.evaluation.scores import runs
from streamer.evaluation.truth import find_files, read_labelled, read_windows
from streamer.events import Floats, Indices

CREDITS = {
    "nab": "The Numenta Anomaly Benchmark v1.1, labelled by Numenta (MIT licence).",
    "ms-cloud": "Microsoft's cloud monitoring data set, labelled by its domain experts or with "
    "their help (MIT licence).",
    "aiops-kpi": "The KPI set of the 2018 AIOps Challenge, labelled for it (MIT licence).",
}
COPIES = 6


class LabelledSeries(NamedTuple):
    times: Floats
    values: Floats
    ranges: Indices  # The first and the last row of each incident.


def load(folder: Path) -> dict[str, list[LabelledSeries]]:
    settings = Settings(model="normal", counter=False)
    windows = read_windows(folder / "nab/combined_windows.json", settings)
    return {
        "nab": _read(folder / "nab/data", settings, windows),
        "ms-cloud": _read(folder / "ms-cloud", settings, None),
        "aiops-kpi": _read(folder / "aiops-kpi", settings, None),
    }


def _read(folder, settings, windows):
    found = []
    for path in find_files([folder]):
        file = read_labelled(path, path.relative_to(folder).as_posix(), settings, None, windows)
        [scored], _ = backtest(file, settings)  # It places the labels as `streamer evaluate` does.
        values = np.concatenate([batch.values for batch in file.batches])
        found.append(LabelledSeries(scored.times, values[np.isfinite(values)], scored.ranges))
    return found


def copies(series: LabelledSeries, rng: np.random.Generator) -> list[LabelledSeries]:
    """Short stretches around incidents, some of them thinned out and some tilted.

    Most labelled incidents come after weeks of history. Without these copies the score would learn
    that nothing ever happens to a young, coarse or trending series.
    """
    labels = np.zeros(len(series.values), bool)
    for first, last in series.ranges:
        labels[first : last + 1] = True
    made = []
    for number in range(COPIES):
        stride = rng.choice([1, 1, 3, 12])
        stride = stride if len(labels) >= 1000 * stride else 1
        rows = np.arange(rng.integers(stride), len(labels), stride)
        size = min(len(rows), int(10 ** rng.uniform(2.3, 3.2)))
        onsets = np.flatnonzero(np.diff(labels[rows].astype(int), prepend=0) > 0)
        middle = rng.choice(onsets) if len(onsets) else rng.integers(len(rows))
        start = int(np.clip(middle - rng.uniform(0.3, 0.95) * size, 0, len(rows) - size))
        rows = rows[start : start + size]
        values = series.values[rows]
        tilt = number % 2 * rng.normal() * np.ptp(np.quantile(values, [0.1, 0.9]))
        values = values + np.linspace(0, tilt, size)
        made.append(LabelledSeries(series.times[rows], values, runs(labels[rows])))
    return made
