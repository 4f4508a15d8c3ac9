"""Where a series waits for its second event, so that a key seen once takes no model's memory."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamer.config.model import ModelSettings
from streamer.detector.scoring.pool import NO_MARGINS, NONE_DESCRIBED, NONE_MUTED, Pool
from streamer.detector.table.arrays import raw, with_room
from streamer.events import SCORE, Floats, Indices, Mask, Records

# The most that the model rows for scoring first points may take, during a call and between calls.
SCRATCH_BYTES, KEPT_BYTES = 1 << 21, 1 << 17


class Nursery:
    """Stands in for a `Pool`, but a row holds only the series' first point.

    A model's state follows from its points alone. So a model that is given that point later is
    just what it would have been, and no result depends on when that happens.
    """

    def __init__(self, settings: ModelSettings, supplied: tuple[str, ...]) -> None:
        self.settings, self.supplied = settings, supplied
        self._scratch = Pool(settings, supplied)
        self.model_bytes = self._scratch.row_bytes
        fields = [("held", "?"), ("time", "f8"), ("value", "f8")]
        self._firsts = np.zeros(0, [*fields, ("features", "f8", (len(supplied),))])

    @property
    def arrays(self) -> dict[str, NDArray[Any]]:
        return {"firsts": self._firsts}

    @property
    def row_bytes(self) -> int:
        return self._firsts.itemsize

    def reserve(self, rows: int) -> None:
        self._firsts = with_room(self._firsts, rows)

    def clear(self, rows: Indices | int) -> None:
        self._firsts[rows] = 0

    def score(
        self,
        rows: Indices,
        times: Floats,
        values: Floats,
        features: Floats | None = None,
        describe: Mask = NONE_DESCRIBED,
        muted: Mask = NONE_MUTED,
        margins: Floats = NO_MARGINS,
    ) -> Records:
        """Keep each row's first point, and return the score that a new model gives it."""
        firsts = self._firsts
        firsts["held"][rows] = ~muted if len(muted) else True
        firsts["time"][rows], firsts["value"][rows] = times, values
        if features is not None:
            firsts["features"][rows] = features
        # Many keys at once get a larger pool, which is not kept.
        few = len(rows) * self.model_bytes <= KEPT_BYTES
        scratch = self._scratch if few else Pool(self.settings, self.supplied)
        scores = np.empty(len(rows), SCORE)
        borrowed = np.arange(min(len(rows), max(1, SCRATCH_BYTES // self.model_bytes)))
        scratch.reserve(len(borrowed))
        for start in range(0, len(rows), len(borrowed)):
            if scratch.waiting:  # A first point then leaves the model's own rows untouched.
                scratch.tracks.view(np.uint8)[:] = 0
            elif start or few:
                scratch.clear(borrowed)
            part = slice(start, start + len(borrowed))
            given = None if features is None else features[part]
            raw(scores)[part] = raw(
                scratch.score(
                    borrowed[: len(rows) - start],
                    times[part],
                    values[part],
                    given,
                    muted=muted[part],
                )
            )
        return scores

    def hand_over(self, rows: Indices, pool: "Pool | Nursery", into: Indices) -> None:
        """Teach these rows' points to rows of a pool, which may use fewer of the features."""
        firsts = raw(self._firsts)[rows].view(self._firsts.dtype)
        if (held := firsts["held"]).any():
            columns = [self.supplied.index(name) for name in pool.supplied]
            features = np.ascontiguousarray(firsts["features"][held][:, columns])
            pool.score(into[held], firsts["time"][held], firsts["value"][held], features)

    def grown(self, row: int) -> Pool:
        """A pool whose only row is the model that this row stands for."""
        pool = Pool(self.settings, self.supplied)
        pool.reserve(1)
        self.hand_over(np.array([row]), pool, np.array([0]))
        return pool
