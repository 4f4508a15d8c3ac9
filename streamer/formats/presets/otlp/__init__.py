"""OpenTelemetry's metrics: gauges, sums, histograms and summaries, in protobuf or JSON.

Each encoding has a parser that only finds the fields, and gives the columns that `data_points.py`
defines. They are `from_json.py`, and `from_protobuf.py` with its kernels in the two `wire_` files.
Start with `meaning.py`, which turns those columns into events. It leaves the buckets of histograms
to `bucket_lists.py`, and the key of each series to `labels.py`.
"""
