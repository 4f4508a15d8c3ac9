"""The envelope around a snapshot's head and around each of its blocks.

It is the msgpack array `["streamer", version, CRC-32C of the body, body]`, and the body is
msgpack compressed with LZ4. Every format version uses the same envelope.

The bus has an envelope of its own, in `bus/state/entries.py`. Neither can replace the other: stored
snapshots must still open, and older workers must still read the bus's records during an upgrade.
"""

from contextlib import suppress
from typing import Any, NamedTuple

import lz4.block
import msgspec
from crc32c import crc32c

from streamer.errors import StreamerError

# Adding or dropping a stored field needs no new version, because fields are matched by name.
# Raise it when a released field changes its name, shape or meaning, and add a migration.
VERSION = 2


class Unsealed(NamedTuple):
    version: int
    body: bytes


class _Stamp(msgspec.Struct, array_like=True):
    """The part that a release can read even in a format that is newer than itself."""

    magic: str
    version: int


class _Seal(_Stamp):
    checksum: int
    body: memoryview


def seal(content: Any) -> tuple[bytes, int]:
    """The content in its envelope, and its checksum."""
    body = lz4.block.compress(msgspec.msgpack.encode(content), mode="fast", acceleration=8)
    checksum = crc32c(body)
    return msgspec.msgpack.encode(_Seal("streamer", VERSION, checksum, memoryview(body))), checksum


def unseal(sealed: bytes, name: str, checksum: int | None = None) -> Unsealed:
    """Open an envelope. `name` is for errors, and `checksum` is the one that the head expects."""
    try:
        stamp = msgspec.msgpack.decode(sealed, type=_Stamp)
        if stamp.magic == "streamer" and stamp.version > VERSION:
            raise StreamerError(
                f"The snapshot's {name} has format {stamp.version}, newer than this release's "
                f"{VERSION}. Upgrade streamer."
            )
        envelope = msgspec.msgpack.decode(sealed, type=_Seal)
    except (msgspec.DecodeError, UnicodeError):
        raise damaged(name, "cannot be read") from None
    if stamp.magic != "streamer" or stamp.version < 1:
        raise damaged(name, "is in no known format")
    if crc32c(envelope.body) != envelope.checksum or checksum not in (None, envelope.checksum):
        raise damaged(name, "fails its checksum")
    # The body starts with its length, which is allocated at once. LZ4 shrinks 255 to 1 at best.
    if int.from_bytes(envelope.body[:4], "little") <= 255 * len(envelope.body):
        with suppress(lz4.block.LZ4BlockError, ValueError):
            return Unsealed(stamp.version, lz4.block.decompress(envelope.body))
    raise damaged(name, "cannot be decompressed")


def damaged(name: str, fault: str) -> StreamerError:
    return StreamerError(
        f"The snapshot is damaged: its {name} {fault}. Restore the state from a copy, or delete "
        "it to start afresh."
    )
