"""Checks on the arrays that users pass in."""

import numpy as np
from numpy.typing import ArrayLike

from streamer.errors import StreamerError
from streamer.events import Floats, Mask


def as_finite(values: ArrayLike, name: str) -> Floats:
    """A contiguous, writable copy, as kernels need it."""
    try:
        array = np.array(values, np.float64, order="C")
    except (TypeError, ValueError, OverflowError):
        raise StreamerError(f"`{name}` must be an array of numbers.") from None
    require(np.isfinite(array), array, name, "finite")
    return array


def require(valid: Mask, values: Floats, name: str, condition: str) -> None:
    """Name the first value that is not valid."""
    if not valid.all():
        index = int(np.argmin(valid))
        raise StreamerError(
            f"`{name}` must be {condition}, but has {values.flat[index]:g} at index {index}."
        )
