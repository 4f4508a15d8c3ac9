"""The kernel density model, which assumes no particular distribution.

Start with `model.py`. `density.py` estimates the density, its bandwidth and its mode. A density
does not say how rare a value is, so the p-value has other sources: `tails.py` fits a curve to the
most extreme values (peaks over threshold), `spread.py` chooses how heavy that curve's tail is from
the bulk of the data, and `valleys.py` tests values that fall between two modes. `conditional.py`
is the same model for events with features.
"""
