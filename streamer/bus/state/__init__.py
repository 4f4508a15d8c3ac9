"""What a group keeps in its state topic, and when it writes it.

Start with `entries.py`, which lists every kind of record. `checkpointer.py` writes the state of
one partition, and `loading.py` reads it back. `upgrades.py` reads what an earlier release wrote,
and `reconciliation.py` settles the incidents on which a replay disagrees with that release.
"""
