"""Measures how well the detector finds the incidents in labelled files.

Start with `backtest.py`, which scores a file and sums up the result. `truth.py` reads the labels,
and `scores.py` defines the NAB score and the incident F1.
"""
