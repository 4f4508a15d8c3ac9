"""From a detector to a head and chunks, at once or in steps between which it goes on scoring."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgpack
import numpy as np

from streamer.detector.detector import Detector
from streamer.detector.scoring.journal import Action, Change, Journal
from streamer.detector.scoring.pool import Pool
from streamer.detector.series.record import Series
from streamer.detector.snapshots import redo
from streamer.detector.snapshots.contents import (
    JOURNAL,
    MODELS,
    SERIES,
    Block,
    BlockEntry,
    GroupEntry,
    Head,
)
from streamer.detector.snapshots.layouts import Layout, as_bytes
from streamer.detector.snapshots.seal import seal
from streamer.detector.table.arrays import raw
from streamer.detector.table.groups import FREE, Group
from streamer.detector.table.table import Stored, Table
from streamer.events import Indices

BLOCK_BYTES = 1 << 18  # This many bytes of neighbouring rows are written together.
CHUNK_BYTES = 1 << 19  # This is half of Kafka's default limit on a record.
SURVEYED_BLOCKS = 256  # This many are searched for changes at a time.


class Snapshot(NamedTuple):
    """Store the chunks, then the head, and only then delete those that are gone."""

    head: bytes
    chunks: dict[str, bytes]
    gone: list[str]


def dump(detector: Detector) -> Snapshot:
    """What has changed since the last dump or load, which must have been stored."""
    return Draft(detector).finish()


@dataclasses.dataclass
class _PoolProgress:
    """How far a draft has got with the models of one pool."""

    entry: GroupEntry
    pool: Pool
    journal: Journal = dataclasses.field(default_factory=Journal)
    blocks: list[BlockEntry] = dataclasses.field(default_factory=list)
    # The blocks of models that have changed since they were written.
    outdated: set[int] = dataclasses.field(default_factory=set)


class Draft:
    """A snapshot that is written in steps, and holds the detector as it is at the last step.

    The steps pass once through the rows of each pool. From then on, whatever happens to a row that
    they have passed goes into the pool's journal, which the next step writes out. The last step
    adds all the rest of the detector, which is usually small beside the models.

    A detector can have only one draft at a time, and each draft must be finished.
    """

    def __init__(self, detector: Detector, before: Stored | None = None) -> None:
        """`before` is what the store holds, if that is not the detector's last snapshot."""
        self._detector, self._before = detector, before or detector.table.stored
        self._generation = self._before.generation + 1
        # These go by the group itself, since another may take its number between two steps.
        self._progress: dict[Group, _PoolProgress] = {}
        self._chunks: dict[str, bytes] = {}  # These are not yet handed out.
        self._names: set[str] = set()  # Of all the chunks that it has made.

    def advance(self, most_bytes: float) -> bool:
        """Write about so many bytes of models. True means that none is left.

        If it is True, call `finish` before the detector changes. If not, call `set_aside`.
        """
        table = self._detector.table
        self._progress = {
            group: self._progress.get(group) or _PoolProgress(describe(number, group), group.pool)
            for number, group in table.groups.items()
            if isinstance(group.pool, Pool)
        }
        for progress in self._progress.values():
            self._write_journal(progress)
        for group, progress in self._progress.items():
            entry, size = progress.entry, progress.entry.model_rows
            for block, rows, changed in _blocks(table, group, size, progress.journal.end):
                if not (written := self._kept(entry, MODELS, block, changed)):
                    if most_bytes <= 0:
                        return False
                    arrays = _arrays(group, block * size, rows)
                    written = self._write(entry, MODELS, block, arrays)
                    most_bytes -= sum(map(len, arrays))
                progress.blocks.append(written)
                progress.journal.end = (block + 1) * size
        return True

    def set_aside(self) -> dict[str, bytes]:
        """Let the detector go on, and return the chunks so far. Store them before the head."""
        for progress in self._progress.values():
            progress.pool.journal = progress.journal
        chunks, self._chunks = self._chunks, {}
        return chunks

    def finish(self) -> Snapshot:
        """The rest of the snapshot. The next one will build on it, so it must be stored."""
        table = self._detector.table
        snapshot, table.stored = self.complete()
        table.used["dirty"] = False
        for group in table.groups.values():
            group.vacated[:] = False
        for progress in self._progress.values():
            progress.pool.journal = None
        return snapshot

    def complete(self) -> tuple[Snapshot, Stored]:
        """The rest of the snapshot, and what the store will then hold. The detector is not told."""
        self.advance(math.inf)
        detector, table = self._detector, self._detector.table
        groups = [describe(number, group) for number, group in table.groups.items()]
        blocks: list[BlockEntry] = []
        reusable: list[BlockEntry] = []
        for entry, group in zip(groups, table.groups.values(), strict=True):
            series = list(self._write_series(entry, group))
            blocks += series
            reusable += series
            if progress := self._progress.get(group):
                self._settle(progress)
                blocks += progress.blocks
                models = (block for block in progress.blocks if block.kind == MODELS)
                reusable += [block for block in models if block.block not in progress.outdated]
        head = Head(
            settings=dataclasses.asdict(detector.settings),
            partitions=detector.partitions,
            fleet=table.fleet.tobytes(),
            fleet_layout=Layout.of(table.fleet),
            series_layout=Layout.of(table.series),
            groups=groups,
            generation=self._generation,
            blocks=blocks,
            mutes=table.mutes.all,
        )
        names = {name for block in blocks for name in block.chunks()}
        journalled = any(block.kind == JOURNAL for block in blocks)
        after = Stored(self._generation, {each.place: each for each in reusable}, names, journalled)
        gone = sorted((self._before.chunks | self._names) - names)
        return Snapshot(seal(head)[0], self._chunks, gone), after

    def _write_series(self, entry: GroupEntry, group: Group) -> Iterator[BlockEntry]:
        table, size = self._detector.table, entry.block_rows
        for block, rows, changed in _blocks(table, group, size):
            yield self._kept(entry, SERIES, block, changed) or self._write(
                entry, SERIES, block, _series(table, group, block * size, rows)
            )

    def _write_journal(self, progress: _PoolProgress) -> None:
        if changes := progress.journal.changes:
            progress.outdated |= redo.blocks_changed(changes, progress.entry.model_rows)
            content = redo.pack(changes)
            number = len(progress.blocks)  # It rises, and so gives the journal's order.
            progress.blocks.append(self._write(progress.entry, JOURNAL, number, content))
            changes.clear()

    def _settle(self, progress: _PoolProgress) -> None:
        """End the journal with the incidents that are open.

        A later release may judge the journal's points differently. It must still end up with the
        incidents that consumers have been told of.
        """
        if progress.outdated:
            tracks = progress.pool.tracks
            rows = np.flatnonzero(tracks["incident"][: progress.journal.end])
            own = tracks.take(rows)
            progress.journal.changes.append(Change(Action.SETTLE, rows, {"tracks": own}))
            self._write_journal(progress)

    def _kept(self, entry: GroupEntry, kind: str, block: int, changed: bool) -> BlockEntry | None:
        """The block as the snapshot before has it, if that still holds."""
        kept = None if changed else self._before.blocks.get((entry.number, kind, block))
        return BlockEntry(*kept) if kept else None

    def _write(self, entry: GroupEntry, kind: str, block: int, content: Any) -> BlockEntry:
        sealed, checksum = seal(content)
        parts = [sealed[at : at + CHUNK_BYTES] for at in range(0, len(sealed), CHUNK_BYTES)]
        written = BlockEntry(entry.number, block, self._generation, len(parts), checksum, kind)
        self._chunks.update(zip(names := written.chunks(), parts, strict=True))
        self._names.update(names)
        return written


