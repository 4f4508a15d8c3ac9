"""From points to flags, incidents and pages.

A `Pool` holds the models of many series and scores their points. Start with `loop.py`, which
scores each point and then learns it, and follows the series' incident with `incidents.py`. After
that, `budget.py` decides which incidents are pages. `ticks.py` handles the passing of time for
series that send nothing.
"""
