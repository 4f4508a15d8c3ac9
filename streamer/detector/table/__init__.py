"""Where each series is kept, and which series give way when there is no room.

A key leads to a slot, which holds the series' own record. That record names a group, whose series
share their settings, and a row in that group's pool of model state. Start with `table.py`.
"""
