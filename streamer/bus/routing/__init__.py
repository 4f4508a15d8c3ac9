"""Keeping all the events of a series in one detector.

While producers put each series in one partition, it is scored there, and `placement.py` watches
that they still do. Once `decision.py` finds a cause, `router.py`, the place to start, sends each
event through the routed topic to its series' home. `merge.py` puts the events of several partitions
in order of time.
"""
