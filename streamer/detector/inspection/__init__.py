"""Asking a detector about one series, without changing it.

Start with `standing.py`, which reads what is stored of the series. `trials.py` scores imagined
points with a copy of its model, which gives the band and says whether a value would be flagged.
"""
