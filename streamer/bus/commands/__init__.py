"""What the commands other than `run` read from Kafka and write to it.

`follow.py` serves `tail` and `forward`, `sample.py` serves `check`, and `feed.py` serves `demo`.
Commands change a group's state through `inboxes.py`, and read it through `replicas.py`. On those
two, `lookup.py` serves `explain`, and `learn.py` with `destinations.py` serves `learn`.
"""
