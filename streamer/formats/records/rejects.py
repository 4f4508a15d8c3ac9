"""Keeps account of the records and events of a poll that cannot be scored."""

import reprlib
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from streamer.events import Indices, Mask, Reject
from streamer.formats.records.columns import Item, Result, map_or


class Fault(ValueError):
    """What is wrong with one record or event."""

    def __init__(self, reason: str, detail: str) -> None:
        self.reason = reason
        self.detail = detail


class Losses:
    """Rejects are faults, and go to the dead-letter topic. Skips are sound, but of no use."""

    def __init__(self) -> None:
        self.rejects: list[Reject] = []
        self.skipped: Counter[str] = Counter()

    def reject(self, origin: int, fault: Fault) -> None:
        self.rejects.append(Reject(int(origin), fault.reason, fault.detail))


class Sieve:
    """Marks which events are dropped. Each is counted once, for the first fault found in it."""

    def __init__(self, origins: Indices, losses: Losses) -> None:
        self.origins = origins
        self.losses = losses
        self.kept = np.ones(len(origins), np.bool_)

    def strike(self, index: int, cause: Fault | str) -> None:
        """Drop an event: as a reject if the cause is a Fault, and otherwise as a skip."""
        if self.kept[index]:
            self.kept[index] = False
            if isinstance(cause, Fault):
                self.losses.reject(self.origins[index], cause)
            else:
                self.losses.skipped[cause] += 1

    def map(
        self,
        function: Callable[[Item], Result],
        items: Iterable[Item],
        default: Result,
        start: int = 0,
    ) -> list[Result]:
        """Apply a function to the items of the events from `start` on. Strike where it raises."""
        return map_or(function, items, lambda at, fault: self._refuse(start + at, fault, default))

    def _refuse(self, index: int, error: Exception, default: Result) -> Result:
        self.strike(index, error if isinstance(error, Fault) else Fault("malformed", str(error)))
        return default

    def require(self, sound: Mask, cause: Callable[[int], Fault | str]) -> None:
        """Drop each event that is not `sound`, for the cause that its index gives."""
        for index in np.flatnonzero(self.kept & ~sound).tolist():
            self.strike(index, cause(index))


def shown(item: Any) -> str:
    """A short, printable form of what a user sent."""
    if isinstance(item, dict | list):
        return "a map" if isinstance(item, dict) else "an array"
    if item is None:
        return "missing or null"
    return reprlib.repr(item) if isinstance(item, str | int | float) else type(item).__name__
