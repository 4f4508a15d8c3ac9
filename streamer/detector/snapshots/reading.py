"""From a head and chunks to a detector."""

from collections.abc import Callable, Mapping

import msgpack
import msgspec
import numpy as np

from streamer.config.detector import DetectorSettings
from streamer.config.fields import build
from streamer.detector.detector import Detector
from streamer.detector.scoring.pool import Pool
from streamer.detector.snapshots import migration
from streamer.detector.snapshots.contents import Block, BlockEntry, GroupEntry, Head
from streamer.detector.snapshots.fields import Layout, as_bytes, copy_arrays, copy_fields
from streamer.detector.snapshots.seal import VERSION, damaged, unseal
from streamer.detector.snapshots.writing import describe
from streamer.detector.table.groups import FREE, Group, Home
from streamer.detector.table.nursery import Nursery
from streamer.detector.table.sizes import sizes
from streamer.detector.table.table import Stored, Table

Filler = Callable[[Block, int], None]  # copies a block into its pool, from the given row on
_BLOCKS = msgspec.msgpack.Decoder(Block)


def load(head: bytes, chunks: Mapping[str, bytes]) -> Detector:
    """The detector as it was dumped, with the settings that it had. Other chunks are ignored."""
    version, body = unseal(head, "head")
    found = migration.read_head(body) if version == 1 else msgspec.msgpack.decode(body, type=Head)
    detector = Detector(build(DetectorSettings, found.settings), partitions=found.partitions)
    table = detector.table
    copy_fields(table.fleet, slice(None), np.frombuffer(found.fleet, found.fleet_layout.dtype()))
    table.stored = Stored(found.generation, chunks=set(chunks))
    for entry in found.groups:
        _restore(table, found, version, entry, chunks)
    table.recount()
    detector.install(detector.settings, detector.partitions, table)
    return detector


def _restore(
    table: Table, head: Head, version: int, entry: GroupEntry, chunks: Mapping[str, bytes]
) -> None:
    """Put each series of a group back in the row that it had."""
    group = table.groups[table.group(Home(entry.rule, entry.supplied, entry.nursery), entry.number)]
    blocks, size = [block for block in head.blocks if block.group == entry.number], entry.block_rows
    group.seat(np.full(max((block.block + 1 for block in blocks), default=0) * size, FREE))
    stored = version, head.series_layout, entry
    today = VERSION, Layout.of(table.series), describe(entry.number, group)
    if msgspec.msgpack.encode(stored) == msgspec.msgpack.encode(today):
        # The next head describes today's layouts, so it can keep only blocks that have them.
        table.stored.blocks |= {block[:2]: block for block in blocks}
        fill = _copier(group.pool)
    else:
        fill = _converter(group, head, version, entry)
    keys, labels, records = [], [], bytearray()
    for block in blocks:
        content = _open(block, version, chunks)
        fill(content, block.block * size)
        own_keys, own_labels = msgpack.unpackb(content.names, unicode_errors="surrogatepass")
        keys += own_keys
        labels += own_labels
        records += content.series
    series, slots = np.frombuffer(records, head.series_layout.dtype()), table.claim(keys)
    if version == 1:
        series = migration.series_records(series, group.settings)
        series["size"] = sizes(keys, labels)
    copy_fields(table.series, slots, series)
    table.labels[slots] = labels
    group.slots[series["row"]] = slots
    group.rows.free = np.flatnonzero(group.slots[: group.rows.size] == FREE)[::-1].tolist()


def _copier(pool: Pool | Nursery) -> Filler:
    """For blocks in today's layout, whose bytes need no reading."""
    targets = [(as_bytes(array), array[:1].nbytes) for array in pool.arrays.values()]

    def fill(block: Block, first: int) -> None:
        for (target, stride), data in zip(targets, block.arrays, strict=True):
            target[first * stride : first * stride + len(data)] = data

    return fill


def _converter(group: Group, head: Head, version: int, entry: GroupEntry) -> Filler:
    series_type = head.series_layout.dtype()
    row_types = {name: layout.dtype() for name, layout in entry.arrays.items()}

    def fill(block: Block, first: int) -> None:
        series = np.frombuffer(block.series, series_type)
        rows = series["row"].astype(np.int64)
        pairs = zip(row_types.items(), block.arrays, strict=True)
        old = {
            name: np.frombuffer(data, row_type)[rows - first] for (name, row_type), data in pairs
        }
        if version == 1 and isinstance(group.pool, Pool):
            migration.converter(group.pool)(old, series, group.settings, group.pool, rows)
        else:
            copy_arrays(group.pool, rows, old)

    return fill


def _open(block: BlockEntry, version: int, chunks: Mapping[str, bytes]) -> Block:
    names = block.chunks()
    if missing := [name for name in names if name not in chunks]:
        raise damaged(f"chunk {missing[0]}", "is missing")
    sealed = unseal(b"".join([chunks[name] for name in names]), f"chunk {names[0]}", block.checksum)
    if sealed.version != version:
        raise damaged(f"chunk {names[0]}", "is in another format than its head")
    return _BLOCKS.decode(sealed.body)
