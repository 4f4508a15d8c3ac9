"""Models that assume a distribution, one to a file. Start with `normal.py`."""
