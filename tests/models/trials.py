"""False alarms on healthy series, and the share of planted anomalies that are found."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from streamer import Detector
from tests import families
from tests.families import CONTINUOUS, DAY, FAMILIES, GAMMA, MOVING, OVERDISPERSED, POISSON, UNSEEN

WARMUP = 30
LONG, SHORT = 20_000, 100  # points in a series
NORMAL = {"normal": CONTINUOUS["normal"]}
PROMISED = {  # the families on which each model is to hold its rate
    "auto": CONTINUOUS | POISSON | OVERDISPERSED | MOVING | UNSEEN,
    "kde": CONTINUOUS,
    "poisson": POISSON,
    "negative-binomial": OVERDISPERSED,
    "gamma": GAMMA,
} | dict.fromkeys(["normal", "z", "t", "chisq", "iqr", "mad"], NORMAL)


def flags(detector, values, step, threshold, **settings):
    """For a model's name or a peer's function, and a row per series: 1, 0, or NaN if unscored."""
    if callable(detector):
        return np.array([detector(row, threshold) for row in values])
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
    family = (FAMILIES | UNSEEN)[name]
    series, per_part = max(1, round(events / (length - WARMUP))), 4_000_000 // length
    flagged = scored = 0
    for seed, start in enumerate(range(0, series, per_part)):  # This bounds the memory.
        values = families.sample(family, min(per_part, series - start), length, seed)
        found = flags(detector, values, family.step, threshold)
        flagged, scored = flagged + np.nansum(found), scored + np.isfinite(found).sum()
    return flagged / scored / threshold


def allowed(model, name):
    return (FAMILIES | UNSEEN)[name].allowed if model in ("auto", "kde") else 1.5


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


def stepping(family, step, history):
    """The last value is moved by this step from wherever the series has gone."""
    return lambda count: (
        families.sample(family, count, history + 1, 1) + step * (np.arange(history + 1) == history)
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
    "8σ drop on a strong rhythm, after 14 days": Trial(
        {"auto": ">= 0.9"}, stepping(MOVING["daily rhythm"], -8, 14 * 288 + 100), 300.0
    ),
    "10σ jump in a random walk": Trial(
        {"auto": ">= 0.9"}, stepping(MOVING["random walk"], 10, 2000)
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
    return figure >= float(bound) if comparison == ">=" else figure <= float(bound)
