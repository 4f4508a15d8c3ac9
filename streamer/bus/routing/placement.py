"""Notices when producers start to send a series to another partition.

That happens when they change their partitioner, as from librdkafka's to Java's. Each partition
keeps a little evidence: its first few keys, and the common partitioners that explain all its keys.
Workers share it through the notes on their committed offsets. A key that is new to a partition has
moved if another partition lists it, or if it contradicts the partitioner of the whole group.
Where no common partitioner explains the keys, `directory.py` lists them all.
"""

import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from hashlib import blake2b
from itertools import islice

from kafka.partitioner import murmur2

from streamer.bus.client.cluster import Cluster
from streamer.bus.client.positions import Committed
from streamer.bus.client.transaction import Transaction
from streamer.bus.routing.directory import Directory
from streamer.bus.topics.preparation import Topics
from streamer.detector import Detector

ROUTED = "routed"  # the note on the input's offsets, once a router reads it
LISTED = 16  # keys of each partition. So many fit a partitioner by chance once in 20,000 at most.
CHECKED = 256  # new keys of each batch. A change of partitioner moves half of all keys or more.
REFRESH_SECONDS = 5.0


@lru_cache(1 << 16)
def java_hash(key: str) -> int:
    """The hash of Kafka's own partitioner. kafka-python is slow to work it out."""
    return int(murmur2(key.encode())) & 0x7FFFFFFF


def _librdkafka_hash(key: str) -> int:
    return zlib.crc32(key.encode())


def _sarama_hash(key: str) -> int:
    """FNV-1a, taken as a signed number without its sign."""
    hashed = 0x811C9DC5
    for byte in key.encode():
        hashed = (hashed ^ byte) * 0x01000193 & 0xFFFFFFFF
    return min(hashed, (1 << 32) - hashed)


PARTITIONERS: dict[str, Callable[[str], int]] = {
    "murmur2": java_hash,
    "crc32": _librdkafka_hash,
    "fnv1a": _sarama_hash,
}


def common_partitioner(homes: dict[str, int], partitions: int) -> str | None:
    """The one that sends each of these keys to its partition, if there are enough keys to tell."""
    some = list(homes.items())[:: max(1, len(homes) // CHECKED)]
    for name, hashed in PARTITIONERS.items():
        if len(some) >= LISTED and all(hashed(key) % partitions == home for key, home in some):
            return name
    return None


@dataclass
class KeyEvidence:
    """What one partition has seen."""

    partitioners: set[str] = field(default_factory=lambda: set(PARTITIONERS))
    keys: set[str] = field(default_factory=set)  # as short hashes

    @classmethod
    def read(cls, note: str) -> "KeyEvidence":
        if not note or note == ROUTED:
            return cls()
        words = set(note.split())
        return cls(words & PARTITIONERS.keys(), words - PARTITIONERS.keys())

    @property
    def note(self) -> str:
        return " ".join([*sorted(self.partitioners), *sorted(self.keys)]) if self.keys else ""


class Placement:
    def __init__(self, topics: Topics, cluster: Cluster, directory: Directory) -> None:
        self._topics, self._cluster, self._directory = topics, cluster, directory
        self._unlisted: dict[int, list[str]] = {}  # new keys, which the directory may yet need
        self._directory_fresh = False
        self._own: dict[int, KeyEvidence] = {}
        self._others: dict[int, KeyEvidence] = {}
        self._refreshed = -REFRESH_SECONDS
        self._fresh = False  # True once the others' notes have been read in this round

    def start_round(self) -> None:
        """Other workers have committed since the last, so their notes may have changed."""
        self._fresh = self._directory_fresh = False

    def adopt(self, number: int, keys: list[str]) -> None:
        """This worker has taken up a partition, which holds these series, oldest first."""
        self._own[number], self._unlisted[number] = KeyEvidence(), []
        self._directory.reset(number)
        for key in [*keys[:CHECKED], *keys[CHECKED:][-CHECKED:]]:
            self._learn(number, key, self._fitting(number, key))

    def release(self, number: int) -> None:
        self._own.pop(number, None)
        self._unlisted.pop(number, None)
        self._refreshed = -REFRESH_SECONDS

    def note(self, number: int) -> str:
        return self._own[number].note

    def end_round(self, number: int, detector: Detector, into: Transaction) -> None:
        """List the partition's series in the directory, if no partitioner explains them."""
        new_keys, self._unlisted[number] = self._unlisted[number], []
        if self._topics.checks_keys and not self._own[number].partitioners:
            self._directory.update(number, detector, new_keys, into)

    def has_moved(self, number: int, new_keys: list[str]) -> bool:
        """True if any of these keys, which the partition does not hold, seems to live elsewhere."""
        if not new_keys:
            return False
        if self._is_contradicted(number, new_keys):
            return True
        if self._own[number].partitioners & self._combined(number).partitioners:
            return False
        if not self._directory_fresh:
            self._directory.refresh()
            self._directory_fresh = True
        self._unlisted[number] += new_keys
        return self._directory.lists_elsewhere(number, new_keys)

    def _is_contradicted(self, number: int, new_keys: list[str]) -> bool:
        own, others = self._own[number], None
        for key in islice(new_keys, CHECKED):
            if (hashed := _short_hash(key)) in own.keys:  # a key that the detector turns away
                continue
            fitting = self._fitting(number, key)
            decisive = fitting != own.partitioners or len(own.keys) < LISTED
            outdated = time.monotonic() > self._refreshed + REFRESH_SECONDS
            if outdated or (decisive and not self._fresh):
                self._refresh()
                others = None
            others = others or self._combined(number)
            agreed = own.partitioners & others.partitioners
            established = agreed and len(own.keys) + len(others.keys) >= LISTED
            if hashed in others.keys or (established and not agreed & fitting):
                return True
            self._learn(number, key, fitting)
        return False

    def _fitting(self, number: int, key: str) -> set[str]:
        """Those of the partition's partitioners that send this key there too."""
        count, names = self._topics.partitions, self._own[number].partitioners
        return {name for name in names if PARTITIONERS[name](key) % count == number}

    def _learn(self, number: int, key: str, fitting: set[str]) -> None:
        own = self._own[number]
        own.partitioners = fitting
        if len(own.keys) < LISTED:
            own.keys.add(_short_hash(key))

    def _combined(self, but: int) -> KeyEvidence:
        combined = KeyEvidence()
        for number, evidence in (self._others | self._own).items():
            if number != but:
                combined.partitioners &= evidence.partitioners
                combined.keys |= evidence.keys
        return combined

    def _refresh(self) -> None:
        self._refreshed, self._fresh, settings = time.monotonic(), True, self._topics.settings
        if len(self._own) < self._topics.partitions:
            self._others = {
                partition.partition: KeyEvidence.read(Committed.read(stored).note)
                for partition, stored in self._cluster.group_offsets(settings.group).items()
                if partition.topic == settings.input_topic
            }


def _short_hash(key: str) -> str:
    return blake2b(key.encode(), digest_size=6).hexdigest()