def describe(number: int, group: Group) -> GroupEntry:
    arrays = {name: Layout.of(array) for name, array in group.pool.arrays.items()}
    series_bytes, row_bytes = Series.dtype.itemsize, group.pool.row_bytes
    if group.home.nursery:
        sizes = max(1, BLOCK_BYTES // (series_bytes + row_bytes)), 0
    else:
        sizes = max(1, BLOCK_BYTES // series_bytes), max(1, BLOCK_BYTES // row_bytes)
    return GroupEntry(number, *group.home, sizes[0], arrays, sizes[1], group.rows.size)


def _blocks(
    table: Table, group: Group, size: int, first_row: int = 0
) -> Iterator[tuple[int, Indices, bool]]:
    """Each block that holds a series: its number, its rows in use, and whether it has changed."""
    for start in range(first_row, group.rows.size, SURVEYED_BLOCKS * size):
        part = slice(start, min(start + SURVEYED_BLOCKS * size, group.rows.size))
        held = group.slots[part] != FREE
        changed = group.vacated[part] | (held & table.series["dirty"][group.slots[part]])
        rewritten = set(((start + np.flatnonzero(changed)) // size).tolist())
        rows = start + np.flatnonzero(held)
        blocks, firsts = np.unique(rows // size, return_index=True)
        for block, own in zip(blocks.tolist(), np.split(rows, firsts[1:]), strict=False):
            yield block, own, block in rewritten


def _arrays(group: Group, first: int, rows: Indices) -> list[memoryview]:
    """The pool's rows, from a block's first to its last in use."""
    return [as_bytes(array[first : rows[-1] + 1]) for array in group.pool.arrays.values()]


def _series(table: Table, group: Group, first: int, rows: Indices) -> Block:
    slots = group.slots[rows]
    series = raw(table.series)[slots].view(Series.dtype)
    # These depend on when a dump or an alert was last made, and equal states must dump alike.
    series["dirty"] = series["digest"] = 0
    names = [table.keys[slots].tolist(), table.labels[slots].tolist()]
    return Block(
        memoryview(msgpack.packb(names, unicode_errors="surrogatepass")),
        as_bytes(series),
        _arrays(group, first, rows) if group.home.nursery else [],
        tallies if any(tallies := table.tallies[slots].tolist()) else [],
        rosters if any(rosters := table.rosters[slots].tolist()) else [],
    )
