"""Packs many events into one record, as columns, for the topic that routes them by series."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import DTypeLike, NDArray

from streamer.errors import StreamerError
from streamer.events import Authorship, Batch, Indices
from streamer.formats.records.columns import flatten, lengths
from streamer.formats.records.feature_maps import filled, spread

VERSION = 1
_AUTHOR = Authorship.dtype.newbyteorder("<")


class Packed(msgspec.Struct, array_like=True, tag=VERSION, gc=False):
    """Arrays are little-endian. An optional column is empty if no event has it."""

    keys: list[str]
    times: bytes
    values: bytes
    kinds: bytes
    labels: list[dict[str, str] | None]
    feature_names: list[tuple[str, ...]]
    feature_values: bytes  # each event's features in turn, without padding
    written: bytes = b""  # the released format ends before this
    histograms: list[bytes | None] = []
    authors: bytes = b""


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Packed).decode


def pack(batch: Batch, indices: Indices | Sequence[int]) -> bytes:
    batch = batch.select(np.asarray(indices, np.int64))
    names, values = batch.features or ([], np.empty((0, 0)))
    return _encode(
        Packed(
            list(batch.keys),
            batch.times.astype("<f8").tobytes(),
            batch.values.astype("<f8").tobytes(),
            b"" if batch.kinds is None else batch.kinds.tobytes(),
            list(batch.labels or ()),
            list(names),
            values[filled(names, values.shape[1])].astype("<f8").tobytes(),
            b"" if batch.written is None else batch.written.astype("<u4").tobytes(),
            list(batch.histograms or ()),
            b"" if batch.authors is None else batch.authors.astype(_AUTHOR, copy=False).tobytes(),
        )
    )


def unpack(payloads: Sequence[bytes]) -> Batch:
    """The events of all the records, in order. Each one's origin is the index of its record."""
    parts = list(map(_read, payloads))
    features = labels = kinds = histograms = authors = None
    if any(part.feature_names for part in parts):
        names = flatten(p.feature_names or [()] * len(p.keys) for p in parts)
        features = spread(names, _join([part.feature_values for part in parts], "<f8"))
    if any(part.labels for part in parts):
        labels = flatten(part.labels or [None] * len(part.keys) for part in parts)
    if any(part.histograms for part in parts):
        histograms = flatten(part.histograms or [None] * len(part.keys) for part in parts)
    if any(part.kinds for part in parts):
        kinds = _join([part.kinds or bytes(len(part.keys)) for part in parts], "i1")
    if any(part.authors for part in parts):
        authors = _join(
            [p.authors or bytes(_AUTHOR.itemsize * len(p.keys)) for p in parts], _AUTHOR
        )
    return Batch(
        flatten(part.keys for part in parts),
        _join([part.times for part in parts], "<f8"),
        _join([part.values for part in parts], "<f8"),
        features,
        labels,
        kinds,
        np.repeat(np.arange(len(parts)), lengths([part.keys for part in parts])),
        _join([part.written or bytes(4 * len(part.keys)) for part in parts], "<u4"),
        histograms,
        authors,
    )


def _read(payload: bytes) -> Packed:
    try:
        part = _decode(payload)
    except (ValueError, TypeError, RecursionError) as error:
        raise _foreign(str(error)) from None
    count = len(part.keys)
    if (
        {len(part.times), len(part.values)} != {8 * count}
        or len(part.written) not in (0, 4 * count)
        or {len(part.kinds), len(part.labels), len(part.feature_names)} - {0, count}
        or len(part.histograms) not in (0, count)
        or len(part.authors) not in (0, _AUTHOR.itemsize * count)
        or len(part.feature_values) != 8 * sum(map(len, part.feature_names))
    ):
        raise _foreign("its columns differ in length")
    return part


def _foreign(cause: str) -> StreamerError:
    return StreamerError(
        f"A record of the routing topic is not packed events of version {VERSION}: {cause}. "
        "Run one release on all workers, and let nothing else write to that topic."
    )


def _join(chunks: list[bytes], dtype: DTypeLike) -> NDArray[Any]:
    return np.frombuffer(bytearray().join(chunks), dtype)  # A bytearray makes it writable.
