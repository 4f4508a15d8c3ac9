"""What happens to a pool's rows after a snapshot has written them, and before it is complete."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from streamer.events import Indices, Records


class Action(IntEnum):
    """Snapshots store these numbers."""

    SCORE = 0  # The rows scored points. The columns are the arguments of `Pool.score`.
    CLEAR = 1  # The rows became zeros.
    WRITE = 2  # The rows were set directly. The columns are named for the pool's arrays.
    SETTLE = 3  # Only these rows have an open incident. The one column has their `tracks`.


class Change(NamedTuple):
    action: Action
    rows: Indices
    columns: dict[str, Records]  # Each has an entry for every one of the rows.


class Journal:
    """A point takes 24 bytes here, whereas a copy of the row that it changes takes thousands."""

    def __init__(self) -> None:
        self.end = 0  # The rows before this one are written. The others need no journal yet.
        self.changes: list[Change] = []

    def note(self, action: Action, rows: Indices, **columns: Records | None) -> None:
        """Columns that are None or empty are left out."""
        if len(written := np.flatnonzero(rows < self.end)):
            # Unlike indexing, `take` leaves no stray memory in the padding of records.
            given = {n: c.take(written, 0) for n, c in columns.items() if c is not None and c.size}
            self.changes.append(Change(action, rows[written], given))
