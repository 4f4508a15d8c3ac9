"""Tells JSON from msgpack, measures their nesting, and reads flawed records and binary decimals."""

import json
import math
import re
from typing import Any

import msgpack
import numpy as np

MAX_NESTING = 500
_MSGPACK_STACK = 1024  # the depth at which the msgpack package gives up

_MSGPACK_OPENERS = bytes([*range(0x80, 0xA0), *range(0xDC, 0xE0)])
_JSON_STEPS = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)])
_JSON_FILLING = bytes(byte for byte in range(256) if byte not in b'[]{}"')
_BACKSLASH = ord("\\")  # A search for one byte is several times as fast as one for a string.
_JSON_OBJECT = re.compile(rb'\s*\{\s*(\}|"\w+"\s*:)')


def is_protobuf(payload: bytes) -> bool:
    """Whether it starts as an OpenTelemetry request does, whose first tag is also a newline."""
    return payload.startswith(b"\n") and not _JSON_OBJECT.match(payload)


def is_msgpack(payload: bytes) -> bool:
    """Whether it starts with a msgpack map or array, as no UTF-8 JSON does."""
    return bool(payload) and payload[0] in _MSGPACK_OPENERS


def too_deep(payload: bytes) -> bool:
    """Whether the payload is nested too deeply.

    A parser gives up where Python's stack ends, and that varies from call to call. A replay must
    reject exactly the same records, so it needs a fixed limit.
    """
    if len(payload) <= MAX_NESTING:
        return False
    return _msgpack_too_deep(payload) if is_msgpack(payload) else _json_too_deep(payload)


def _msgpack_too_deep(payload: bytes) -> bool:
    # Wrap it in so many arrays that the package's own limit falls exactly on ours.
    wrapped = b"\x91" * (_MSGPACK_STACK - MAX_NESTING) + payload
    unpacker = msgpack.Unpacker(max_buffer_size=len(wrapped))
    unpacker.feed(wrapped)
    try:
        unpacker.skip()
    except (msgpack.UnpackException, ValueError) as error:
        return isinstance(error, msgpack.StackError)
    return False


def _json_too_deep(payload: bytes) -> bool:
    """Keep only the brackets that are outside strings, and sum them up."""
    if _BACKSLASH in payload:
        payload = payload.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = payload.translate(None, _JSON_FILLING)
    if len(marks) <= MAX_NESTING or marks.count(b"[") + marks.count(b"{") <= MAX_NESTING:
        return False
    outside_text = b"".join(marks.replace(b'""', b"").split(b'"')[::2])
    depths = _JSON_STEPS[np.frombuffer(outside_text, np.uint8)].cumsum()
    return bool(depths.max(initial=0) > MAX_NESTING)


def read_leniently(payload: bytes) -> Any:
    """A slow parser that accepts NaN, a byte-order mark and broken text, to save sound events.

    Broken text comes back with surrogates. Raises ValueError.
    """
    if not is_msgpack(payload):
        return json.loads(payload.decode("utf-8-sig", "surrogateescape"))
    try:
        return msgpack.unpackb(payload, strict_map_key=False, unicode_errors="surrogateescape")
    except TypeError as error:  # A map was used as a key.
        raise ValueError(error) from None


def read_decimal(digits: bytes, scale: Any) -> float:
    """A decimal as Avro and Kafka Connect write it, or NaN if it is damaged.

    One without a fraction stays an integer, since it may be an id that names a series.
    """
    try:
        units, places = int.from_bytes(digits, signed=True), int(scale)
        return math.nan if not digits else float(f"{units}e{-places}") if places else units
    except (ValueError, TypeError, OverflowError):
        return math.nan
