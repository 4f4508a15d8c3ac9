"""Everything that talks to Kafka.

`client/` wraps kafka-python, `topics/` creates and checks a group's topics, and `state/` says what
is stored in them. `runtime/` is the worker of `streamer run`, `routing/` gathers the series of an
unkeyed topic, and `commands/` serves the short-lived commands. Read docs/guarantees.md first, and
then `runtime/worker.py`.
"""
