"""Keeps one detector recoverable: checkpoints, and a log of what has happened since the last.

A detector's state follows from its last checkpoint, the records that it has read since, and the
ticks of the clock, users' commands and changes of its settings or memory limit among them. The
records stay in their topic, so only the rest is logged. So is the position after the last alert or
dead letter, in case the group's offsets expire.

A checkpoint is written in steps, each in a transaction of its own, and the detector goes on scoring
between them. Only the last step has the manifest, and deletes the checkpoint before and its log.
So until that is committed, the earlier steps are stray chunks that a restore ignores.
"""

import dataclasses
import logging
import time
from functools import partial
from importlib.metadata import version

from kafka.errors import KafkaError
from msgspec import structs

from streamer.bus.client.cluster import END, Cluster
from streamer.bus.client.positions import Position
from streamer.bus.client.transaction import Transaction
from streamer.bus.routing.merge import Merge
from streamer.bus.routing.packets import PACKET_BYTES
from streamer.bus.state import entries
from streamer.bus.state.entries import InboxNote, Logged, Manifest, Turn, record, seal
from streamer.bus.state.loading import Loaded
from streamer.bus.topics.preparation import Topics
from streamer.detector import Detector, snapshots
from streamer.formats.registry.schemas import RegisteredSchema, Schemas
from streamer.metrics import Metrics

log = logging.getLogger(__name__)
RELEASE = version("streamer")
STEP_BYTES = 16 << 20  # One step of a checkpoint writes about this many bytes of models.
SHORTEST_INTERVAL = 5.0  # from a change to the checkpoint that stores it, in seconds
IDLE_BYTES_PER_SECOND = 50_000  # that a group's checkpoints may write, however little comes in


