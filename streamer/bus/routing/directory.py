"""Which partition has each series, for producers whose partitioner is none of the common ones.

No rule then says where a key belongs, so only a full list can show that one has moved. Each such
partition keeps the fingerprints of its series in the routers' partition of the state topic, and a
worker reads the others' lists when it meets a new key. Other groups write and read none of this.
"""

from collections.abc import Callable, Sequence

import numpy as np

from streamer.bus.client.cluster import FIRST, STABLE_END, Cluster
from streamer.bus.client.reader import PartitionReader
from streamer.bus.client.transaction import Transaction
from streamer.bus.routing.homes import fingerprints, listing
from streamer.bus.state import entries
from streamer.bus.state.entries import record, seal, unseal
from streamer.bus.topics.preparation import Topics
from streamer.detector import Detector
from streamer.events import Indices

RECENT = 1000  # A partition's new series are listed apart, in supplements of at least this many.
SUPPLEMENTS = 16  # After so many its whole list is written anew, which takes a hash of every key.
LARGEST_SUPPLEMENT = 50_000  # series, which fit one record


class Directory:
    def __init__(
        self, topics: Topics, cluster: Cluster, connect: Callable[[], PartitionReader]
    ) -> None:
        self._store, self._topics, self._cluster = topics.router_state, topics, cluster
        self._connect = connect
        self._reader: PartitionReader | None = None
        self._read = 0  # the offset up to which `_lists` is current
        self._lists: dict[bytes, Indices] = {}  # sorted fingerprints, by the key of their record
        self._recent: dict[int, dict[str, None]] = {}  # of the partitions whose list is written
        self._supplements: dict[int, int] = {}  # how many of each partition's are full

    def update(
        self, number: int, detector: Detector, new_keys: Sequence[str], into: Transaction
    ) -> None:
        """List those of the new keys that the detector has admitted, or at first all its keys."""
        recent, prefix = self._recent.get(number), entries.DIRECTORY + b"%d/" % number
        admitted = dict.fromkeys(key for key in new_keys if key in detector.table.slots)
        written: dict[bytes, bytes | None] = {}
        full = self._supplements.get(number, 0)
        if recent is None or full == SUPPLEMENTS or len(admitted) > LARGEST_SUPPLEMENT:
            self.refresh()
            written |= dict.fromkeys(key for key in self._lists if key.startswith(prefix))
            written |= listing(entries.DIRECTORY, number, detector.keys(taught=False))
            self._recent[number], self._supplements[number] = {}, 0
        elif admitted:
            recent |= admitted
            written[prefix + b"recent%d" % full] = seal(fingerprints(list(recent)).tobytes())
            if len(recent) >= RECENT:
                self._recent[number], self._supplements[number] = {}, full + 1
        into.add(record(self._store, key, value) for key, value in written.items())

    def reset(self, number: int) -> None:
        """Have the partition's next update write its whole list."""
        self._recent.pop(number, None)

    def lists_elsewhere(self, number: int, keys: Sequence[str]) -> bool:
        """True if any other partition lists one of these keys, as of the last refresh."""
        series, own = fingerprints(keys), entries.DIRECTORY + b"%d/" % number
        return any(
            (listed[listed.searchsorted(series) % len(listed)] == series).any()
            for key, listed in self._lists.items()
            if not key.startswith(own)
        )

    def refresh(self) -> None:
        end = self._cluster.offset(self._store, STABLE_END)
        if end <= self._read:
            return
        self._reader = self._reader or self._connect()
        start = self._topics.position(
            self._store, self._read or self._cluster.offset(self._store, FIRST)
        )
        for piece in self._reader.span(self._store, start, end):
            for key, value in zip(piece.records.keys, piece.records.values, strict=True):
                if key and key.startswith(entries.DIRECTORY):
                    self._lists.pop(key, None)
                    if value:
                        self._lists[key] = np.sort(np.frombuffer(unseal(value, bytes, key), "<i8"))
        self._read = end

    def close(self) -> None:
        if self._reader:
            self._reader.close()
