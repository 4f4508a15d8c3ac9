"""Typed, frozen settings.

Users see one flat list of names, each of which is a TOML key, a variable and a flag. The code
declares them in groups, and every part of the program takes only the groups that it needs. Start
with `fields.py`, which says how a setting is declared and checked. `sources.py` reads the file,
the variables and the flags, and `settings.py` combines groups for the commands.
"""
