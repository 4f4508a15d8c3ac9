"""From a head and chunks to a detector."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import msgpack
import msgspec
import numpy as np

from streamer.config.detector import DetectorSettings
from streamer.config.fields import build
from streamer.config.model import MAX_FEATURES
from streamer.detector.changes import KEPT_SHARE
from streamer.detector.detector import Detector
from streamer.detector.mutes import Mutes
from streamer.detector.scoring.pool import Pool
from streamer.detector.snapshots import migration, redo
from streamer.detector.snapshots.contents import (
    JOURNAL,
    MODELS,
    Block,
    BlockEntry,
    GroupEntry,
    Head,
    require,
)
from streamer.detector.snapshots.layouts import Layout, copy_arrays, copy_fields
from streamer.detector.snapshots.seal import VERSION, damaged, unseal
from streamer.detector.snapshots.writing import describe
from streamer.detector.table.arrays import raw
from streamer.detector.table.groups import FREE, Home, supplied_features
from streamer.detector.table.sizes import sizes
from streamer.detector.table.table import WAITING, Stored, Table
from streamer.errors import StreamerError
from streamer.events import EARLIEST, LATEST, Records

_BLOCKS = msgspec.msgpack.Decoder(Block)
_ARRAYS = msgspec.msgpack.Decoder(list[memoryview])


def load(head: bytes, chunks: Mapping[str, bytes]) -> Detector:
    """The detector as it was dumped, with the settings that it had. Other chunks are ignored."""
    loader = Loader(head)
    for name in loader.wanted:
        if name in chunks:
            loader.take(name, chunks[name])
    for _ in loader.finish(set(chunks)):
        pass
    return loader.detector


class Loader:
    """Puts each block into the detector's arrays as it comes, so the chunks need not all be held.

    Chunks may come in any order, and more than once. One that is damaged is an error only if no
    sound one of that name comes too.
    """

    def __init__(self, head: bytes) -> None:
        self._version, body = unseal(head, "head")
        with _checked():
            if self._version == 1:
                self._head = migration.read_head(body)
            else:
                self._head = msgspec.msgpack.decode(body, type=Head)
            self.detector = _empty_detector(self._head)
            table = self.detector.table
            self._groups = {
                entry.number: _GroupLoader(table, self._head, self._version, entry)
                for entry in self._head.groups
            }
            require(len(table.groups) == len(self._head.groups), "a group is there twice")
            blocks = self._head.blocks
            require(len({block.place for block in blocks}) == len(blocks), "a block is there twice")
            newest = max((block.generation for block in blocks), default=0)
            require(newest <= self._head.generation, "a block is newer than its head")
        self.wanted = {name: block for block in blocks for name in block.chunks()}
        self._missing = dict.fromkeys(blocks)
        self._parts: dict[str, bytes] = {}  # Of the blocks that are still missing.
        self._journals: dict[BlockEntry, list[bytes]] = {}  # They wait for all the models.

    @property
    def model_bytes(self) -> int:
        """What the pools' rows will take, once they have all been filled."""
        return sum(
            each.rows.size * each.pool.row_bytes for each in self.detector.table.groups.values()
        )

    def take(self, name: str, chunk: bytes) -> None:
        """Chunks that the head does not name are ignored."""
        if (block := self.wanted.get(name)) is None or block not in self._missing:
            return
        self._parts[name] = chunk
        try:
            body = self._open(block, self._parts)
        except StreamerError:  # If it stays so, `finish` raises the same error.
            return
        parts = [self._parts.pop(each) for each in block.chunks()]
        del self._missing[block]
        if block.kind == JOURNAL:
            self._journals[block] = parts
        else:
            with _checked():
                self._groups[block.group].fill(block, body)

    def finish(self, stored: set[str]) -> Iterator[None]:
        """Check that all has come, and apply the journals. It yields after each part of that.

        `stored` names all the chunks in the store, so that the next snapshot deletes strays.
        """
        for block in self._missing:
            self._open(block, self._parts)
        detector, table = self.detector, self.detector.table
        with _checked():
            for block in sorted(self._journals):
                parts = dict(zip(block.chunks(), self._journals[block], strict=True))
                self._groups[block.group].redo(self._open(block, parts))
                yield
            reusable = [each for group in self._groups.values() for each in group.finish()]
            require(len(table.slots) == table.places.size, "a key is there twice")
            require(len(table.slots) <= detector.settings.max_series, "there are too many series")
            blocks = {block.place: tuple(block) for block in reusable}
            table.stored = Stored(self._head.generation, blocks, stored, bool(self._journals))
            table.recount()
            detector.install(detector.settings, detector.partitions, table)
        self._journals.clear()

    def _open(self, block: BlockEntry, parts: dict[str, bytes]) -> bytes:
        names = block.chunks()
        if missing := [name for name in names if name not in parts]:
            raise damaged(f"chunk {missing[0]}", "is missing")
        sealed = unseal(b"".join([parts[n] for n in names]), f"chunk {names[0]}", block.checksum)
        if sealed.version != self._version:
            raise damaged(f"chunk {names[0]}", "is in another format than its head")
        return sealed.body


@contextmanager
def _checked() -> Iterator[None]:
    try:
        yield
    except StreamerError:
        raise
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        # The checksums held, so the content was already wrong when it was written.
        raise damaged("content", f"does not fit together ({str(error)[:200]})") from error


def _empty_detector(head: Head) -> Detector:
    detector = Detector(build(DetectorSettings, head.settings), partitions=head.partitions)
    table, from_settings = detector.table, detector.table.fleet[["room", "budget"]].copy()
    copy_fields(table.fleet, slice(None), np.frombuffer(head.fleet, head.fleet_layout.dtype()))
    table.fleet[["room", "budget"]] = from_settings
    table.mutes = Mutes(head.mutes)
    return detector


