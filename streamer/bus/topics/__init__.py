"""The topics of a group, and whether the cluster is fit for them.

Start with `preparation.py`, which creates what is missing and refuses what would break the
guarantee. `audit.py` looks for broker settings and missing rights that would stop every commit.
"""
