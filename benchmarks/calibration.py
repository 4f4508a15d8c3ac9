"""False alarms on healthy series, and the share of planted anomalies that are found.

uv run --group peers python -m benchmarks.calibration [--quick] [MODEL...]
"""

import argparse
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from benchmarks.support.baselines import BASELINES, WARMUP
from benchmarks.support.measure import COMPARISONS
from streamer import Detector
from tests import families
from tests.families import CONTINUOUS, DAY, FAMILIES, GAMMA, MOVING, OVERDISPERSED, POISSON

THRESHOLDS = (1e-3, 5e-5)
LONG, SHORT = 20_000, 100  # points in a series
NORMAL = {"normal": CONTINUOUS["normal"]}
PROMISED = {  # the families on which each model is to hold its rate
    "auto": CONTINUOUS | POISSON | OVERDISPERSED | MOVING,
    "kde": CONTINUOUS,
    "poisson": POISSON,
    "negative-binomial": OVERDISPERSED,
    "gamma": GAMMA,
} | dict.fromkeys(["normal", "z", "t", "chisq", "iqr", "mad"], NORMAL)


def flags(detector, values, step, threshold, **settings):
    """For a model's or a baseline's name and a row per series: 1, 0, or NaN where not scored."""
    if detector in BASELINES:
        return np.array([BASELINES[detector](row, threshold) for row in values])
    parts = []
    for start in range(0, len(values), 2000):  # bounds the memory
        part = values[start : start + 2000]
        scores = Detector(model=detector, alpha=threshold, tests=1, **settings).process(
            *families.as_stream(part, step)
        )
        parts.append(np.where(np.isnan(scores.p_value), np.nan, scores.flagged).reshape(part.shape))
    return np.concatenate(parts)


@cache
def false_alarms(detector, name, threshold, events, length):
    """Flags over those stated, on about this many scored events of the named family."""
    family = FAMILIES[name]
    values = families.sample(family, max(1, round(events / (length - WARMUP))), length)
    return np.nanmean(flags(detector, values, family.step, threshold)) / threshold


def allowed(model, name):
    return FAMILIES[name].allowed if model in ("auto", "kde") else 1.5


class Trial(NamedTuple):
    """Healthy series whose last `span` points are to be flagged, or left alone."""

    targets: dict[str, str]  # by model
    draw: Callable  # number of series -> values
    step: float = families.MINUTE
    span: int = 1
    threshold: float = 5e-5
    features: tuple[str, ...] = ()


def ending(family, last, history=2000):
    return lambda count: np.column_stack(
        [families.sample(family, count, history, seed=1), np.full(count, last)]
    )


def shifted(count):
    return families.sample(CONTINUOUS["normal"], count, 2030, 1) + 3 * (np.arange(2030) >= 2000)


def wednesday(hours):
    """After eight weeks and two nights."""
    return lambda count: np.column_stack([families.sleep(count, 58), np.full(count, hours)])


def ordinary_night(count):
    return families.sleep(count, 59)


def ordinary_saturday(count):
    return families.sleep(count, 62)


def nightly(target, draw):
    targets = {"kde": target, "auto": target}
    return Trial(targets, draw, DAY, threshold=0.01, features=("weekday",))


TRIALS = {
    "7σ spike": Trial(
        dict.fromkeys(["kde", "normal", "iqr", "mad"], ">= 0.9"), ending(CONTINUOUS["normal"], 107)
    ),
    "8σ spike": Trial({"auto": ">= 0.9"}, ending(CONTINUOUS["normal"], 108)),
    "midpoint of modes 20σ apart": Trial(
        {"kde": ">= 0.9", "auto": ">= 0.9"}, ending(CONTINUOUS["two modes"], 10)
    ),
    "noon's value at midnight, after 14 days": Trial(
        {"auto": ">= 0.9"}, ending(MOVING["daily rhythm"], 110, 14 * 288), 300.0
    ),
    "3σ shift, within 30 events": Trial({"auto": ">= 0.9"}, shifted, span=30),
    "37 at a Poisson mean of 15": Trial(
        {"poisson": ">= 1", "negative-binomial": ">= 0.9"}, ending(POISSON["Poisson 15"], 37)
    ),
    "30 at a Poisson mean of 15": Trial({"poisson": "<= 0"}, ending(POISSON["Poisson 15"], 30)),
    "15 times an exponential's mean": Trial(
        {"gamma": ">= 0.9"}, ending(CONTINUOUS["exponential"], 15)
    ),
    "2 hours of sleep, at 0.01": nightly(">= 0.95", wednesday(2)),
    "9 hours on a Wednesday, at 0.01": nightly(">= 0.8", wednesday(9)),
    "an ordinary Wednesday, at 0.01": nightly("<= 0.02", ordinary_night),
    "an ordinary Saturday, at 0.01": nightly("<= 0.02", ordinary_saturday),
}


@cache
def found(detector, name, count):
    """The share of series with a flag in the trial's span. NaN if none was scored."""
    trial = TRIALS[name]
    flagged = flags(
        detector, trial.draw(count), trial.step, trial.threshold, features=trial.features
    )
    return flagged[:, -trial.span :].max(axis=1).mean()


def meets(figure, target):
    comparison, bound = target.split()
    return COMPARISONS[comparison](figure, float(bound))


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
    parser.add_argument("--quick", action="store_true", help="fewer events, and only at 1e-3")
    parser.add_argument("--no-peers", action="store_true", help="they take most of the time")
    arguments = parser.parse_args()
    peers = [] if arguments.no_peers else list(BASELINES)
    if unknown := set(arguments.models) - set(PROMISED):
        parser.error(f"unknown model {unknown.pop()}. Choose from {', '.join(PROMISED)}.")
    events, count = (100_000, 100) if arguments.quick else (2_000_000, 500)
    for threshold in THRESHOLDS[: 1 if arguments.quick else None]:
        title = f"False alarms over those stated, at {threshold:g}, in {events:,} events"
        _heading(title, peers, "family", f"series of {LONG:,}", f"series of {SHORT}")
        for model in arguments.models:
            for name in PROMISED[model]:
                ours = [false_alarms(model, name, threshold, events, n) for n in (LONG, SHORT)]
                theirs = [false_alarms(peer, name, threshold, events, LONG) for peer in peers]
                _row(model, name, *ours, _verdict(max(ours), f"<= {allowed(model, name)}"), *theirs)
    _heading(
        f"Share flagged of {count} series, at 5e-05 unless stated", peers, "last value", "ours"
    )
    for name, trial in TRIALS.items():
        for model in filter(trial.targets.__contains__, arguments.models):
            ours, theirs = found(model, name, count), [found(p, name, count) for p in peers]
            _row(model, name, ours, _verdict(ours, trial.targets[model]), *theirs)


if __name__ == "__main__":
    main()
