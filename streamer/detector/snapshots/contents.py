"""What a snapshot's head and blocks hold, and the names of its chunks."""

from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta

from streamer.detector.mutes import Mute
from streamer.detector.snapshots.layouts import Layout
from streamer.detector.table.histograms import TALLY_BYTES
from streamer.detector.table.table import StoredRoster

Small = Annotated[int, Meta(ge=0, lt=1 << 15)]
Count = Annotated[int, Meta(ge=0, lt=1 << 48)]


class GroupEntry(msgspec.Struct, array_like=True):
    """A group of series that share a pool. Its rows are stored in blocks of `block_rows`."""

    number: Small
    rule: Small
    supplied: tuple[str, ...]
    nursery: bool
    block_rows: Annotated[int, Meta(ge=1, le=1 << 18)]
    arrays: dict[str, Layout]  # They are in the order in which a block holds them.


class BlockEntry(NamedTuple):
    group: Small
    block: Count
    generation: Count  # The number of the dump that wrote it.
    parts: Annotated[int, Meta(ge=1, lt=1 << 15)]
    checksum: int

    def chunks(self) -> list[str]:
        """The names of the chunks that the sealed block was cut into."""
        return [f"{self.generation}.{self.group}.{self.block}.{part}" for part in range(self.parts)]


class Head(msgspec.Struct):
    settings: dict[str, Any]
    partitions: Count
    fleet: bytes
    fleet_layout: Layout
    series_layout: Layout
    groups: list[GroupEntry]
    generation: Count
    blocks: list[BlockEntry]
    mutes: list[Mute] = []


class Block(msgspec.Struct, array_like=True):
    names: memoryview  # The keys and the labels as msgpack, since they may be any Python text.
    series: memoryview  # A record for each key.
    arrays: list[memoryview]  # The pool's rows, from the block's first to its last in use.
    tallies: list[Annotated[bytes, Meta(max_length=TALLY_BYTES)] | None] = []  # Empty if all None.
    rosters: list[StoredRoster | None] = []  # The same.
