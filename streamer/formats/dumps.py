"""Finds the records in a dump, which is a topic that was saved to a file."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from io import BufferedReader
from typing import Any, NamedTuple

import msgpack
import msgspec
import numpy as np

from streamer.config.input import InputSettings
from streamer.errors import StreamerError
from streamer.events import Indices
from streamer.formats.records.encodings import is_msgpack, is_protobuf

CHUNK = 2**16
OVERHEAD = 32  # bytes that a record takes in memory beside its payload, roughly


class Dump(NamedTuple):
    payloads: list[Any]  # bytes, or None for a tombstone
    lines: Indices  # or the records' numbers, where they are not lines


class KcatRecord(msgspec.Struct):
    topic: str
    offset: int
    payload: str | None
    key: str | None = None
    ts: int = -1


def open_envelopes(payloads: list[Any], keys: list[bytes], times: list[int]) -> bool:
    """Unwrap, in place, what `kcat -J` prints: JSON with each record's payload, key and time.

    Returns whether the payloads were wrapped.
    """
    if not payloads or not payloads[0].startswith(b'{"topic"'):
        return False
    decode = msgspec.json.Decoder(KcatRecord).decode
    for place, payload in enumerate(payloads):
        with suppress(ValueError, RecursionError):
            record = decode(payload)
            payloads[place] = None if record.payload is None else record.payload.encode()
            keys[place] = record.key.encode() if record.key else keys[place]
            times[place] = record.ts
    return True


def is_binary(stream: BufferedReader, settings: InputSettings) -> bool:
    """Whether the first byte opens a record's length, msgpack or OpenTelemetry's protobuf."""
    head = stream.peek(1)
    return (
        head[:1] == b"\0" or is_msgpack(head) or (settings.format == "otlp" and is_protobuf(head))
    )


def split_binary(
    stream: BufferedReader, settings: InputSettings, enough: Callable[[], int]
) -> Iterator[Dump]:
    """The records in parts. A part ends once it holds as many bytes as `enough` returns."""
    payloads, size, done = [], 0, 0
    for number, payload in records(stream, settings):
        payloads.append(payload)
        size += len(payload) + OVERHEAD
        if size >= enough():
            yield Dump(payloads, done + 1 + np.arange(len(payloads)))
            payloads, size, done = [], 0, number
    yield Dump(payloads, done + 1 + np.arange(len(payloads)))


def records(stream: BufferedReader, settings: InputSettings) -> Iterator[tuple[int, bytes]]:
    """Each payload with its place, counted from 1.

    Of a payload that is too large or cut short, enough is returned for the decoder to reject it.
    """
    head, limit = stream.peek(1)[:1], settings.max_record_bytes
    if head == b"\0":
        return enumerate(_sized(stream, limit), 1)
    if is_msgpack(head):
        return enumerate(_msgpack(stream, limit), 1)
    return enumerate(_protobuf(stream, limit), 1)


def _sized(stream: BufferedReader, limit: int) -> Iterator[bytes]:
    """Each record follows its length in four bytes, as `kcat -f '%R%s'` writes them."""
    while prefix := stream.read(4):
        size = int.from_bytes(prefix, signed=True)
        if size < -1:
            raise _wrong_length(size)
        if size >= 0:  # A tombstone has the length -1.
            yield _read(stream, size, limit)


def _protobuf(stream: BufferedReader, limit: int) -> Iterator[bytes]:
    """Protobuf marks no end of a request, so each resource becomes a request of its own."""
    while tag := stream.read(1):
        if tag != b"\n":
            raise _broken("protobuf")
        # A resource's tag and kcat's separator are both the byte 10. A second 10 is never a
        # resource's length, because ten bytes cannot hold a point, so the first was a separator.
        while (varint := stream.read(1)) == b"\n":
            pass
        if not varint:
            return
        while varint[-1] & 0x80 and len(varint) < 5 and (more := stream.read(1)):
            varint += more
        size = sum((byte & 0x7F) << (7 * place) for place, byte in enumerate(varint))
        yield tag + varint + _read(stream, size, limit)


def _read(stream: BufferedReader, size: int, limit: int) -> bytes:
    """Read a record, but keep only its start if it is past the limit."""
    payload = stream.read(min(size, limit + 1))
    left = size - len(payload)
    while left and (rest := stream.read(min(left, CHUNK))):
        left -= len(rest)
    if left and size > limit:  # Counting this as one bad record would hide the loss of the rest.
        raise _wrong_length(size)
    return payload


def _msgpack(stream: BufferedReader, limit: int) -> Iterator[bytes]:
    unpacker = msgpack.Unpacker(max_buffer_size=limit + 2 * CHUNK)
    pending, done = bytearray(), 0  # `done` counts the bytes before `pending`.
    while chunk := stream.read1(CHUNK):
        pending += chunk
        start = 0
        try:
            unpacker.feed(chunk)
            while True:
                unpacker.skip()
                payload = bytes(pending[start : (start := unpacker.tell() - done)])
                if payload != b"\n":  # This is kcat's separator.
                    yield payload
        except msgpack.OutOfData:
            del pending[:start]
            done += start
        except (msgpack.UnpackException, ValueError):
            raise _broken("msgpack") from None
        if len(pending) > limit + CHUNK:
            raise _broken("msgpack")
    if pending:
        yield bytes(pending)


def _broken(encoding: str) -> StreamerError:
    return StreamerError(
        f"The {encoding} dump is damaged, or holds a record past the limits, so the next record "
        "cannot be found. Save the topic with each record's length: kcat -C -e -f '%R%s'."
    )


def _wrong_length(size: int) -> StreamerError:
    return StreamerError(
        f"The dump gives a record the length {size:,}, which cannot be right, so the next record "
        "cannot be found. Save the topic again: kcat -C -e -f '%R%s'. "
        "If this is a text file, pass its --encoding."
    )
