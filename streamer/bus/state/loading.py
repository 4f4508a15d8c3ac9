"""Reading a detector's partition of the state topic, without holding its chunks in memory.

The manifest says which chunks count and where each belongs, but it is written after them. So the
end of the partition is read first, and then the chunks go straight into the detector's arrays.
"""

from collections.abc import Callable, Generator, Iterator
from typing import NamedTuple

from streamer.bus.client.positions import Position
from streamer.bus.client.records import RecordColumns
from streamer.bus.routing.merge import Merge, StoredMerge
from streamer.bus.state import entries
from streamer.bus.state.entries import Command, Logged, Manifest, Stored, Turn, under, unseal
from streamer.config.detector import DetectorSettings
from streamer.config.fields import build
from streamer.detector import Detector, snapshots
from streamer.formats.registry.schemas import RegisteredSchema, Schemas

Read = Callable[[int, int], Iterator[RecordColumns]]  # gives the records between two offsets


class Checkpoint(NamedTuple):
    """A stored detector, and the log of what has happened to it since."""

    manifest: Manifest
    detector: Detector
    logged: list[Logged]  # up to the first turn
    published: Position | None  # where the last alert or dead letter was written
    schemas: Schemas
    turns: list[tuple[Turn, list[Logged]]]  # each with what was logged after it
    merge: Merge  # of the routed events that the detector has yet to score

    @property
    def inbox(self) -> Position:
        """Where the inbox is to be read from, once the logged commands have been replayed."""
        taken = [step.inbox_offset + 1 for step in self.logged if isinstance(step, Command)]
        return self.manifest.inbox.at(max([self.manifest.inbox.offset, *taken]))

    def legs(self) -> Iterator[tuple["Checkpoint", Manifest | None]]:
        """Each stretch between two turns, as if a checkpoint had been written at its start.

        With it comes where it ended, or None for the last. Replay it before asking for the next.
        """
        leg = self._replace(turns=[])
        for turn, logged in self.turns:
            yield leg._replace(published=None), turn.manifest
            settings = build(DetectorSettings, turn.settings)
            self.detector.reconfigure(settings, partitions=turn.partitions)
            if turn.renames:
                self.detector.expect_new_keys()
            schemas = {**leg.schemas, **turn.schemas}
            leg = leg._replace(manifest=turn.manifest, logged=logged, schemas=schemas)
        yield leg, None


class Loaded(NamedTuple):
    checkpoint: Checkpoint
    keys: list[bytes]  # of all the records that compaction would leave
    size: int  # of their values
    saved_ms: int  # when the manifest was written


class _StateRecord(NamedTuple):
    offset: int
    time_ms: int
    size: int
    value: bytes | None  # None for a deletion, and empty for a chunk


def load_checkpoint(
    read: Read, offsets: range, hint: int, require: Callable[[int], None] = lambda size: None
) -> Generator[float, None, Loaded | None]:
    """Yields the share that is done. Returns None if there is no checkpoint.

    `hint` is an offset shortly before the manifest. A wrong one costs only time. `require` is told
    how many bytes the detector will take before it takes them, and may raise. A checkpoint that is
    damaged or too new raises StreamerError.
    """
    recent: dict[bytes, _StateRecord] = {}
    for split in dict.fromkeys([hint if hint in offsets else offsets.start, offsets.start]):
        for records in read(split, offsets.stop):
            _note(records, recent)
            yield 0
        if entries.MANIFEST in (stored := _stored(recent)):
            break
    if not any(key.startswith((entries.MANIFEST, entries.CHUNK)) for key in stored):
        return None
    manifest = unseal(stored.get(entries.MANIFEST, b""), Manifest, entries.MANIFEST)
    loader = snapshots.Loader(manifest.head)
    require(manifest.memory or loader.model_bytes)
    wanted = {entries.CHUNK + name.encode(): name for name in loader.wanted}
    end = max([split, *(recent[key].offset + 1 for key in wanted.keys() & recent)])
    latest: dict[bytes, _StateRecord] = {}
    share = 0.0
    for records in read(offsets.start, end):
        _note(records, latest)
        for offset, key, value in zip(
            records.offsets.tolist(), records.keys, records.values, strict=True
        ):
            if value and key in wanted and not (key in recent and offset < recent[key].offset):
                loader.take(wanted[key], value)
            share = (offset + 1 - offsets.start) / (end - offsets.start)
        yield share
    stored = _stored(latest := latest | recent)
    chunks = (key.removeprefix(entries.CHUNK) for key in stored if key.startswith(entries.CHUNK))
    for _ in loader.finish({name.decode(errors="replace") for name in chunks}):
        yield 1
    checkpoint = _with_log(manifest, loader.detector, stored)
    size = sum(record.size for record in latest.values())
    return Loaded(checkpoint, list(stored), size, latest[entries.MANIFEST].time_ms)


def _note(records: RecordColumns, latest: dict[bytes, _StateRecord]) -> None:
    columns = records.offsets.tolist(), records.times_ms.tolist(), records.keys, records.values
    for offset, time_ms, key, value in zip(*columns, strict=True):
        kept = b"" if value and key and key.startswith(entries.CHUNK) else value
        latest[key or b""] = _StateRecord(offset, time_ms, len(value or b""), kept)


def _stored(latest: dict[bytes, _StateRecord]) -> Stored:
    return {key: record.value for key, record in latest.items() if record.value is not None}


def _merge(manifest: Manifest, stored: Stored) -> Merge:
    parts = [stored.get(entries.MERGE + b"%d" % n, b"") for n in range(manifest.merge_parts)]
    return Merge(unseal(b"".join(parts), StoredMerge, entries.MERGE) if parts else None)


def _with_log(manifest: Manifest, detector: Detector, stored: Stored) -> Checkpoint:
    log: dict[bytes, Logged | Turn] = {}
    for kind, prefix in entries.LOG_PREFIXES.items():
        log.update(under(stored, prefix, kind))
    published = None
    if entries.PUBLISHED in stored:
        published = unseal(stored[entries.PUBLISHED], Position, entries.PUBLISHED)
    schemas = {int(n): schema for n, schema in under(stored, entries.SCHEMA, RegisteredSchema)}
    checkpoint = Checkpoint(
        manifest, detector, [], published, schemas, [], _merge(manifest, stored)
    )
    logged = checkpoint.logged
    for step in map(log.__getitem__, sorted(log)):
        if isinstance(step, Turn):
            checkpoint.turns.append((step, logged := []))
        else:
            logged.append(step)
    return checkpoint
