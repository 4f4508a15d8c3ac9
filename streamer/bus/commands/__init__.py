"""What the commands other than `run` read from Kafka and write to it.

Each file stands alone: `follow.py` serves `tail` and `forward`, `sample.py` serves `check`,
`feed.py` serves `demo`, and `forget.py` the command of that name.
"""
