"""Models that assume a distribution, and fit it to a series' window.

Start with `normal.py`, the simplest. `robust.py` uses the median and quartiles instead, `gamma.py`
is for skewed values, and `counts.py` for whole numbers. Their formulas are in `models/numerics/`.
"""
