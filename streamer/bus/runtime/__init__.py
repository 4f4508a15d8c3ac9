"""A worker of `streamer run`.

Start with `worker.py`, whose rounds read, score and commit. It has a `Scorer` for each partition
that it owns, which `recovery.py` builds from the state topic, and `memory.py` shares out memory
among them. `steps.py` turns records into the steps that a detector takes, live and in a replay
alike. `service.py` replaces a worker after a failure, which `health.py` reports, and
`supervisor.py` runs one worker in each of several processes. `reload.py` gives them new settings.
"""