class _GroupLoader:
    """Puts each series of a group back in the row that it had."""

    def __init__(self, table: Table, head: Head, version: int, entry: GroupEntry) -> None:
        self._table, self._version, self._entry = table, version, entry
        settings, supplied = table.rules[entry.rule].settings, entry.supplied
        known = settings is not None and supplied == supplied_features(settings, supplied)
        require(
            known and len(supplied) <= MAX_FEATURES, "a group does not follow from the settings"
        )
        self._group = table.groups[
            table.group(Home(entry.rule, supplied, entry.nursery), entry.number)
        ]
        # A pool that has kept its arrays through a change of settings may have some rows to spare.
        most = table.fleet["room"][0] / KEPT_SHARE + WAITING + entry.block_rows
        require(entry.rows <= most, "a block lies beyond max_series")
        self._group.seat(np.full(entry.rows, FREE))
        today = VERSION, Layout.of(table.series), describe(entry.number, self._group)
        encode = msgspec.msgpack.encode
        self._current = encode((version, head.series_layout, entry)) == encode(today)
        self._series_type = table.series.dtype if self._current else head.series_layout.dtype()
        self._row_types = {name: layout.dtype() for name, layout in entry.arrays.items()}
        self._blocks: list[BlockEntry] = []
        self._outdated: set[int] = set()  # The blocks of models that the journal has changed.
        self._series = 0

    def fill(self, block: BlockEntry, body: bytes) -> None:
        entry = self._entry
        self._blocks.append(block)
        if block.kind == MODELS:
            self._fill_rows(_ARRAYS.decode(body), block.block * entry.model_rows, entry.model_rows)
            return
        content, first = _BLOCKS.decode(body), block.block * entry.block_rows
        series = np.frombuffer(content.series, self._series_type)
        if self._version == 1:
            self._convert_rows(content.arrays, first, series)
        elif not entry.model_rows:
            self._fill_rows(content.arrays, first, entry.block_rows)
        self._add_series(content, series, block.block)

    def redo(self, body: bytes) -> None:
        pool, changes = self._group.pool, redo.unpack(body)
        if not (isinstance(pool, Pool) and self._entry.model_rows):
            raise ValueError("a group without models has a journal")
        for change in changes:
            redo.apply(change, pool)
        self._outdated |= redo.blocks_changed(changes, self._entry.model_rows)

    def finish(self) -> list[BlockEntry]:
        """Returns the blocks that the next snapshot may keep."""
        group = self._group
        group.rows.free = np.flatnonzero(group.slots[: group.rows.size] == FREE)[::-1].tolist()
        require(len(group.rows) == self._series, "two series share a row")
        # The next head describes today's layouts, so it can keep only blocks that have them.
        blocks = self._blocks if self._current else []
        return [each for each in blocks if each.kind != MODELS or each.block not in self._outdated]

    def _fill_rows(self, arrays: list[memoryview], first: int, most: int) -> None:
        pool, stored = self._group.pool, self._stored_rows(arrays)
        end = first + len(next(iter(stored.values())))
        require(all(len(each) == end - first for each in stored.values()), "a block is uneven")
        require(end <= min(first + most, self._entry.rows), "a block has too many rows")
        if not self._current:
            copy_arrays(pool, np.arange(first, end), stored)
            return
        for name, array in pool.arrays.items():
            raw(array)[first:end] = raw(stored[name])

    def _convert_rows(self, arrays: list[memoryview], first: int, series: Records) -> None:
        """Format 1 had the models in the blocks of their series."""
        pool, rows = self._group.pool, series["row"].astype(np.int64)
        assert isinstance(pool, Pool)
        old = {name: array[rows - first] for name, array in self._stored_rows(arrays).items()}
        migration.converter(pool)(old, series, self._group.settings, pool, rows)

    def _stored_rows(self, arrays: list[memoryview]) -> dict[str, Records]:
        require(arrays, "a block has no rows")
        pairs = zip(self._row_types.items(), arrays, strict=True)
        return {name: np.frombuffer(data, row_type) for (name, row_type), data in pairs}

    def _add_series(self, content: Block, series: Records, block: int) -> None:
        table, entry = self._table, self._entry
        keys, labels = msgpack.unpackb(content.names, unicode_errors="surrogatepass")
        tallies = content.tallies or [None] * len(keys)
        require(len(keys) == len(labels) == len(tallies) == len(series), "a series has no key")
        require(type(keys) is list and set(map(type, keys)) <= {str}, "a key is not text")
        require(set(map(type, labels)) <= {dict, type(None)}, "labels are not a map")
        if self._version == 1:
            series = migration.series_records(series, keys, self._group.settings)
            series["size"] = sizes(keys, labels)
        slots = table.claim(keys)
        copy_fields(table.series, slots, series)
        table.labels[slots], table.tallies[slots] = labels, np.array(tallies, object)
        table.rosters[slots] = np.fromiter(content.rosters or [None] * len(keys), object, len(keys))
        # A table that is being loaded has no free slots, so these are its last ones.
        series = table.used[table.places.size - len(slots) :]
        # Kernels do not check their indices, so the fields that lead to a row must be right.
        placed = (series["group"] == entry.number) & (series["row"] // entry.block_rows == block)
        placed &= (series["newcomer"] == entry.nursery) & (series["row"] < entry.rows)
        require(placed.all(), "a series is not in its row")
        last = series["clock"]["last"]
        sound = (series["seen"] > 0) & (series["refusal"] == 0)
        sound &= (last >= EARLIEST) & (last <= LATEST)
        require(sound.all(), "a series has had no valid event")
        self._group.slots[series["row"]] = slots
        self._series += len(slots)
