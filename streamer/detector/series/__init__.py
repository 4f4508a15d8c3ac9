"""From keys and events to the points that are scored. Start with `intake.py`."""
