"""Keeps one detector recoverable: checkpoints, and a log of what has happened since the last.

A detector's state follows from its last checkpoint, the records that it has read since, and the
ticks of the clock, users' commands and changes of its memory limit among them. The records stay in
their topic, so only the rest is logged. So is the position after the last alert or dead letter, in
case the group's offsets expire.
"""

import logging
import time
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import NamedTuple

from kafka.errors import KafkaError

from streamer.bus.client.cluster import Cluster
from streamer.bus.client.positions import Position
from streamer.bus.client.transaction import Transaction
from streamer.bus.state import entries
from streamer.bus.state.entries import (
    Command,
    Logged,
    Manifest,
    Stored,
    record,
    seal,
    under,
    unseal,
)
from streamer.bus.topics.preparation import Topics
from streamer.detector import Detector, snapshots
from streamer.formats.registry.schemas import RegisteredSchema, Schemas
from streamer.metrics import Metrics

log = logging.getLogger(__name__)
RELEASE = version("streamer")
SHORTEST_INTERVAL = 5.0  # between checkpoints, in seconds
IDLE_BYTES_PER_SECOND = 50_000  # that a group's checkpoints may write, however little comes in


class Checkpoint(NamedTuple):
    """All that a partition of the state topic holds."""

    manifest: Manifest
    detector: Detector
    logged: list[Logged]
    published: Position | None  # where the last alert or dead letter since then was written
    schemas: Schemas

    @property
    def inbox(self) -> Position:
        """Where the inbox is to be read from, once the logged commands have been replayed."""
        taken = [step.inbox_offset + 1 for step in self.logged if isinstance(step, Command)]
        return self.manifest.inbox.at(max([self.manifest.inbox.offset, *taken]))


def load_checkpoint(
    stored: Stored, require: Callable[[int], None] = lambda size: None
) -> Checkpoint | None:
    """None if there is no checkpoint. Raises StreamerError if it is damaged or too new.

    `require` is first told how many bytes the detector will take, and may raise.
    """
    logged: dict[bytes, Logged] = {}
    for kind, prefix in entries.LOG_PREFIXES.items():
        logged.update(under(stored, prefix, kind))
    chunks = {
        key.removeprefix(entries.CHUNK).decode(errors="replace"): value
        for key, value in stored.items()
        if key.startswith(entries.CHUNK)
    }
    if not chunks and entries.MANIFEST not in stored:
        return None
    manifest = unseal(stored.get(entries.MANIFEST, b""), Manifest, entries.MANIFEST)
    published = None
    if entries.PUBLISHED in stored:
        published = unseal(stored[entries.PUBLISHED], Position, entries.PUBLISHED)
    require(manifest.memory)
    detector = snapshots.load(manifest.head, chunks)
    steps = [logged[number] for number in sorted(logged)]
    return Checkpoint(manifest, detector, steps, published, _schemas(stored))


def _schemas(stored: Stored) -> Schemas:
    return {int(n): schema for n, schema in under(stored, entries.SCHEMA, RegisteredSchema)}


class Checkpointer:
    """Its records join the round's transaction, so a checkpoint is stored whole or not at all."""

    def __init__(self, topics: Topics, number: int, cluster: Cluster, metrics: Metrics) -> None:
        self._topics, self._cluster, self._metrics = topics, cluster, metrics
        self._store, self._inbox = topics.state(number), topics.routed(number)
        self.urgent = False  # True if a replay could not get here, so this commit needs one
        self.stale = False  # True if the detector has changed since the last checkpoint
        self._size = 0  # of the last checkpoint
        self._saved = time.monotonic()
        self._bytes_read = 0  # since then
        self._log_keys: list[bytes] = []
        self._marked = False  # True if there is a record under PUBLISHED
        self._can_trim = True
        self.schemas: dict[int, RegisteredSchema] = {}  # by which the input is read, live or not

    def load(self, stored: Stored, require: Callable[[int], None]) -> Checkpoint | None:
        """Like `load_checkpoint`, and notes what the next checkpoint is to replace."""
        self._marked = entries.PUBLISHED in stored
        self._size = sum(map(len, stored.values()))
        prefixes = tuple(entries.LOG_PREFIXES.values())
        self._log_keys = [key for key in stored if key.startswith(prefixes)]
        self.schemas |= _schemas(stored)
        return load_checkpoint(stored, require)

    def note_read(self, size: int) -> None:
        """The detector has taken so many bytes of records, which a replay would read again."""
        self._bytes_read += size
        self.stale |= size > 0

    def keep_schemas(self, found: Schemas, into: Transaction) -> bool:
        """Store those that are new, and return True if there are any.

        A checkpoint must then join this commit. That way a replay needs no registry, and never has
        a schema for a record that was first rejected for the lack of it.
        """
        new = {n: schema for n, schema in found.items() if self.schemas.get(n) != schema}
        self.schemas |= new
        into.add(record(self._store, entries.SCHEMA + b"%d" % n, seal(s)) for n, s in new.items())
        return bool(new)

    def log(self, step: Logged, into: Transaction) -> None:
        self._log_keys.append(entries.LOG_PREFIXES[type(step)] + b"%010d" % len(self._log_keys))
        into.add([record(self._store, self._log_keys[-1], seal(step))])
        self.stale = True

    def log_published(self, position: Position, into: Transaction) -> None:
        into.add([record(self._store, entries.PUBLISHED, seal(position))])
        self._marked = True

    @property
    def due(self) -> bool:
        """Small state is saved often, and large state once three times its size has come in."""
        topics, age = self._topics, time.monotonic() - self._saved
        limit = min(topics.settings.checkpoint_interval, topics.retention_seconds / 10)
        affordable = age >= self._size * topics.partitions / IDLE_BYTES_PER_SECOND
        return self.stale and (
            age >= limit
            or self._bytes_read >= topics.retention_bytes / 4
            or (age >= SHORTEST_INTERVAL and (affordable or self._bytes_read >= 3 * self._size))
        )

    def save(self, detector: Detector, manifest: Manifest, into: Transaction) -> None:
        """Write a checkpoint, and delete the log that it makes needless."""
        snapshot = snapshots.dump(detector)
        manifest.head, manifest.memory = snapshot.head, detector.memory()
        manifest.release = RELEASE
        written = {entries.CHUNK + name.encode(): chunk for name, chunk in snapshot.chunks.items()}
        written[entries.MANIFEST] = seal(manifest)
        gone = [entries.CHUNK + name.encode() for name in snapshot.gone]
        gone += [*self._log_keys, *[entries.PUBLISHED] * self._marked]
        into.add(record(self._store, key, value) for key, value in written.items())
        into.add(record(self._store, key, None) for key in gone)
        self._size = sum(map(len, written.values()))
        into.afterwards.append(partial(self._metrics.state_bytes.inc, self._size))
        if manifest.inbox.offset:
            into.afterwards.append(partial(self._trim_inbox, manifest.inbox.offset))
        self.urgent = self.stale = self._marked = False
        self._log_keys, self._bytes_read, self._saved = [], 0, time.monotonic()

    def _trim_inbox(self, offset: int) -> None:
        try:
            self._cluster.admin.delete_records({self._inbox: offset})
        except KafkaError as error:
            if self._can_trim:
                log.warning(
                    "Cannot trim %s, which grows until that works: %s. Grant Delete on it.",
                    *(self._inbox.topic, error),
                )
            self._can_trim = False
        else:
            self._can_trim = True
