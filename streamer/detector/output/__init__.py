"""From scored points to the alerts and rejects that a caller sees.

Start with `publish.py`, which chooses the points to publish. `alerts.py` works out their fields and
ids as columns, and `pending.py` turns those into objects when they are needed. `notices.py` builds
the records about a series as a whole, and `unscored.py` explains the events that were not scored.
"""
