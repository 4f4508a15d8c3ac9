"""False alarms on healthy series, and the share of planted anomalies that are found.

uv run --group peers python -m benchmarks.calibration [--quick] [MODEL...]
"""

import argparse

import numpy as np

from benchmarks.support.baselines import BASELINES
from tests.models.trials import LONG, PROMISED, SHORT, TRIALS, allowed, false_alarms, found, meets

THRESHOLDS = (2.5e-3, 5e-5)


def _heading(title, peers, *columns):
    print(f"\n### {title}\n")
    _row("model", *columns, "target", *peers)
    print("|---|---|" + "--:|" * (len(columns) + len(peers)))


def _row(*cells):
    print("|", " | ".join(cell if isinstance(cell, str) else _figure(cell) for cell in cells), "|")


def _figure(number):
    return "–" if np.isnan(number) else f"{number:.2f}"


def _verdict(figure, target):
    return f"{target}, {'met' if meets(figure, target) else 'MISSED'}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", default=list(PROMISED), metavar="MODEL")
    parser.add_argument("--quick", action="store_true", help="fewer events, and only at 2.5e-3")
    parser.add_argument("--no-peers", action="store_true", help="they take most of the time")
    parser.add_argument(
        "--threshold", type=float, help="only this one, in enough events for 20 flags"
    )
    parser.add_argument("--family", action="append", help="only this one; may be repeated")
    arguments = parser.parse_args()
    peers = [] if arguments.no_peers else list(BASELINES)
    if unknown := set(arguments.models) - set(PROMISED):
        parser.error(f"unknown model {unknown.pop()}. Choose from {', '.join(PROMISED)}.")
    events, count = (100_000, 100) if arguments.quick else (2_000_000, 500)
    thresholds = THRESHOLDS[: 1 if arguments.quick else None]
    if arguments.threshold:
        thresholds, events = [arguments.threshold], max(events, round(20 / arguments.threshold))
    for threshold in thresholds:
        title = f"False alarms over those stated, at {threshold:g}, in {events:,} events"
        _heading(title, peers, "family", f"series of {LONG:,}", f"series of {SHORT}")
        for model in arguments.models:
            for name in arguments.family or PROMISED[model]:
                ours = [false_alarms(model, name, threshold, events, n) for n in (LONG, SHORT)]
                theirs = [
                    false_alarms(BASELINES[peer], name, threshold, events, LONG) for peer in peers
                ]
                _row(model, name, *ours, _verdict(max(ours), f"<= {allowed(model, name)}"), *theirs)
    _heading(
        f"Share flagged of {count} series, at 5e-05 unless stated", peers, "last value", "ours"
    )
    for name, trial in TRIALS.items():
        for model in filter(trial.targets.__contains__, arguments.models):
            ours, theirs = (
                found(model, name, count),
                [found(BASELINES[p], name, count) for p in peers],
            )
            _row(model, name, ours, _verdict(ours, trial.targets[model]), *theirs)


if __name__ == "__main__":
    main()
