"""Finds the fields of a protobuf message in its bytes, and numbers the fragments that recur.

No kernel checks an index. So each read lies before the `end` of its message, which `scan` has
checked against that of the message around it, and the bytes end in PADDING.
"""

import secrets
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamer.compile.jit import kernel
from streamer.events import Floats, Records
from streamer.structured import Record, Rows

VARINT, FIXED64, SIZED, FIXED32 = 0, 1, 2, 5  # The wire types.
TAGS = 128  # A tag is 8 times the field's number plus its wire type. None that we read is higher.
PADDING = bytes(8)  # It lets a whole word be read at the last byte.
CHAINS = 1 << 18
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Wire(NamedTuple):
    """Three views of the same bytes. The last two give the eight that start at each place."""

    data: NDArray[np.uint8]
    words: NDArray[np.uint64]
    floats: Floats


def wire_of(padded: bytes) -> Wire:
    words = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))
    return Wire(np.frombuffer(padded, np.uint8), words, words.view("<f8"))


class WireField(Record):
    """Where a message has the field with one tag. It need not be cleared for the next message."""

    owner: int  # Where that message ends. If this is another's end, the field is absent.
    first: int  # Where the tag of the field's first occurrence is.
    start: int  # The content of its last occurrence lies between these two.
    end: int
    number: int  # That content, if it is a varint.


@kernel
def read_varint(wire: Wire, at: int, end: int) -> tuple[int, int]:
    """A number, and where it ends. That is past `end` if it is unreadable."""
    number = shift = 0
    while at < end and shift < 64:
        byte = int(
            wire.data[np.uint64(at)]
        )  # An unsigned index spares the test for a negative one.
        number |= (byte & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if byte < 0x80:
            return number, at
    return 0, end + 1


@kernel
def read_field(wire: Wire, at: int, end: int) -> tuple[int, int, int, int]:
    """A field's tag, its number, and where its content starts and ends: past `end` if it is bad."""
    tag, start = read_varint(wire, at, end)
    kind, number, after = tag & 7, 0, end + 1
    if 8 <= tag < 1 << 32 and start - at <= 5:
        if kind in (VARINT, SIZED):
            number, after = read_varint(wire, start, end)
        elif kind in (FIXED64, FIXED32):
            after = start + (8 if kind == FIXED64 else 4)
        if kind == SIZED:
            fits = 0 <= number <= end - after and after - start <= 5
            start, after = after, after + number if fits else end + 1
    return tag, number, start, after


@kernel
def scan(wire: Wire, at: int, end: int, fields: Rows[WireField], singles: int) -> bool:
    """Note each field of a message under its tag. Returns whether the message is regular.

    It is if it can be read, if the occurrences of each field follow each other, and if the fields
    whose numbers are the bits of `singles` occur only once.
    """
    while at < end:
        tag, number, start, after = read_field(wire, at, end)
        if after > end:
            return False
        if tag < TAGS:
            field = fields[tag]
            if field.owner != end:
                field.owner, field.first = end, at
            elif field.end != at or singles >> (tag >> 3) & 1:
                return False
            field.start, field.end, field.number = start, after, number
        at = after
    return True


@kernel
def content(field: WireField, owner: int) -> tuple[int, int]:
    """Where a field's content starts and ends. An absent one is empty."""
    return (field.start, field.end) if field.owner == owner else (0, 0)


@kernel
def occurrences(field: WireField, owner: int) -> tuple[int, int]:
    """Where a repeated field starts and ends, with its tags."""
    return (field.first, field.end) if field.owner == owner else (0, 0)


@kernel
def varint_of(field: WireField, owner: int) -> int:
    return field.number if field.owner == owner else 0


@kernel
def sint32_of(field: WireField, owner: int) -> int:
    zigzag = varint_of(field, owner) & 0xFFFF_FFFF
    return (zigzag >> 1) ^ -(zigzag & 1)


@kernel
def fixed64_of(wire: Wire, field: WireField, owner: int) -> float:
    return float(wire.words[field.start]) if field.owner == owner else 0.0


class Fragment(Record):
    """Some bytes that have been met, under another fragment."""

    parent: int
    word: int  # Where its bytes are kept,
    size: int  # and how many there are.
    next: int  # The fragment before it in its chain, or 0.


class FragmentCount(Record):
    fragments: int
    words: int
    seed: Annotated[int, "u8"]  # It is random, so that no producer can aim at one chain.
    full: bool


class Fragments(NamedTuple):
    """A hash table that numbers each distinct fragment, from 1."""

    used: Records  # One `FragmentCount`.
    chains: NDArray[np.int32]
    fragments: Records
    words: NDArray[np.uint64]


def no_fragments() -> Fragments:
    used = np.array([(1, 0, secrets.randbits(64), False)], FragmentCount.dtype)
    chains = np.zeros(CHAINS, np.int32)
    return Fragments(used, chains, np.zeros(1 << 10, Fragment.dtype), np.zeros(1 << 13, np.uint64))


@kernel
def number_of(table: Fragments, parent: int, wire: Wire, start: int, end: int) -> int:
    """The number of these bytes under this parent. If the table is full, it is marked so."""
    used, size = table.used[0], end - start
    words = (size + 7) >> 3
    if used.fragments == len(table.fragments) or used.words + words > len(table.words):
        used.full = True
        return 0
    # The bytes are copied to where a new fragment would have them, with zeros after the last.
    copy, mixed = table.words[used.words : used.words + words], used.seed ^ np.uint64(parent)
    for index in range(words):
        beyond = np.uint64(8 * max(8 * index + 8 - size, 0))
        copy[index] = wire.words[start + 8 * index] << beyond >> beyond
        mixed = (mixed ^ (mixed >> np.uint64(29))) * _MIXER ^ copy[index]
    chain = ((mixed ^ (mixed >> np.uint64(29))) * _MIXER >> np.uint64(32)) % np.uint64(CHAINS)
    found = int(table.chains[chain])
    while found:
        fragment = table.fragments[found]
        if (
            fragment.parent == parent
            and fragment.size == size
            and _starts(table, fragment.word, copy)
        ):
            return found
        found = fragment.next
    fragment = table.fragments[used.fragments]
    fragment.parent, fragment.word, fragment.size, fragment.next = (
        parent,
        used.words,
        size,
        table.chains[chain],
    )
    table.chains[chain] = used.fragments
    used.fragments, used.words = used.fragments + 1, used.words + words
    return int(used.fragments - 1)


@kernel
def _starts(table: Fragments, word: int, copy: NDArray[np.uint64]) -> bool:
    """Whether the table's words from this one on start with those of the copy."""
    same = True
    for index in range(len(copy)):
        same &= table.words[word + index] == copy[index]
    return same
