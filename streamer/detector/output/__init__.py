"""From scored points to the alerts and rejects that a caller sees.

Start with `publish.py`, which chooses the points to publish. `alerts.py` builds their records and
ids, `notices.py` builds the records about a series as a whole, and `unscored.py` explains the
events that were not scored.
"""
