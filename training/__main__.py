"""Fit the default model's score and calibrate it. DATA holds nab/, ms-cloud/ and aiops-kpi/."""

import argparse
import logging
from pathlib import Path

from streamer.models.auto import score
from training import corpus
from training.recipe import Recipe


def main():
    parser = argparse.ArgumentParser(prog="python -m training", description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--output", type=Path, default=Path(score.__file__).with_name("scorer.json")
    )
    arguments = parser.parse_args()
    logging.getLogger("streamer").setLevel(logging.ERROR)  # ms-cloud has empty values.
    arguments.output.write_bytes(Recipe(corpus.load(arguments.data), arguments.seed).fit())
    print(f"Wrote {arguments.output}")


if __name__ == "__main__":
    main()
