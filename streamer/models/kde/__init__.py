"""The kernel density model, with its fitted tails. Start with `model.py`."""
