"""What a snapshot's head and blocks hold, and the names of its chunks."""

from typing import Any, NamedTuple

import msgspec

from streamer.detector.snapshots.fields import Layout


class GroupEntry(msgspec.Struct, array_like=True):
    """A group of series that share a pool. Its rows are stored in blocks of `block_rows`."""

    number: int
    rule: int
    supplied: tuple[str, ...]
    nursery: bool
    block_rows: int
    arrays: dict[str, Layout]  # in the order in which a block holds them


class BlockEntry(NamedTuple):
    group: int
    block: int
    generation: int  # of the dump that wrote it
    parts: int
    checksum: int

    def chunks(self) -> list[str]:
        """The names of the chunks that the sealed block was cut into."""
        return [f"{self.generation}.{self.group}.{self.block}.{part}" for part in range(self.parts)]


class Head(msgspec.Struct):
    settings: dict[str, Any]
    partitions: int
    fleet: bytes
    fleet_layout: Layout
    series_layout: Layout
    groups: list[GroupEntry]
    generation: int
    blocks: list[BlockEntry]


class Block(msgspec.Struct, array_like=True):
    names: memoryview  # msgpack of the keys and the labels, which may be any Python text
    series: memoryview  # a record for each key
    arrays: list[memoryview]  # the pool's rows, from the block's first to the last one in use
