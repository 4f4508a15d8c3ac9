"""The models, each of which gives an event a p-value from the past of its own series.

Start with `base.py`, which has the interface that they share, and then `parametric/normal.py`, the
shortest of them. `catalogue.py` finds a model by its name. `auto/` is the default, `kde/` the
kernel density, and `numerics/` holds the formulas that several of them use.
"""
