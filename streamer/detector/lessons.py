"""Models that were learned from history in one detector, and are handed to another.

A lesson is a small detector. Its series are adopted whole, so live events never mix with half a
history, and the same lesson twice changes nothing. A series counts as `taught` until its first
event after that. Until then it raises no silence, since history has series that are long gone.
"""

import logging
from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

import numpy as np

from streamer.detector import changes
from streamer.detector.detector import Detector
from streamer.detector.outcome import Outcome
from streamer.detector.output import notices
from streamer.detector.table.table import Table
from streamer.events import Indices

log = logging.getLogger("streamer")


class Coverage(NamedTuple):
    """The stretch of time that a series has learned from."""

    first: float
    last: float
    ready: bool  # It is past its warm-up.
    taught: bool


class Effect(Enum):
    """What a history does to a series."""

    TAUGHT = "taught"
    KNOWN = "known"  # Nothing, because the series has already learned all of that time.
    OUTDATED = "outdated"  # Nothing, because the series would lose what it has learned since.


def effect(history: Coverage, held: Coverage | None, replace: bool = False) -> Effect:
    if held is None or replace:
        return Effect.TAUGHT
    if held.first <= history.first and held.last >= history.last:
        return Effect.KNOWN
    return Effect.OUTDATED if held.ready and held.last > history.last else Effect.TAUGHT


def coverages(detector: Detector, keys: Sequence[str] | None = None) -> dict[str, Coverage]:
    """Of all the series, or of those among these keys."""
    table = detector.table
    slots = table.live() if keys is None else _slots(table, keys)
    ready = notices.open_incidents(table, slots)[0]
    for group, members in table.by_group(slots):
        ready[members] = ready[members] >= group.settings.warmup_points
    clock = table.series["clock"]
    columns = clock["first"][slots], clock["last"][slots], ready > 0, table.series["taught"][slots]
    found = map(Coverage, *(column.tolist() for column in columns))
    return dict(zip(table.keys[slots].tolist(), found, strict=True))


def sizes(detector: Detector, keys: Sequence[str]) -> Indices:
    """The bytes that each of these series takes in memory."""
    return detector.table.bytes_of(_slots(detector.table, keys))


def lesson(detector: Detector, keys: Sequence[str]) -> Detector:
    """A copy of these series. Nobody was told of their incidents, so it has none open."""
    copy = Detector(detector.settings, partitions=detector.partitions)
    table = copy.table
    changes.transfer(detector.table, table, _slots(detector.table, keys))
    slots, series = table.live(), table.used
    for _ in copy.engine.interruptions(slots, series["clock"]["last"].max(initial=0)):
        pass
    series["taught"], series["overdue"], series["paged"] = True, False, False
    series["rate"]["load"], table.tallies[slots] = 0, None
    for name in ("stalled", "quiet", "reported"):
        series["silence"][name] = False
    table.recount()
    return copy


def adopt(detector: Detector, lesson: Detector, replace: bool = False) -> Outcome:
    """Take those of the lesson's series that `effect` allows, as far as there is room."""
    table, offered = detector.table, coverages(lesson)
    held = coverages(detector, list(offered))
    keys = [key for key in offered if effect(offered[key], held.get(key), replace) is Effect.TAUGHT]
    keys = _fitting(table, lesson.table, keys)
    ended = Outcome.join(detector.forget(key) for key in keys).alerts
    changes.transfer(lesson.table, table, _slots(lesson.table, keys))
    slots, fleet = _slots(table, keys), table.fleet[0]
    arrivals = fleet["arrivals"] + 1 + np.arange(len(slots))
    table.series["born"][slots] = table.series["heard"][slots] = arrivals
    fleet["arrivals"] += len(slots)
    fleet["live"] += len(slots)
    fleet["memory"] += table.bytes_of(slots).sum()
    table.has_taught = True
    detector.engine.watch.offer(slots)
    return Outcome(ended, changed=bool(keys))


def _fitting(table: Table, lesson: Table, keys: list[str]) -> list[str]:
    """The first so many of the keys that stay within `max_series` and the memory limit."""
    known, fleet = np.array([key in table.slots for key in keys], np.bool_), table.fleet[0]
    growth = lesson.bytes_of(_slots(lesson, keys))
    growth[known] -= table.bytes_of(_slots(table, keys))
    fits = (~known).cumsum() <= fleet["room"] - fleet["live"]
    fits &= growth.cumsum() <= fleet["memory_limit"] - fleet["memory"]
    if fits.all():
        return keys
    log.warning("There is no room for some taught series. Raise max_series or max_memory.")
    return keys[: fits.argmin()]


def _slots(table: Table, keys: Sequence[str]) -> Indices:
    """Unknown keys are left out."""
    return np.array([table.slots[key] for key in keys if key in table.slots], np.int64)
