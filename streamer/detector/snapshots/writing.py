"""From a detector to a head and chunks."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import msgpack
import numpy as np

from streamer.detector.detector import Detector
from streamer.detector.series.record import Series
from streamer.detector.snapshots.contents import Block, BlockEntry, GroupEntry, Head
from streamer.detector.snapshots.layouts import Layout, as_bytes
from streamer.detector.snapshots.seal import seal
from streamer.detector.table.arrays import raw
from streamer.detector.table.groups import FREE, Group
from streamer.detector.table.table import Stored, Table

BLOCK_BYTES = 1 << 18  # This many bytes of neighbouring rows are written together.
CHUNK_BYTES = 1 << 19  # This is half of Kafka's default limit on a record.


class Snapshot(NamedTuple):
    """Store the chunks, then the head, and only then delete those that are gone."""

    head: bytes
    chunks: dict[str, bytes]
    gone: list[str]


def dump(detector: Detector) -> Snapshot:
    """What has changed since the last dump or load, which must have been stored."""
    table = detector.table
    snapshot, table.stored = write(detector, table.stored)
    table.used["dirty"] = False
    for group in table.groups.values():
        group.vacated[:] = False
    return snapshot


def write(detector: Detector, before: Stored) -> tuple[Snapshot, Stored]:
    """What a store that holds `before` lacks, and what it will then hold. Changes nothing."""
    table, generation = detector.table, before.generation + 1
    groups = [describe(number, group) for number, group in table.groups.items()]
    blocks: list[BlockEntry] = []
    chunks: dict[str, bytes] = {}
    for entry, group in zip(groups, table.groups.values(), strict=True):
        for block, changed in _blocks(table, group, entry.block_rows):
            if not changed and (kept := before.blocks.get((entry.number, block))):
                blocks.append(BlockEntry(*kept))
                continue
            sealed, checksum = seal(_pack(table, group, block, entry.block_rows))
            parts = [sealed[at : at + CHUNK_BYTES] for at in range(0, len(sealed), CHUNK_BYTES)]
            blocks.append(BlockEntry(entry.number, block, generation, len(parts), checksum))
            chunks.update(zip(blocks[-1].chunks(), parts, strict=True))
    head = Head(
        settings=dataclasses.asdict(detector.settings),
        partitions=detector.partitions,
        fleet=table.fleet.tobytes(),
        fleet_layout=Layout.of(table.fleet),
        series_layout=Layout.of(table.series),
        groups=groups,
        generation=generation,
        blocks=blocks,
        mutes=table.mutes.all,
    )
    names = {name for block in blocks for name in block.chunks()}
    after = Stored(generation, {block[:2]: block for block in blocks}, names)
    return Snapshot(seal(head)[0], chunks, sorted(before.chunks - names)), after


def describe(number: int, group: Group) -> GroupEntry:
    arrays = {name: Layout.of(array) for name, array in group.pool.arrays.items()}
    block_rows = max(1, BLOCK_BYTES // (Series.dtype.itemsize + group.pool.row_bytes))
    return GroupEntry(number, *group.home, block_rows, arrays)


def _blocks(table: Table, group: Group, size: int) -> Iterator[tuple[int, bool]]:
    """Each block that holds a series, and whether it has changed."""
    slots = group.slots[: group.rows.size]
    held = slots != FREE
    changed = group.vacated[: len(slots)] | (held & table.series["dirty"][slots])
    blocks = np.unique(np.flatnonzero(held) // size)
    rewritten = np.isin(blocks, np.flatnonzero(changed) // size)
    return zip(blocks.tolist(), rewritten.tolist(), strict=True)


def _pack(table: Table, group: Group, block: int, size: int) -> Block:
    first = block * size
    offsets = np.flatnonzero(group.slots[first : min(first + size, group.rows.size)] != FREE)
    slots = group.slots[first + offsets]
    series = raw(table.series)[slots].view(Series.dtype)
    # These depend on when a dump or an alert was last made, and equal states must dump alike.
    series["dirty"] = series["digest"] = 0
    names = [table.keys[slots].tolist(), table.labels[slots].tolist()]
    rows = slice(first, first + offsets[-1] + 1)
    return Block(
        memoryview(msgpack.packb(names, unicode_errors="surrogatepass")),
        as_bytes(series),
        [as_bytes(array[rows]) for array in group.pool.arrays.values()],
        tallies if any(tallies := table.tallies[slots].tolist()) else [],
        rosters if any(rosters := table.rosters[slots].tolist()) else [],
    )
