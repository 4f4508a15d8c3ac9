"""From scored points to alerts and rejects. Start with `publish.py`."""
