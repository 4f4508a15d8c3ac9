"""Rebuilds `streamer/models/auto/scorer.json`, the one fitted part of the default model.

Start with `__main__.py`. `corpus.py` reads the labelled series and `healthy.py` simulates others.
`examples.py` runs the product's own first two stages over them, `network.py` fits the score, and
`calibration.py` finds the rate at which healthy series pass each score.
"""
