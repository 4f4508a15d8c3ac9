"""Which detector gets each series, once a group routes.

When a partition is handed over to the router, it lists the series that it holds in the router's
partition of the state topic. Those stay where they are, and any other goes by its hash.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from streamer.bus.routing.merge import fingerprints
from streamer.bus.state import entries
from streamer.bus.state.entries import Stored, seal, under
from streamer.events import Indices

LISTED_PER_RECORD = 60_000


def listing(prefix: bytes, number: int, keys: Sequence[str]) -> Iterator[tuple[bytes, bytes]]:
    """The keys and the values of the records that list these series of a partition."""
    series = fingerprints(keys)
    for start in range(0, len(series), LISTED_PER_RECORD):
        part = series[start : start + LISTED_PER_RECORD]
        yield prefix + b"%d/%d" % (number, start), seal(part.tobytes())


def listed(stored: Stored, prefix: bytes) -> Iterator[tuple[int, list[int]]]:
    """For each record of such a list: its partition, and the fingerprints in it."""
    for name, series in under(stored, prefix, bytes):
        yield int(name.split(b"/")[0]), np.frombuffer(series, "<i8").tolist()


class Homes:
    def __init__(self, partitions: int, stored: Stored) -> None:
        """`stored` is the router's partition of the state topic."""
        residents: dict[int, int] = {}
        # A series that was only taught may have copies in several partitions. The one that its
        # hash names is preferred, which spreads the load, and a live series outranks them all.
        for home, part in listed(stored, entries.TAUGHT):
            residents |= {s: home for s in part if s not in residents or s % partitions == home}
        for home, part in listed(stored, entries.RESIDENTS):
            residents |= dict.fromkeys(part, home)
        self._partitions = partitions
        self._known = np.array(sorted(residents), np.int64)
        self._homes = np.array([residents[series] for series in self._known.tolist()], np.int64)

    def of(self, series: Indices) -> Indices:
        """The partition of each of these fingerprints."""
        hashed = series % self._partitions
        if not len(self._known):
            return hashed
        places = self._known.searchsorted(series) % len(self._known)
        return np.where(self._known[places] == series, self._homes[places], hashed)
