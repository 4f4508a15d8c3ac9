"""Parses the bytes of Kafka records into columns.

Start with `Mapping.read` in `mapping.py`. It has `documents.py` parse a whole poll, and then takes
out one column at a time: keys, times, values, features and labels. Each step first tries the whole
column at C speed, and looks at single items only if some are wrong. A `Sieve`, from `rejects.py`,
records which events have been dropped and why, so that a bad event costs only itself.
"""
