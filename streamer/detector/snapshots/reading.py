"""From a head and chunks to a detector."""

from collections.abc import Callable, Mapping

import msgpack
import msgspec
import numpy as np

from streamer.config.detector import DetectorSettings
from streamer.config.fields import build
from streamer.config.model import MAX_FEATURES
from streamer.detector.detector import Detector
from streamer.detector.mutes import Mutes
from streamer.detector.scoring.pool import Pool
from streamer.detector.snapshots import migration
from streamer.detector.snapshots.contents import Block, BlockEntry, GroupEntry, Head
from streamer.detector.snapshots.layouts import Layout, as_bytes, copy_arrays, copy_fields
from streamer.detector.snapshots.seal import VERSION, damaged, unseal
from streamer.detector.snapshots.writing import describe
from streamer.detector.table.groups import FREE, Group, Home, supplied_features
from streamer.detector.table.nursery import Nursery
from streamer.detector.table.sizes import sizes
from streamer.detector.table.table import WAITING, Stored, Table
from streamer.errors import StreamerError
from streamer.events import EARLIEST, LATEST, Records

Filler = Callable[[Block, int], None]  # It copies a block into its pool, from the given row on.
_BLOCKS = msgspec.msgpack.Decoder(Block)


def load(head: bytes, chunks: Mapping[str, bytes]) -> Detector:
    """The detector as it was dumped, with the settings that it had. Other chunks are ignored."""
    version, body = unseal(head, "head")
    try:
        if version == 1:
            return _assemble(migration.read_head(body), version, chunks)
        return _assemble(msgspec.msgpack.decode(body, type=Head), version, chunks)
    except StreamerError:
        raise
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        # The checksums held, so the content was already wrong when it was written.
        raise damaged("content", f"does not fit together ({str(error)[:200]})") from error


def _assemble(head: Head, version: int, chunks: Mapping[str, bytes]) -> Detector:
    detector = Detector(build(DetectorSettings, head.settings), partitions=head.partitions)
    table, from_settings = detector.table, detector.table.fleet[["room", "budget"]].copy()
    copy_fields(table.fleet, slice(None), np.frombuffer(head.fleet, head.fleet_layout.dtype()))
    table.fleet[["room", "budget"]] = from_settings
    table.mutes = Mutes(head.mutes)
    table.stored = Stored(head.generation, chunks=set(chunks))
    blocks: dict[int, list[BlockEntry]] = {entry.number: [] for entry in head.groups}
    for block in head.blocks:
        _require(block.generation <= head.generation, "a block is newer than its head")
        blocks[block.group].append(block)
    for entry in head.groups:
        _restore(table, head, version, entry, blocks[entry.number], chunks)
    _require(len(table.groups) == len(head.groups), "a group is there twice")
    _require(len(table.slots) == table.places.size, "a key is there twice")
    _require(len(table.slots) <= detector.settings.max_series, "there are too many series")
    table.recount()
    detector.install(detector.settings, detector.partitions, table)
    return detector


def _restore(
    table: Table,
    head: Head,
    version: int,
    entry: GroupEntry,
    blocks: list[BlockEntry],
    chunks: Mapping[str, bytes],
) -> None:
    """Put each series of a group back in the row that it had."""
    group, size = _group(table, entry), entry.block_rows
    rows = max((block.block + 1 for block in blocks), default=0) * size
    _require(rows <= table.fleet["room"][0] + WAITING + size, "a block lies beyond max_series")
    group.seat(np.full(rows, FREE))
    stored = version, head.series_layout, entry
    today = VERSION, Layout.of(table.series), describe(entry.number, group)
    if msgspec.msgpack.encode(stored) == msgspec.msgpack.encode(today):
        # The next head describes today's layouts, so it can keep only blocks that have them.
        table.stored.blocks |= {block[:2]: block for block in blocks}
        series_type, fill = table.series.dtype, _copier(group.pool, size)
    else:
        series_type, fill = head.series_layout.dtype(), _converter(group, head, version, entry)
    keys, labels, tallies, rosters, records, counts = [], [], [], [], bytearray(), []
    for block in blocks:
        content = _open(block, version, chunks)
        fill(content, block.block * size)
        own_keys, own_labels = msgpack.unpackb(content.names, unicode_errors="surrogatepass")
        counts.append(len(content.series) / series_type.itemsize)
        _require(len(own_keys) == len(own_labels) == counts[-1], "a series has no key")
        keys += own_keys
        labels += own_labels
        tallies += content.tallies or [None] * len(own_keys)
        rosters += content.rosters or [None] * len(own_keys)
        records += content.series
    _require(set(map(type, keys)) <= {str}, "a key is not text")
    _require(set(map(type, labels)) <= {dict, type(None)}, "labels are not a map")
    series, slots = np.frombuffer(records, series_type), table.claim(keys)
    if version == 1:
        series = migration.series_records(series, keys, group.settings)
        series["size"] = sizes(keys, labels)
    copy_fields(table.series, slots, series)
    table.labels[slots], table.tallies[slots] = labels, np.array(tallies, object)
    table.rosters[slots] = np.fromiter(rosters, object, len(keys))
    # A table that is being loaded has no free slots, so these are its last ones.
    series = table.used[table.places.size - len(slots) :]
    _check_series(
        series, entry, np.repeat([block.block for block in blocks], list(map(int, counts)))
    )
    group.slots[series["row"]] = slots
    group.rows.free = np.flatnonzero(group.slots[: group.rows.size] == FREE)[::-1].tolist()
    _require(len(group.rows) == len(slots), "two series share a row")


def _group(table: Table, entry: GroupEntry) -> Group:
    settings, supplied = table.rules[entry.rule].settings, entry.supplied
    known = settings is not None and supplied == supplied_features(settings, supplied)
    _require(known and len(supplied) <= MAX_FEATURES, "a group does not follow from the settings")
    return table.groups[table.group(Home(entry.rule, supplied, entry.nursery), entry.number)]


def _check_series(series: Records, entry: GroupEntry, blocks: Records) -> None:
    """Kernels do not check their indices, so the fields that lead to a row must be right."""
    placed = (series["group"] == entry.number) & (series["row"] // entry.block_rows == blocks)
    placed &= series["newcomer"] == entry.nursery
    _require(placed.all(), "a series is not in its row")
    last = series["clock"]["last"]
    sound = (series["seen"] > 0) & (series["refusal"] == 0) & (last >= EARLIEST) & (last <= LATEST)
    _require(sound.all(), "a series has had no valid event")


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def _copier(pool: Pool | Nursery, size: int) -> Filler:
    """For blocks in today's layout, whose bytes can be copied as they are."""
    targets = [(as_bytes(array), array[:1].nbytes) for array in pool.arrays.values()]

    def fill(block: Block, first: int) -> None:
        # Assigning to a memoryview fails unless both sides have the same length.
        end = first + min(size, len(block.arrays[0]) // targets[0][1])
        for (target, stride), data in zip(targets, block.arrays, strict=True):
            target[first * stride : end * stride] = data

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