class Checkpointer:
    """What it logs joins the round's transaction, and so does the last step of a checkpoint."""

    def __init__(self, topics: Topics, number: int, cluster: Cluster, metrics: Metrics) -> None:
        self._topics, self._cluster, self._metrics = topics, cluster, metrics
        self._store, self._inbox = topics.state(number), topics.routed(number)
        self.urgent = False  # True if a replay could not get here, so this commit needs one
        self.schemas: dict[int, RegisteredSchema] = {}  # by which the input is read, live or not
        self.merge = Merge()  # which is stored with the detector
        self._merge_keys: list[bytes] = []
        self._can_trim = True
        # These are about the last checkpoint.
        self._size, self.saved = 0, time.monotonic()  # the bytes that it wrote, and when it ended
        self._hint = 0  # an offset in the state topic, shortly before its manifest
        # These are about what has happened since.
        self._changed: float | None = None  # when the detector first changed
        self._bytes_read = 0
        self._log_keys: list[bytes] = []
        self._marked = False  # True if there is a record under PUBLISHED
        self._turned = False  # True if a turn has been logged
        self._new_schemas: dict[int, RegisteredSchema] = {}
        self._forgotten: list[int] = []  # the inbox's offset of each `forget`
        # These are about the checkpoint that is under way.
        self._draft: snapshots.Draft | None = None
        self._written = 0  # bytes
        self._erased = 0  # how many of `_forgotten` came before it began, and so are erased by it

    def resume(self, loaded: Loaded, note: InboxNote) -> None:
        """Go on from what the last owner has stored."""
        checkpoint, prefixes = loaded.checkpoint, tuple(entries.LOG_PREFIXES.values())
        self._size, self._hint, self.merge = loaded.size, note.hint, checkpoint.merge
        self._merge_keys = [key for key in loaded.keys if key.startswith(entries.MERGE)]
        self._log_keys = [key for key in loaded.keys if key.startswith(prefixes)]
        self._marked, self._turned = entries.PUBLISHED in loaded.keys, bool(checkpoint.turns)
        self._forgotten = [note.unerased] * (note.unerased >= 0)
        for turn, _ in checkpoint.turns:
            self._new_schemas |= turn.schemas
        self.schemas |= {**checkpoint.schemas, **self._new_schemas}
        if self._log_keys or self._forgotten or checkpoint.detector.table.stored.journalled:
            self.note_change()

    @property
    def note(self) -> InboxNote:
        return InboxNote(self._hint, min(self._forgotten, default=-1))

    def note_change(self) -> None:
        self._changed = self._changed or time.monotonic()

    def note_read(self, size: int) -> None:
        """The detector has taken so many bytes of records, which a replay would read again."""
        self._bytes_read += size
        if size:
            self.note_change()

    def note_forgotten(self, inbox_offset: int) -> None:
        """Only a checkpoint that begins after this erases the series from Kafka."""
        self._forgotten.append(inbox_offset)
        self.note_change()

    def new_schemas(self, found: Schemas) -> Schemas:
        """Those that need a turn before they are used.

        That way a replay needs no registry, and never has a schema for a record that was first
        rejected for the lack of it.
        """
        return {n: schema for n, schema in found.items() if self.schemas.get(n) != schema}

    def log(self, step: Logged | Turn, into: Transaction) -> None:
        self._log_keys.append(entries.LOG_PREFIXES[type(step)] + b"%010d" % len(self._log_keys))
        into.add([record(self._store, self._log_keys[-1], seal(step))])
        self.note_change()

    def log_turn(
        self,
        detector: Detector,
        manifest: Manifest,
        into: Transaction,
        *,
        renames: bool = False,
        schemas: Schemas | None = None,
    ) -> None:
        """The detector has just switched to these settings, and to what the manifest says."""
        settings, new = dataclasses.asdict(detector.settings), dict(schemas or {})
        at = structs.replace(manifest, head=b"")
        self.log(Turn(at, settings, detector.partitions, renames, new), into)
        self.schemas |= new
        self._new_schemas |= new
        self._turned = True
        self._unmark(into)  # That position may be in a topic which is no longer read.

    def log_published(self, position: Position, into: Transaction) -> None:
        into.add([record(self._store, entries.PUBLISHED, seal(position))])
        self._marked = True

    @property
    def stale(self) -> bool:
        """True if another checkpoint would store more, or make a restore quicker."""
        return self._changed is not None

    @property
    def under_way(self) -> bool:
        return self._draft is not None

    @property
    def wanted(self) -> bool:
        """True if a checkpoint should begin now, although nothing needs to wait for it."""
        return self._turned or bool(self._forgotten)

    @property
    def due(self) -> bool:
        """Small state is saved often, and large state once three times its size has come in."""
        if self._changed is None:
            return False
        topics, now = self._topics, time.monotonic()
        limit = min(topics.settings.checkpoint_interval, topics.retention_seconds / 10)
        affordable = now - self.saved >= self._size * topics.partitions / IDLE_BYTES_PER_SECOND
        worthwhile = affordable or self._bytes_read >= 3 * self._size
        return (
            now - self.saved >= limit
            or self._bytes_read >= topics.retention_bytes / 4
            or (worthwhile and now - self._changed >= SHORTEST_INTERVAL)
        )

    def save(
        self, detector: Detector, manifest: Manifest, into: Transaction, earlier: Transaction
    ) -> bool:
        """Write the next step of a checkpoint, and return True if that was the last.

        The last step joins `into`, which must bring the group to the manifest's positions. Any
        other joins `earlier`, which may be the same transaction or be committed before it.
        """
        if not self._draft:
            self._draft, self._written = snapshots.Draft(detector), 0
            self._erased = len(self._forgotten)
        if not self._draft.advance(STEP_BYTES):
            self._write(_chunk_records(self._draft.set_aside()), earlier)
            return False
        snapshot, self._draft = self._draft.finish(), None
        self._hint = self._cluster.offset(self._store, END)
        manifest.memory, manifest.release = detector.memory(), RELEASE
        held = _merge_records(self.merge) if manifest.routed else {}
        manifest.merge_parts, written = len(held), _chunk_records(snapshot.chunks) | held
        written |= {entries.SCHEMA + b"%d" % n: seal(s) for n, s in self._new_schemas.items()}
        written[entries.MANIFEST] = seal(structs.replace(manifest, head=snapshot.head))
        self._write(written, into)
        gone = [entries.CHUNK + name.encode() for name in snapshot.gone] + self._log_keys
        gone += [key for key in self._merge_keys if key not in held]
        self._merge_keys = list(held)
        into.add(record(self._store, key, None) for key in gone)
        self._unmark(into)
        if manifest.inbox.offset:
            into.afterwards.append(partial(self._trim_inbox, manifest.inbox.offset))
        self._size, self.saved = self._written, time.monotonic()
        self.urgent = self._turned = False
        self._log_keys, self._new_schemas, self._bytes_read = [], {}, 0
        del self._forgotten[: self._erased]
        unfinished = self._forgotten or detector.table.stored.journalled
        self._changed = self.saved if unfinished else None
        return True

    def _write(self, values: dict[bytes, bytes], into: Transaction) -> None:
        into.add(record(self._store, key, value) for key, value in values.items())
        self._written += (size := sum(map(len, values.values())))
        into.afterwards.append(partial(self._metrics.state_bytes.inc, size))

    def _unmark(self, into: Transaction) -> None:
        if self._marked:
            into.add([record(self._store, entries.PUBLISHED, None)])
        self._marked = False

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


def _merge_records(merge: Merge) -> dict[bytes, bytes]:
    sealed = seal(merge.stored())
    starts = enumerate(range(0, len(sealed), PACKET_BYTES))
    return {entries.MERGE + b"%d" % n: sealed[start : start + PACKET_BYTES] for n, start in starts}


def _chunk_records(chunks: dict[str, bytes]) -> dict[bytes, bytes]:
    return {entries.CHUNK + name.encode(): chunk for name, chunk in chunks.items()}
