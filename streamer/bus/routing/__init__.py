"""Gathering each series of an unkeyed topic in one partition. Start with `router.py`."""
