"""From the rows of a table to events. Start with `table.py`."""
