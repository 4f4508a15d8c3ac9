"""From the bytes of Kafka records to columns. Start with `mapping.py`."""
