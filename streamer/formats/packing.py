"""Packs many events into one record, as columns, for the topic that routes them by series."""

from typing import Any

import msgspec
import numpy as np
from numpy.typing import DTypeLike, NDArray

from streamer.errors import StreamerError
from streamer.events import Authorship, Batch, Keys
from streamer.formats.records.feature_maps import filled, spread

VERSION = 1
_AUTHOR = Authorship.dtype.newbyteorder("<")


class Packed(msgspec.Struct, array_like=True, tag=VERSION, gc=False):
    """Arrays are little-endian. An optional column is empty if no event has it."""

    keys: list[str]  # with `codes`, each only once
    times: bytes
    values: bytes
    kinds: bytes
    labels: list[dict[str, str] | None]  # of each event, or else of each of the keys
    feature_names: list[tuple[str, ...]]
    feature_values: bytes  # each event's features in turn, without padding
    written: bytes = b""  # the released format ends before this
    histograms: list[bytes | None] = []
    authors: bytes = b""
    codes: bytes = b""  # the place of each event's key in `keys`


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Packed).decode


def pack(batch: Batch) -> bytes:
    keys = compacted(Keys.of(batch.keys))
    names, values = batch.features or ([], np.empty((0, 0)))
    return _encode(
        Packed(
            keys.names,
            _bytes(batch.times, "<f8"),
            _bytes(batch.values, "<f8"),
            _bytes(batch.kinds, "i1"),
            _shared_labels(list(batch.labels or ()), keys),
            list(names),
            _bytes(values[filled(names, values.shape[1])], "<f8"),
            _bytes(batch.written, "<u4"),
            list(batch.histograms or ()),
            _bytes(batch.authors, _AUTHOR),
            _bytes(keys.codes, "<u4"),
        )
    )


def unpack(payload: bytes | msgspec.Raw) -> Batch:
    try:
        return _batch(_decode(payload))
    except (ValueError, TypeError, RecursionError, StreamerError) as error:
        raise foreign(str(error).rstrip(".")) from None


def compacted(keys: Keys) -> Keys:
    """Without the names that no event has. The time it takes does not depend on their number."""
    events, an_event = np.arange(len(keys)), np.empty(len(keys.names), np.int64)
    an_event[keys.codes] = events
    representatives = an_event[keys.codes]
    chosen = np.flatnonzero(representatives == events)
    events[chosen] = np.arange(len(chosen))
    return Keys(list(keys[chosen]), events[representatives])


def foreign(cause: str) -> StreamerError:
    return StreamerError(
        f"A record of the routing topic is not packed events of version {VERSION}: {cause}. "
        "Run one release on all workers, and let nothing else write to that topic."
    )


def _batch(packed: Packed) -> Batch:
    """`Batch` checks that the columns are of one length."""
    codes = _array(packed.codes, "<u4").astype(np.int64)
    if len(codes) and codes.max() >= len(packed.keys):
        raise ValueError("an event has no key")
    labels, features = packed.labels, None
    if len(labels) == len(packed.keys) != len(codes) > 0:
        labels = list(map(labels.__getitem__, codes.tolist()))
    if len(packed.feature_values) != 8 * sum(map(len, packed.feature_names)):
        raise ValueError("its features do not fit their names")
    if packed.feature_names:
        features = spread(packed.feature_names, _array(packed.feature_values, "<f8"))
    return Batch(
        Keys(packed.keys, codes) if len(codes) else packed.keys,
        _array(packed.times, "<f8"),
        _array(packed.values, "<f8"),
        features,
        labels or None,
        _array(packed.kinds, "i1") if packed.kinds else None,
        written=_array(packed.written, "<u4") if packed.written else None,
        histograms=packed.histograms or None,
        authors=_array(packed.authors, _AUTHOR) if packed.authors else None,
    )


def _shared_labels(labels: list[dict[str, str] | None], keys: Keys) -> list[dict[str, str] | None]:
    """The labels of each key, if all its events have the same, and otherwise of each event."""
    if not labels or len(keys.names) == len(keys):
        return labels
    codes = keys.codes.tolist()
    by_code = dict(zip(codes, labels, strict=True))
    if list(map(by_code.__getitem__, codes)) != labels:
        return labels
    return list(map(by_code.__getitem__, range(len(keys.names))))


def _bytes(column: NDArray[Any] | None, dtype: DTypeLike) -> bytes:
    return b"" if column is None else column.astype(dtype, copy=False).tobytes()


def _array(column: bytes, dtype: DTypeLike) -> NDArray[Any]:
    return np.frombuffer(bytearray(column), dtype)  # A bytearray makes it writable.
