"""Each model's speed in `Detector.process`, beside a kernel density by one NumPy call per event."""

import argparse

import numpy as np

from benchmarks.support.measure import ResultTable, rate
from streamer import Detector
from tests import families

WINDOW = 1000
ROUNDS = 16  # events per series in a timed call: some models do part of their work only so often
NORMAL, COUNTS = families.CONTINUOUS["normal"], families.negative_binomial(100, 1000)
CASES = [  # model, data, features, target
    ("kde", NORMAL, 0, ">= 12"),
    ("kde", NORMAL, 2, ">= 6"),
    ("auto", NORMAL, 0, ">= 6"),
    ("poisson", families.poisson(100), 0, ">= 6"),
    ("negative-binomial", COUNTS, 0, ">= 6"),
    ("gamma", families.gamma(2), 0, ">= 6"),
    *[(model, NORMAL, 0, ">= 6") for model in ("normal", "z", "t", "chisq", "iqr", "mad")],
]


def numpy_rate(series):
    windows = dict(enumerate(families.sample(NORMAL, series, WINDOW)))
    values = families.sample(NORMAL, 1, series, seed=1)[0].tolist()

    def score():
        for key, value in enumerate(values):
            np.exp(-0.5 * ((value - windows[key]) / 0.3) ** 2).mean()
            windows[key][0] = value

    return rate(score, series)


def model_rate(model, family, features, series):
    """With full windows and the series taking turns: in long calls, and in one call a turn."""
    rng, detector = np.random.default_rng(0), Detector(model=model, window=WINDOW)
    keys = [f"series-{index}" for index in rng.permutation(series)] * ROUNDS

    def batch(number):
        times = families.START + 60.0 * np.repeat(np.arange(ROUNDS) + number * ROUNDS, series)
        columns = {f"feature{index}": rng.normal(size=len(keys)) for index in range(features)}
        return keys, times, family.draw(rng, (1, len(keys)))[0].astype(float), columns or None

    warm = WINDOW // ROUNDS + 1
    for number in range(warm):
        detector.process(*batch(number))
    timed = iter([batch(warm + number) for number in range(3)])
    together = rate(lambda: detector.process(*next(timed)), len(keys))
    *columns, given = batch(warm + 3)

    def in_turns():
        for start in range(0, len(keys), series):
            turn = slice(start, start + series)
            its_features = given and {name: column[turn] for name, column in given.items()}
            detector.process(*(column[turn] for column in columns), its_features)

    return together, rate(in_turns, len(keys), repeats=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help="default: all")
    parser.add_argument("--quick", action="store_true", help="with 100 series")
    arguments = parser.parse_args()
    series = 100 if arguments.quick else 10_000
    table = ResultTable(f"Models against NumPy per event: {series:,} series, windows of {WINDOW:,}")
    for model, family, features, target in CASES:
        if model in arguments.models or not arguments.models:
            name = f"{model} with {features} features" if features else model
            ours, in_turns = model_rate(model, family, features, series)
            theirs = numpy_rate(series)
            table.add(name, ours, theirs, "events/s", target)
            if features:
                table.add("The same, one event of each series a call", in_turns, theirs, "events/s")


if __name__ == "__main__":
    main()
