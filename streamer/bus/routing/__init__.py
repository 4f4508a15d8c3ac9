"""Keeping all the events of a series in one detector.

While producers put each series in one partition, it is scored there, and `placement.py` watches
that they still do. Once `decision.py` finds a cause, the group routes. Start with `router.py`: each
worker reads its share of the input, and sends `packets.py` of events through the routed topic to
the `homes.py` of their series. There `merge.py` holds them until `pacing.py` releases them, and
`order.py` puts them in order of time. "Unkeyed topics" in docs/guarantees.md has the whole design.
"""
