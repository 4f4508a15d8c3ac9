"""The series that share a rule and a set of supplied features, and so a pool."""

from typing import Any

import numpy as np

from streamer.config.detector import SeriesSettings
from streamer.detector.scoring.pool import Pool
from streamer.events import Indices, Records
from streamer.models import catalogue

FREE = -1


class Places:
    """Hands out the indices of an array, reusing those that were given back."""

    def __init__(self) -> None:
        self.size = 0
        self.free: list[int] = []

    def __len__(self) -> int:
        return self.size - len(self.free)

    def take(self, count: int) -> Indices:
        kept = max(0, len(self.free) - count)
        reused, start = self.free[kept:], self.size
        del self.free[kept:]
        self.size += count - len(reused)
        return np.concatenate([np.array(reused, np.int64), np.arange(start, self.size)])


def with_room(array: Records, size: int) -> Records:
    """The array, or a longer copy that ends in zeros."""
    if size <= len(array):
        return array
    longer = np.zeros(max(size, 2 * len(array)), array.dtype)
    raw(longer)[: len(array)] = raw(array)
    return longer


def raw(array: Records) -> Records:
    """Records as plain bytes, which NumPy copies many times faster than field by field."""
    return array.view(f"V{array.itemsize}")


class Group:
    def __init__(self, rule: int, settings: SeriesSettings, supplied: tuple[str, ...]) -> None:
        self.rule, self.settings, self.supplied = rule, settings, supplied
        self.pool = Pool(settings, supplied)
        self.rows = Places()
        self.slots = np.zeros(0, np.int64)  # by row, or FREE
        self.vacated = np.zeros(0, np.bool_)  # by row, since the last snapshot

    def seat(self, slots: Indices) -> Indices:
        rows = self.rows.take(len(slots))
        self.pool.reserve(self.rows.size)
        self.slots = with_room(self.slots, self.rows.size)
        self.vacated = with_room(self.vacated, self.rows.size)
        self.slots[rows] = slots
        return rows

    def unseat(self, rows: Indices, used: Indices) -> None:
        """Free these rows, of which `used` have held a series."""
        self.slots[rows] = FREE
        self.rows.free += rows[::-1].tolist()
        if len(used):
            self.pool.clear(used)
            self.vacated[used] = True

    def layout(self) -> str:
        """The names, types and shapes of a row's arrays."""
        arrays = self.pool.arrays.items()
        return repr([(name, array.dtype.descr, array.shape[1:]) for name, array in arrays])

    def policy(self) -> tuple[Any, ...]:
        settings = self.settings
        accepts = catalogue.create(settings, (0.0,) * len(settings.features)).accepts
        return (
            settings.power,
            settings.bucket,
            settings.bucket_wait,
            settings.silence,
            settings.min_silence,
            settings.retire_after,
            len(self.supplied),
            0 if settings.bucket else -1 if settings.counter is None else settings.counter,
            *(accepts(value) for value in (-1.0, 0.0, 0.5)),
        )


def supplied_features(settings: SeriesSettings, carried: tuple[str, ...]) -> tuple[str, ...]:
    """The features that a series is to bring, given those that its first event carries."""
    if settings.bucket or not settings.uses_features:
        return ()
    if not settings.features:
        return carried
    return tuple(sorted({*settings.required_features, *set(carried) & set(settings.features)}))
