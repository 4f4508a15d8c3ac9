"""Connections, topics and record batches. Start with `connection.py`."""
