"""The bytes that a series takes apart from its row in a pool.

They decide which series fit under a memory limit, so a replay must arrive at the same figures.
They are therefore worked out from lengths, and never asked of the interpreter.
"""

from collections.abc import Sequence

import numpy as np

from streamer.detector.series.record import Series
from streamer.events import Indices

Labels = dict[str, str] | None

# Besides its record, a series has a string object, an entry in the dictionary of keys, an integer
# object and a few entries of arrays.
SERIES_BYTES = Series.dtype.itemsize + 200
LABELS_BYTES, LABEL_BYTES = 184, 128  # A dictionary, and one entry with its two string objects.


def sizes(keys: Sequence[str], labels: Sequence[Labels] | None) -> Indices:
    """The size of a series with each of these keys and labels."""
    plain = "".join(keys).isascii()
    result = SERIES_BYTES + np.fromiter(map(len if plain else _text, keys), np.int64, len(keys))
    if labels is not None:
        # The events of one series mostly share one dictionary, which is then measured once.
        identities = list(map(id, labels))
        distinct = dict(zip(identities, labels, strict=True))
        measured = dict(zip(distinct, map(_labels, distinct.values()), strict=True))
        result += np.fromiter(map(measured.__getitem__, identities), np.int64, len(keys))
    return np.minimum(result, 2**31 - 1)


def _text(text: str) -> int:
    return len(text) if text.isascii() else 4 * len(text)


def _labels(labels: Labels) -> int:
    if not labels:
        return 0
    text = "".join(map(str, (*labels, *labels.values())))
    return LABELS_BYTES + LABEL_BYTES * len(labels) + _text(text)
