"""Formulas that several models share. Each file can be read alone.

`moments.py` keeps a window's mean and variance, and `order.py` its median and quantiles. Tail
probabilities come from `special.py` for Student's t, from `saddlepoint.py` for skewed
distributions, and from `count_tails.py` for counts.
"""
