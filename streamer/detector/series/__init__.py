"""What the detector knows of one series apart from its model, and the kernels that keep it.

Each concern has a small record beside its kernels: the series' clock in `interval.py`, cumulative
counters in `counters.py`, counted events in `buckets.py`, and so on. `record.py` joins them into
the one record that a series has. Start with `intake.py`, the loop that takes each event through
them and gives the points that the models score. `quantiles.py` stands apart, because its record is
large and only histograms have one.
"""
