"""A detector's state as bytes: a small head, and chunks that are rewritten only when they change.

The head and each block of rows are sealed alike, as the msgpack array
`["streamer", version, CRC-32C of the body, body]`, whose body is msgpack compressed with LZ4.
A sealed block is cut into chunks. Their names hold the dump's generation, so writing a snapshot
never harms the one before.
"""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import lz4.block
import msgpack
import msgspec
import numpy as np
from crc32c import crc32c

from streamer.config.detector import DetectorSettings
from streamer.config.fields import build
from streamer.detector.detector import Detector
from streamer.detector.series.groups import FREE, Group, raw
from streamer.detector.series.state import FLEET, SERIES
from streamer.detector.series.table import Stored, Table
from streamer.errors import StreamerError

VERSION = 1  # goes up with any change to what is written, the layout of a pool's arrays included
BLOCK_BYTES = 1 << 18  # of the rows that are written together
CHUNK_BYTES = 1 << 19  # half of Kafka's default limit on a record


class Snapshot(NamedTuple):
    """Store the chunks, then the head, and only then delete those that are gone."""

    head: bytes
    chunks: dict[str, bytes]
    gone: list[str]


class _Stamp(msgspec.Struct, array_like=True):
    """All that every format version has in common."""

    magic: str
    version: int


class _Seal(_Stamp):
    checksum: int
    body: memoryview


class _Block(msgspec.Struct, array_like=True):
    names: memoryview  # msgpack of the keys and labels, which may be any Python text
    series: memoryview
    arrays: list[memoryview]


def dump(detector: Detector) -> Snapshot:
    """What has changed since the last dump or load, which must have been stored."""
    table, before = detector.table, detector.table.stored
    stored = Stored(before.generation + 1)
    chunks: dict[str, bytes] = {}
    for number, group in table.groups.items():
        for block, changed in _blocks(table, group):
            if not changed and (number, block) in before.blocks:
                stored.blocks[number, block] = before.blocks[number, block]
                continue
            sealed, checksum = _seal(_pack(table, group, block))
            starts = range(0, len(sealed), CHUNK_BYTES)
            stored.blocks[number, block] = stored.generation, len(starts), checksum
            names = _names(number, block, stored.generation, len(starts))
            chunks |= {
                name: sealed[start : start + CHUNK_BYTES]
                for name, start in zip(names, starts, strict=True)
            }
        group.vacated[:] = False
    table.used["dirty"] = False
    table.stored = stored
    head = {
        "settings": dataclasses.asdict(detector.settings),
        "partitions": detector.partitions,
        "fleet": table.fleet.tobytes(),
        "layout": _checksum(layout(table)),
        "groups": [[number, group.rule, group.supplied] for number, group in table.groups.items()],
        "generation": stored.generation,
        "blocks": [[*place, *entry] for place, entry in stored.blocks.items()],
    }
    gone = (before.stale | _needed(before)) - _needed(stored)
    return Snapshot(_seal(head)[0], chunks, sorted(gone))


def load(head: bytes, chunks: Mapping[str, bytes]) -> Detector:
    """The detector as it was dumped, with the settings that it had. Other chunks are ignored."""
    state = msgspec.msgpack.decode(_unseal(head, "head"))
    detector = Detector(build(DetectorSettings, state["settings"]), partitions=state["partitions"])
    table = detector.table
    for number, rule, supplied in state["groups"]:
        table.group(rule, tuple(supplied), number)
    if state["layout"] != _checksum(layout(table)):
        raise StreamerError(
            "The snapshot's arrays are laid out for another build of streamer. Use that build."
        )
    table.fleet[:] = np.frombuffer(state["fleet"], FLEET)
    blocks = {(number, block): tuple(entry) for number, block, *entry in state["blocks"]}
    table.stored = Stored(state["generation"], blocks)
    table.stored.stale = set(chunks) - _needed(table.stored)
    for number, group in table.groups.items():
        _restore(table, number, group, chunks)
    detector.install(detector.settings, detector.partitions, table)
    return detector


def layout(table: Table) -> str:
    """Everything about the arrays that a reader of their bytes relies on."""
    groups = [table.groups[number].layout() for number in sorted(table.groups)]
    return repr([SERIES.descr, FLEET.descr, BLOCK_BYTES, groups])


