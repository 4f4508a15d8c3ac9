"""Rebuilds `streamer/models/auto/scorer.json`, the one fitted part of the default model.

Start with `__main__.py`. `corpus.py` reads the labelled series, `healthy.py` simulates series with
no fault, and `planted.py` some with plain faults. `examples.py` runs the product's own first two
stages over them. `recipe.py` then fits the score (`network.py`) a few times, each time against the
healthy events that fooled the last fit (`counterexamples.py`). `calibration.py` finds the rate at
which healthy series pass each score.
"""
