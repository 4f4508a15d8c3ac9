"""How many labelled incidents the detector finds, on NAB and on Microsoft's cloud data set.

DATA holds `nab/` (data/, combined_windows.json, published-detections.json) and `ms-cloud/`.
"""

import argparse
import json
import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.support.measure import Table
from streamer.config.settings import Settings
from streamer.evaluation.backtest import backtest, measure
from streamer.evaluation.scores import best_tally, nab_score, runs
from streamer.evaluation.truth import find_files, read_labelled, read_windows

PUBLISHED = {"ARTime": 74.85, "numenta": 70.10}
RANDOM_CUT_FOREST = 51.7  # on NAB's board, tuned
TESTS = [scale * 10**power for power in range(8) for scale in (1, 2, 5)]


def load(folder, settings, windows=None):
    return [
        read_labelled(path, path.relative_to(folder).as_posix(), settings, None, windows)
        for path in find_files([folder])
    ]


def run(files, settings):
    return [series for file in files for series in backtest(file, settings)[0]]


def rolling_z(values, window=1000, warmup=30):
    """Each value's distance from the mean of those before it, in their standard deviations."""
    before = sliding_window_view(np.append(np.full(window, np.nan), values[:-1]), window)[warmup:]
    spread = np.maximum(np.nanstd(before, axis=1), 1e-12)
    scores = abs(values[warmup:] - np.nanmean(before, axis=1)) / spread
    return np.append(np.full(warmup, np.nan), scores)


def nab(folder, settings, grid):
    files = load(
        folder / "data", settings, read_windows(folder / "combined_windows.json", settings)
    )
    series = run(files, settings)
    table = Table("The scorer, against the published NAB scores")
    for name, rows in json.loads((folder / "published-detections.json").read_text()).items():
        detected = (np.isin(np.arange(len(each.times)), rows[each.file]) for each in series)
        score = nab_score(zip(detected, (each.ranges for each in series), strict=True))
        table.add(f"{name}: {score:.2f}", round(score, 2), PUBLISHED[name], "")
        if round(score, 2) != PUBLISHED[name]:
            raise SystemExit("The scorer does not give the published score.")

    scores = {tests: measure(run(files, replace(settings, tests=tests))).nab for tests in grid}
    best = max(scores, key=scores.get)
    table = Table(f"NAB's standard profile, {settings.model}, detections = opens")
    default = measure(series).nab
    table.add("Defaults, against Random Cut Forest (published)", default, RANDOM_CUT_FOREST, "")
    table.add("Defaults, against the target", default, 55, "", ">= 1")
    table.add(
        f"tests = {best:,}, against ARTime (published)", scores[best], PUBLISHED["ARTime"], ""
    )
    table.add(f"tests = {best:,}, against the target", scores[best], 76, "", ">= 1")
    print("\nBy tests:", ", ".join(f"{tests:,}: {score:.1f}" for tests, score in scores.items()))


def cloud(folder, settings):
    files = load(folder, settings)
    ours = measure(run(files, settings))
    values = (np.concatenate([batch.values for batch in file.batches]) for file in files)
    ranges = (runs(file.labels) for file in files)
    peer, _ = best_tally(zip(map(rolling_z, values), ranges, strict=True))
    table = Table(f"ms-cloud incident F1, {settings.model}, ranked by p_value")
    table.add("Best threshold, against a rolling z-score's", ours.best_f1, peer.f1, "")
    table.add("Best threshold, against the target", ours.best_f1, 0.6, "", ">= 1")
    table.add("Defaults, against a rolling z-score's best", ours.f1, peer.f1, "")
    print(
        f"\nAt the defaults: {ours.found} of {ours.incidents} incidents, {ours.false_alarms} false "
        f"alarms. The best threshold is {ours.best_threshold:.2g}."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--model", default="auto")
    parser.add_argument("--quick", action="store_true", help="Try fewer thresholds.")
    arguments = parser.parse_args()
    logging.getLogger("streamer").setLevel(logging.ERROR)  # ms-cloud has empty values
    settings = Settings(model=arguments.model)
    nab(arguments.data / "nab", settings, TESTS[6:16:3] if arguments.quick else TESTS)
    cloud(arguments.data / "ms-cloud", settings)


if __name__ == "__main__":
    main()
