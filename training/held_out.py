"""What the whole detector finds on labelled series, with and without them in the fit."""

from typing import NamedTuple
from unittest.mock import patch

from streamer import Detector
from streamer.evaluation.scores import best_tally, nab_score, tally
from streamer.models.auto import score

FOLDS = 4
TESTS = (20, 50, 100, 200, 500, 1000, 2000)  # Tried for NAB's best threshold.


class Result(NamedTuple):
    """NAB's own score, or incident F1."""

    default: float
    best: float


def measure(name, members, fits):
    """Score each series of a set with its entry in `fits`, each the contents of a scorer.json."""
    ranges = [series.ranges for series in members]

    def column(field, **settings):
        runs = (
            _run(series, fitted, settings) for series, fitted in zip(members, fits, strict=True)
        )
        return [scores.records[field] for scores in runs]

    if name == "nab":
        default, *others = (
            nab_score(zip(column("opens", tests=tests), ranges, strict=True))
            for tests in (None, *TESTS)
        )
        return Result(default, max(others))
    records = column(["flagged", "p_value"])
    best, _ = best_tally(zip((-each["p_value"] for each in records), ranges, strict=True))
    return Result(
        tally(zip((each["flagged"] for each in records), ranges, strict=True)).f1, best.f1
    )


def _run(series, fitted, settings):
    with patch.object(score, "shipped", lambda: score.build(fitted)):
        return Detector(**settings).process("series", series.times, series.values)


def on_all(sets, fitted):
    return {name: measure(name, members, [fitted] * len(members)) for name, members in sets.items()}


def series_left_out(sets, recipe):
    fits = [
        recipe.fit(lambda _, number, fold=fold: number % FOLDS != fold) for fold in range(FOLDS)
    ]
    return {
        name: measure(name, members, [fits[number % FOLDS] for number in range(len(members))])
        for name, members in sets.items()
    }


def set_left_out(sets, recipe, used=True):
    results = {}
    for name, members in sets.items():
        fitted = recipe.fit(lambda other, _, name=name: other != name, used)
        results |= on_all({name: members}, fitted)
    return results