def _block_rows(group: Group) -> int:
    arrays = group.pool.arrays.values()
    row = SERIES.itemsize + sum(array.itemsize * np.prod(array.shape[1:]) for array in arrays)
    return max(1, BLOCK_BYTES // int(row))


def _blocks(table: Table, group: Group) -> Iterator[tuple[int, bool]]:
    """Each block that holds a series, and whether it has changed."""
    slots, size = group.slots[: group.rows.size], _block_rows(group)
    held = slots != FREE
    changed = group.vacated[: len(slots)] | (held & table.series["dirty"][slots])
    blocks = np.unique(np.flatnonzero(held) // size)
    rewritten = np.isin(blocks, np.flatnonzero(changed) // size)
    return zip(blocks.tolist(), rewritten.tolist(), strict=True)


def _pack(table: Table, group: Group, block: int) -> _Block:
    size = _block_rows(group)
    first = block * size
    offsets = np.flatnonzero(group.slots[first : min(first + size, group.rows.size)] != FREE)
    slots = group.slots[first + offsets]
    series = raw(table.series)[slots].view(SERIES)
    series["dirty"] = series["digest"] = 0
    names = [table.keys[slots].tolist(), table.labels[slots].tolist()]
    rows = slice(first, first + offsets[-1] + 1)
    return _Block(
        memoryview(msgpack.packb(names, unicode_errors="surrogatepass")),
        _bytes(series),
        [_bytes(array[rows]) for array in group.pool.arrays.values()],
    )


def _restore(table: Table, number: int, group: Group, chunks: Mapping[str, bytes]) -> None:
    size = _block_rows(group)
    blocks = {block: entry for (own, block), entry in table.stored.blocks.items() if own == number}
    group.seat(np.full((max(blocks, default=-1) + 1) * size, FREE))
    arrays = [_bytes(array) for array in group.pool.arrays.values()]
    strides = [len(array) // max(1, len(group.pool.tracks)) for array in arrays]
    decoder = msgspec.msgpack.Decoder(_Block)
    keys, labels, records = [], [], bytearray()
    for block, (generation, parts, checksum) in blocks.items():
        names = _names(number, block, generation, parts)
        if missing := [name for name in names if name not in chunks]:
            raise _damaged(f"chunk {missing[0]}", "is missing")
        sealed = b"".join([chunks[name] for name in names])
        content = decoder.decode(_unseal(sealed, f"chunk {names[0]}", checksum))
        for array, stride, data in zip(arrays, strides, content.arrays, strict=True):
            array[block * size * stride : block * size * stride + len(data)] = data
        own_keys, own_labels = msgpack.unpackb(content.names, unicode_errors="surrogatepass")
        keys += own_keys
        labels += own_labels
        records += content.series
    series, slots = np.frombuffer(records, SERIES), table.claim(keys)
    raw(table.series)[slots], table.labels[slots] = raw(series), labels
    group.slots[series["row"]] = slots
    group.rows.free = np.flatnonzero(group.slots[: group.rows.size] == FREE)[::-1].tolist()


def _bytes(array: Any) -> memoryview:
    return memoryview(array.reshape(-1).view(np.uint8))


def _names(group: int, block: int, generation: int, parts: int) -> list[str]:
    return [f"{generation}.{group}.{block}.{part}" for part in range(parts)]


def _needed(stored: Stored) -> set[str]:
    entries = stored.blocks.items()
    return {name for place, entry in entries for name in _names(*place, *entry[:2])}


def _checksum(text: str) -> int:
    return crc32c(text.encode())


def _seal(content: Any) -> tuple[bytes, int]:
    body = lz4.block.compress(msgspec.msgpack.encode(content), mode="fast", acceleration=8)
    checksum = crc32c(body)
    return msgspec.msgpack.encode(_Seal("streamer", VERSION, checksum, memoryview(body))), checksum


def _unseal(sealed: bytes, name: str, expected: int | None = None) -> bytes:
    try:
        stamp = msgspec.msgpack.decode(sealed, type=_Stamp)
        if stamp.magic == "streamer" and stamp.version > VERSION:
            raise StreamerError(
                f"The snapshot's {name} has format {stamp.version}, newer than this release's "
                f"{VERSION}. Upgrade streamer."
            )
        seal = msgspec.msgpack.decode(sealed, type=_Seal)
    except (msgspec.DecodeError, UnicodeError):
        raise _damaged(name, "cannot be read") from None
    if stamp != _Stamp("streamer", VERSION):
        raise _damaged(name, "is in no known format")
    if crc32c(seal.body) != seal.checksum or expected not in (None, seal.checksum):
        raise _damaged(name, "fails its checksum")
    return bytes(lz4.block.decompress(seal.body))


def _damaged(name: str, fault: str) -> StreamerError:
    return StreamerError(
        f"The snapshot is damaged: its {name} {fault}. Restore the state from a copy, or delete "
        "it to start afresh."
    )
