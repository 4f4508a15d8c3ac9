"""Which detector gets each series, once a group routes.

When a partition is handed over to the routers, it lists the series that it holds in the routers'
partition of the state topic. Those stay where they are, and any other goes by its hash.
"""

from collections.abc import Iterator, Sequence
from hashlib import blake2b

import numpy as np

from streamer.bus.routing.numbering import Numbering
from streamer.bus.state import entries
from streamer.bus.state.entries import Stored, seal, under
from streamer.events import Indices, Keys

LISTED_PER_RECORD = 60_000
NAME_BYTES = 150  # that a remembered key takes, beside its text


def fingerprints(keys: Sequence[str]) -> Indices:
    """A number for each series. It decides where state is stored, so it must never change."""
    digests = [blake2b(key.encode(), digest_size=8).digest() for key in keys]
    return np.frombuffer(b"".join(digests), "<i8")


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
        """`stored` is the routers' partition of the state topic."""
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


class Addresses:
    """Remembers the home of each key, so that its fingerprint is taken only once."""

    def __init__(self, homes: Homes, partitions: int) -> None:
        self.numbering = Numbering()
        self.size = 0  # in bytes
        self._homes, self._partitions = homes, partitions
        # By each key's number. NumPy sorts small integers in linear time.
        self._known = np.empty(0, np.min_scalar_type(partitions))

    def by_home(self, keys: Keys) -> list[Indices]:
        """The places of each home's events, in order. The keys must come from `numbering`."""
        if added := self.numbering.names[len(self._known) :]:
            homes = self._homes.of(fingerprints(added)).astype(self._known.dtype)
            self._known = np.concatenate([self._known, homes])
            self.size += NAME_BYTES * len(added) + sum(map(len, added))
        homes = self._known[keys.codes]
        counts = np.bincount(homes, minlength=self._partitions)
        return np.split(homes.argsort(kind="stable"), counts.cumsum()[:-1])
