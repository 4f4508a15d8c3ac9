"""A worker of `streamer run`: scoring, commits and recovery. Start with `worker.py`."""
