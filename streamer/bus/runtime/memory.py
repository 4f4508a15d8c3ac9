"""Holds all the series of a worker to `max_memory`, however many partitions they are in.

New settings can have a partition's arrays rebuilt beside the old ones, which takes as much memory
again for a moment. A worker does that for one partition at a time. So the rule is that the sum over
its partitions, with the largest counted twice, must fit in the room for series.

No active series is ever dropped to meet the rule. A detector that has no room turns new keys away,
and a partition whose stored state does not fit waits for room.
"""

import ctypes
import logging

from streamer.config.service import WORKING_MEGABYTES, ServiceSettings
from streamer.metrics import Metrics

log = logging.getLogger(__name__)
# Large partitions stop at this share of the room, which leaves the rest to those that are small.
LARGE_SHARE = 0.95
SLACK = 0.01  # of the room: a change of a limit that is smaller than this is not worth logging
AMPLE_BYTES = 1_000_000_000  # twice what the new series of one piece of input can take


class NoRoom(Exception):
    """The partition that is being restored needs at least `args[0]` bytes, which do not fit."""


def return_freed_memory() -> None:
    """Hand the memory of a large round's records back to the system, once they are freed.

    glibc would keep it for other small objects, and a detector's large arrays cannot reuse it.
    """
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


class MemoryBudget:
    def __init__(self, settings: ServiceSettings, metrics: Metrics) -> None:
        self._metrics, self._megabytes = metrics, settings.max_memory
        self._room = (settings.max_memory - WORKING_MEGABYTES) * 1_000_000
        self._held: dict[int, int] = {}  # the bytes of each partition that is at work
        self._postponed: dict[int, int] = {}  # the bytes that each of the others needs
        self._grown: int | None = None  # by those at work, while others are being restored
        self._full: set[int] = set()
        self._warned = False

    def update(self, number: int, held: int) -> None:
        """Note what a partition holds now."""
        before, self._held[number] = self._held.get(number), held
        if before is not None and self._grown is not None:
            self._grown += held - before
        if held != before:
            self._note_full(number, self._free(number) < SLACK * self._room)

    def release(self, number: int) -> None:
        self._held.pop(number, None)
        self._postponed.pop(number, None)
        self._full.discard(number)
        self._show()

    def new_limit(self, number: int, limit: int) -> int | None:
        """The limit that a detector needs in place of this one, before it takes more events.

        Each change must be logged for the replay. So while there is ample room, a limit is set well
        within it, and stays until it is unsafe or leaves the detector under half of that room.
        """
        free = self._free(number)
        most, margin = self._held[number] + free, free // 4 if free > AMPLE_BYTES else 0
        # During a restore no limit is raised, since the room may belong to the stored state.
        too_low = self._grown is None and most - limit > max(SLACK * self._room, 2 * margin)
        return most - margin if limit > most or too_low else None

    def restoring(self, going_on: bool) -> None:
        self._grown = (self._grown or 0) if going_on else None

    @property
    def reserved(self) -> bool:
        """True if reading must pause, lest new series take the room of those being restored."""
        return self._grown is not None and self._grown > SLACK * self._room

    def require(self, size: int) -> None:
        """Raise NoRoom unless a further partition of this size fits."""
        if not self._fits(size):
            raise NoRoom(size)

    def postpone(self, number: int, size: int) -> None:
        if number not in self._postponed:
            log.error(
                "Partition %d is not scored, because its %d MB or more of series do not fit beside "
                "the others in max_memory = %d. It waits, and loses nothing. Add workers, or raise "
                "max_memory.",
                *(number, size // 1_000_000, self._megabytes),
            )
        self._postponed[number] = size
        self._show()

    def may_restore(self, number: int) -> bool:
        return self._fits(self._postponed.get(number, 0))

    def restored(self, number: int, held: int) -> None:
        self.release(number)
        self.update(number, held)

    def _free(self, number: int) -> int:
        """The bytes by which a partition may grow."""
        others = [size for other, size in self._held.items() if other != number]
        as_largest = int(LARGE_SHARE * self._room - sum(others)) // 2
        beside_largest = self._room - sum(others) - max(others, default=0)
        return max(0, min(as_largest, beside_largest) - self._held[number])

    def _fits(self, size: int) -> bool:
        """A worker always takes one partition, since no other worker would fare better."""
        sizes = [*self._held.values(), size]
        return not self._held or sum(sizes) + max(sizes) <= (1 + 2 * SLACK) * self._room

    def _note_full(self, number: int, full: bool) -> None:
        if full != (number in self._full):
            self._full ^= {number}
            self._show()
        if full and not self._warned:
            self._warned = True
            log.warning(
                "The series of partition %d fill their share of max_memory = %d. New keys now "
                "displace idle or one-off ones, or are rejected. Add workers, or raise max_memory.",
                *(number, self._megabytes),
            )

    def _show(self) -> None:
        self._metrics.memory_limited.set(len(self._full) + len(self._postponed))
