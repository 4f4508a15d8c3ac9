"""What a group keeps in its state topic, and when it writes it.

Start with `entries.py`, which lists every kind of record. `checkpointer.py` writes and loads the
state of one partition, and `upgrades.py` reads what an earlier release wrote. `reconciliation.py`
settles the incidents on which a replay disagrees with that release.
"""
