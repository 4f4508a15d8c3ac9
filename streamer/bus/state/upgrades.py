"""Steps from each released format of a state record to the next.

A step maps one msgpack body to another. It uses none of today's types, which may change again.
"""

from collections.abc import Callable
from typing import Any

import msgspec


class _Manifest1(msgspec.Struct):
    input_topic: str
    input_offset: int
    routed_offset: int
    routed: bool
    history_end: int
    reading: dict[str, Any]
    head: bytes


def _manifest_2(body: bytes) -> bytes:
    """Offsets become positions, whose topic id and leader epoch are unknown."""
    old = msgspec.msgpack.decode(body, type=_Manifest1)
    kept = {name: getattr(old, name) for name in ("input_topic", "routed", "reading", "head")}
    new = {"input": [old.input_offset], "inbox": [old.routed_offset], "history": [old.history_end]}
    return msgspec.msgpack.encode(kept | new)


# By the record's key, and the format that the step reads.
MIGRATIONS: dict[tuple[bytes, int], Callable[[bytes], bytes]] = {
    (b"manifest", 1): _manifest_2,
}
