"""Series that several processes write, such as the workers of one web server.

Such processes share a key, so that a restart makes no new series, but each counts for itself. So a
series keeps a roster of its writers, with the last sample of each. While they follow one another,
their events are taken as they come. Once two of them overlap, the series gets one point for each
export cycle, which is over when every writer has reported or is overdue.

Start with `turns.py`, the two steps that the intake takes for such an event. `roster.py` says who
its writer is, `cycles.py` adds the reports up, and `storage.py` unpacks the rosters for a round.
"""
