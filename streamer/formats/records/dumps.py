"""A topic that was saved to a binary file, back to its records."""

from collections.abc import Iterator
from typing import Protocol

import msgpack

from streamer.config.input import InputSettings
from streamer.errors import StreamerError
from streamer.formats.records.encodings import is_msgpack

CHUNK = 2**16


class Stream(Protocol):
    """A buffered binary file."""

    def peek(self, size: int, /) -> bytes: ...
    def read(self, size: int, /) -> bytes: ...
    def read1(self, size: int, /) -> bytes: ...


def records(stream: Stream, settings: InputSettings) -> Iterator[tuple[int, bytes]]:
    """Each payload with its place, counted from 1.

    A payload that is too large or cut short comes as far as the decoder needs to reject it.
    """
    head, limit = stream.peek(1)[:1], settings.max_record_bytes
    if head == b"\0":
        return enumerate(_sized(stream, limit), 1)
    if is_msgpack(head):
        return enumerate(_msgpack(stream, limit), 1)
    return enumerate(_protobuf(stream, limit), 1)


def _sized(stream: Stream, limit: int) -> Iterator[bytes]:
    """Each after its length in four bytes, as from `kcat -f '%R%s'`."""
    while prefix := stream.read(4):
        size = int.from_bytes(prefix, signed=True)
        if size >= 0:  # a tombstone has -1
            yield _read(stream, size, limit)


def _protobuf(stream: Stream, limit: int) -> Iterator[bytes]:
    """Requests run together read as one, so this gives a request for each resource."""
    while tag := stream.read(1):
        if tag != b"\n":
            raise _broken("protobuf")
        # The tag and kcat's separator are the same byte. No ten-byte resource holds a point.
        if stream.peek(1)[:1] in (b"\n", b""):
            continue
        varint = stream.read(1)
        while varint[-1] & 0x80 and len(varint) < 5 and (more := stream.read(1)):
            varint += more
        size = sum((byte & 0x7F) << (7 * place) for place, byte in enumerate(varint))
        yield tag + varint + _read(stream, size, limit)


def _read(stream: Stream, size: int, limit: int) -> bytes:
    payload = stream.read(min(size, limit + 1))
    size -= len(payload)
    while size and (rest := stream.read(min(size, CHUNK))):
        size -= len(rest)
    return payload


def _msgpack(stream: Stream, limit: int) -> Iterator[bytes]:
    unpacker = msgpack.Unpacker(max_buffer_size=limit + 2 * CHUNK)
    pending, start = bytearray(), 0
    while chunk := stream.read1(CHUNK):
        pending += chunk
        try:
            unpacker.feed(chunk)
            while len(pending) <= limit + CHUNK:
                unpacker.skip()
                size, start = unpacker.tell() - start, unpacker.tell()
                payload = bytes(pending[:size])
                del pending[:size]
                if payload != b"\n":  # kcat's separator
                    yield payload
        except msgpack.OutOfData:
            continue
        except (msgpack.UnpackException, ValueError):
            pass
        raise _broken("msgpack")
    if pending:
        yield bytes(pending)


def _broken(encoding: str) -> StreamerError:
    return StreamerError(
        f"The {encoding} dump is damaged, or holds a record past the limits, so the next record "
        "cannot be found. Save the topic with each record's length: kcat -C -e -f '%R%s'."
    )
