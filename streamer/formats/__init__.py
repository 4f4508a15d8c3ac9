"""Turns records and files into batches of events, and alerts into bytes.

Start with `decoder.py`, which is what the service calls for each poll. It picks one of the
`presets/`, which say where a producer puts each field, and those use `records/` to do the parsing.
`files/` reads files for `score` and `evaluate`, and `dumps.py` finds the records of a saved topic.
`encoder.py` writes alerts, and `packing.py` writes the events that workers pass to each other.
"""
