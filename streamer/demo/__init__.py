"""A made-up shop with planted faults, to show the detector at work.

Start with `shop.py`, which simulates the series and lists the faults. `stream.py` turns them into
records, `pipeline.py` runs those through the service's own stages, and `scorecard.py` compares the
alerts with what was planted.
"""
