"""Gives the series of many batches one set of numbers, so that they can be worked on as columns."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count, islice

import numpy as np

from streamer.events import Indices, Keys
from streamer.formats.packing import compacted


class Numbering:
    def __init__(self) -> None:
        self.names: list[str] = []  # It only ever grows, so earlier columns stay valid.
        self._codes: dict[str, int] = defaultdict(count().__next__)

    def of(self, keys: Sequence[str]) -> Keys:
        """The same keys, as places in `names`."""
        if not isinstance(keys, Keys):
            return Keys(self.names, self._look_up(keys))
        used = compacted(keys)
        return Keys(self.names, self._look_up(used.names)[used.codes])

    def _look_up(self, keys: Sequence[str]) -> Indices:
        codes = np.fromiter(map(self._codes.__getitem__, keys), np.int64, len(keys))
        newest_first = islice(reversed(self._codes), len(self._codes) - len(self.names))
        self.names += reversed(list(newest_first))
        return codes
