"""From points to flags, incidents and pages. Start with `loop.py`."""
