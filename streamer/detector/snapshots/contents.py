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

# The kinds of block, as they appear in the names of chunks.
SERIES = ""  # A `Block`.
MODELS = "m"  # A list with the bytes of each of the pool's arrays.
JOURNAL = "j"  # A list of changes to the pool, which `redo.py` describes.


class GroupEntry(msgspec.Struct, array_like=True):
    """A group of series that share a pool. Its series are stored in blocks of `block_rows`."""

    number: Small
    rule: Small
    supplied: tuple[str, ...]
    nursery: bool
    block_rows: Annotated[int, Meta(ge=1, le=1 << 18)]
    arrays: dict[str, Layout]  # They are in the order in which a block holds them.
    # The rows in a block of models. It is 0 if the blocks of series hold the pool's rows too.
    model_rows: Annotated[int, Meta(ge=0, le=1 << 18)]
    rows: Count  # Those that have been handed out, even if they are free again.


class BlockEntry(NamedTuple):
    group: Small
    block: Count
    generation: Count  # The number of the dump that wrote it.
    parts: Annotated[int, Meta(ge=1, lt=1 << 15)]
    checksum: int
    kind: Annotated[str, Meta(pattern="^[mj]?$")] = SERIES

    @property
    def place(self) -> tuple[int, str, int]:
        """What it has in common with the same block of another snapshot."""
        return self.group, self.kind, self.block

    def chunks(self) -> list[str]:
        """The names of the chunks that the sealed block was cut into."""
        name = f"{self.generation}.{self.group}.{self.kind}{self.block}"
        return [f"{name}.{part}" for part in range(self.parts)]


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
    arrays: list[memoryview]  # The pool's rows, unless they have blocks of their own.
    tallies: list[Annotated[bytes, Meta(max_length=TALLY_BYTES)] | None] = []  # Empty if all None.
    rosters: list[StoredRoster | None] = []  # The same.


def require(condition: object, fault: str) -> None:
    """Check something that every sound snapshot meets. The loader turns a failure into advice."""
    if not condition:
        raise ValueError(fault)
