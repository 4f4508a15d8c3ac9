"""How many labelled incidents the default model finds, on series in and out of its fit.

DATA holds `nab/` (data/, combined_windows.json, published-detections.json), `ms-cloud/` and
`aiops-kpi/`. Each cell has the result at the default threshold, then at the best one in hindsight.
"""

import argparse
import json
import logging
from importlib.resources import files
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamer.evaluation.scores import best_tally, nab_score
from streamer.evaluation.truth import find_files
from streamer.models.auto.evidence import COMPARISONS, CONTEXT, INPUT_NAMES, VIEW_NAMES
from training import corpus, held_out
from training.recipe import Recipe

PUBLISHED = {"ARTime": 74.85, "numenta": 70.10}


def check_the_scorer(folder, members):
    names = [path.relative_to(folder / "data").as_posix() for path in find_files([folder / "data"])]
    for peer, rows in json.loads((folder / "published-detections.json").read_text()).items():
        pairs = zip(names, members, strict=True)
        score = nab_score(
            (np.isin(np.arange(len(each.times)), rows[name]), each.ranges) for name, each in pairs
        )
        if round(score, 2) != PUBLISHED[peer]:
            raise SystemExit(f"The scorer gives {peer} {score}, not its published score.")


def rolling_z(values, window=1000, warmup=30):
    """Each value's distance from the mean of those before it, in their standard deviations."""
    before = sliding_window_view(np.append(np.full(window, np.nan), values[:-1]), window)[warmup:]
    spread = np.maximum(np.nanstd(before, axis=1), 1e-12)
    scores = abs(values[warmup:] - np.nanmean(before, axis=1)) / spread
    return np.append(np.full(warmup, np.nan), scores)


def row(title, results):
    cells = (f"{default:.3g} / {best:.3g}" for default, best in results.values())
    print("|", " | ".join([title, *cells]), "|", flush=True)


def ablate(sets, recipe):
    """Fit again without each group of inputs."""
    print("\n| without | mean with the whole set left out, in points |\n|---|--:|")
    groups = {name: {name} for name in ("nothing", *VIEW_NAMES, "any", *COMPARISONS)}
    for title, group in (groups | {"context": set(CONTEXT)}).items():
        used = np.array([group.isdisjoint(name.split(": ")) for name in INPUT_NAMES])
        table = held_out.set_left_out(sets, recipe, used)
        points = [np.multiply(table[name], 1 if name == "nab" else 100) for name in sets]
        print(f"| {title} | {np.mean(points):.1f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--quick", action="store_true", help="Only the fit that is shipped.")
    parser.add_argument("--ablate", action="store_true", help="Show what each input earns.")
    arguments = parser.parse_args()
    logging.getLogger("streamer").setLevel(logging.ERROR)  # ms-cloud has empty values.
    sets = corpus.load(arguments.data)
    check_the_scorer(arguments.data / "nab", sets["nab"])
    print("|", " | ".join(["fit", *sets]), "|\n|---|" + "--:|" * len(sets))
    shipped = (files("streamer.models.auto") / "scorer.json").read_bytes()
    row("As shipped", held_out.on_all(sets, shipped))
    if arguments.quick:
        return
    recipe = Recipe(sets)
    row("The scored series left out", held_out.series_left_out(sets, recipe))
    row("The whole set left out", held_out.set_left_out(sets, recipe))
    for name in ("ms-cloud", "aiops-kpi"):
        best, _ = best_tally((rolling_z(each.values), each.ranges) for each in sets[name])
        print(f"A rolling z-score on {name}, at its best threshold: {best.f1:.2f}")
    if arguments.ablate:
        ablate(sets, recipe)


if __name__ == "__main__":
    main()
