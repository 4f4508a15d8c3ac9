"""The series that share a rule and a set of supplied features, and so a pool."""

from typing import NamedTuple

import numpy as np

from streamer.config.detector import SeriesSettings
from streamer.detector.scoring.pool import Pool
from streamer.detector.series.interval import MISSED
from streamer.detector.series.policy import Policy
from streamer.detector.table.arrays import Places, with_room
from streamer.detector.table.nursery import Nursery
from streamer.events import Indices, Records
from streamer.models import catalogue

FREE = -1


class Home(NamedTuple):
    """What sets one group apart from the others."""

    rule: int
    supplied: tuple[str, ...]  # The features that its events bring.
    nursery: bool  # Its series are newcomers, which have no model yet.


class Group:
    def __init__(self, home: Home, settings: SeriesSettings) -> None:
        self.home, self.settings, self.supplied = home, settings, home.supplied
        # Whether events chose some of its features, rather than the settings.
        self.optional = home.supplied != settings.required_features
        self.pool = (Nursery if home.nursery else Pool)(settings, home.supplied)
        self.rows = Places()
        self.slots = np.zeros(0, np.int64)  # The slot of each row's series, or FREE.
        self.vacated = np.zeros(0, np.bool_)  # The rows that were freed since the last snapshot.

    def seat(self, slots: Indices) -> Indices:
        """Give each of these slots a row of zeros."""
        rows = self.rows.take(len(slots))
        self.pool.reserve(self.rows.size)
        self.slots = with_room(self.slots, self.rows.size)
        self.vacated = with_room(self.vacated, self.rows.size)
        self.slots[rows] = slots
        return rows

    def unseat(self, rows: Indices) -> None:
        self.slots[rows], self.vacated[rows] = FREE, True
        self.rows.give_back(rows)
        self.pool.clear(rows)

    def take_over(self, other: "Group", rows: Indices, slots: Indices) -> None:
        """Share another group's arrays, in which these rows now belong to these slots.

        The other rows stay as they are until `free_unclaimed`, so they can still be copied.
        """
        assert isinstance(self.pool, Pool)
        self.pool.install(other.pool.arrays)
        self.rows.size = other.rows.size
        self.slots = np.full(self.rows.size, FREE)
        self.vacated = np.zeros(self.rows.size, np.bool_)
        self.slots[rows] = slots

    def free_unclaimed(self) -> None:
        self.unseat(np.flatnonzero(self.slots[: self.rows.size] == FREE))

    def layout(self) -> list[object]:
        """The names, types and shapes of a row's arrays."""
        return [(name, array.dtype, array.shape[1:]) for name, array in self.pool.arrays.items()]

    def policy(self) -> Records:
        settings, row_bytes = self.settings, self.pool.row_bytes
        accepts = catalogue.create(settings, (0.0,) * len(settings.features)).accepts
        fields = {
            "power": settings.power,
            "bucket": settings.bucket,
            "lateness": settings.bucket_wait,
            "silence": MISSED if settings.silence is None else settings.silence,
            "min_silence": settings.min_silence,
            "retire_after": settings.retire_after,
            "width": len(self.supplied),
            "row_bytes": row_bytes,
            "growth": self.pool.model_bytes - row_bytes if isinstance(self.pool, Nursery) else 0,
            "counter": 0
            if settings.bucket
            else -1
            if settings.counter is None
            else settings.counter,
            "of_levels": bool(
                settings.power != 1 or settings.range or settings.min_deviation or self.supplied
            ),
            "one_missed_run": settings.silence is None,
            "takes_negatives": accepts(-1.0),
            "takes_zero": accepts(0.0),
            "takes_fractions": accepts(0.5),
        }
        return np.array(tuple(fields[name] for name in Policy.dtype.names or ()), Policy.dtype)


def supplied_features(settings: SeriesSettings, carried: tuple[str, ...]) -> tuple[str, ...]:
    """The features that a series is to be judged by, if an event with these starts it."""
    if settings.bucket or not settings.uses_features:
        return ()
    if not settings.features:
        return carried
    return tuple(sorted({*settings.required_features, *set(carried) & set(settings.features)}))
