"""The kernel density model, which assumes no shape.

Start with `model.py`. `density.py` has the kernels, their width and their mode. A density is no
p-value, so `tails.py` fits the largest values (peaks over threshold), `spread.py` bends that fit to
suit the bulk of the data, and `valleys.py` tests the gaps between modes. `conditional.py` is the
same model for events with features.
"""
