"""Turning the sequences that a caller gives to `process` into a batch."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from streamer.errors import StreamerError
from streamer.events import Batch, Features, Floats

SEQUENCES = {list, tuple, np.ndarray}
FLOAT = np.dtype(np.float64)
NUMBERS = {float, int, np.float64, np.int64}


def as_batch(
    keys: Any, timestamps: Any, values: Any, features: Mapping[str, Any] | None, zone: str
) -> Batch:
    times = _times(timestamps, zone)
    size = len(times)
    keys = _keys(keys, size)
    values = np.full(size, np.nan) if values is None else _numbers(values, "values")
    if len(keys) != size or len(values) != size:
        raise StreamerError(
            f"Got {len(keys)} keys, {size} timestamps and {len(values)} values. "
            "Give one of each for every event."
        )
    return Batch(keys, times, values, None if features is None else _features(features, size))


def as_single(keys: Any, timestamps: Any, values: Any) -> tuple[str, float, float] | None:
    """The event, if there is just one and it needs no conversion."""
    if not {type(keys), type(timestamps), type(values)} <= SEQUENCES:
        return None
    try:
        if len(keys) != 1:
            return None
        (key,), (time,), (value,) = keys, timestamps, values
        if isinstance(key, str) and type(time) in NUMBERS and type(value) in NUMBERS:
            return key, float(time), float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    return None


def _keys(keys: Any, size: int) -> list[str]:
    if type(keys) is not list:
        if isinstance(keys, str | bytes) or not hasattr(keys, "__iter__"):
            return [as_key(keys)] * size
        keys = keys.tolist() if hasattr(keys, "tolist") else list(keys)
    try:
        "".join(keys)  # This is the quickest way to check that all are text.
    except TypeError:
        return list(map(as_key, keys))
    return keys  # type: ignore[no-any-return]


def as_key(key: Any) -> str:
    return key.decode(errors="backslashreplace") if isinstance(key, bytes) else str(key)


def _times(given: Any, zone: str) -> Floats:
    if _is_floats(given) or (type(given) is list and given and type(given[0]) in (float, int)):
        return _numbers(given, "timestamps")
    array = np.asarray(given if hasattr(given, "__array__") else _listed(given, "timestamps"))
    if array.dtype.kind == "M":
        return _numbers((array - np.datetime64(0, "s")) / np.timedelta64(1, "s"), "timestamps")
    if array.dtype.kind == "O" and array.ndim == 1:
        return _numbers([_seconds(time, zone) for time in array.tolist()], "timestamps")
    return _numbers(array, "timestamps")


def _listed(given: Any, name: str) -> list[Any]:
    if isinstance(given, str | bytes) or not hasattr(given, "__iter__"):
        raise StreamerError(f"The {name} must be a flat sequence, with an entry for each event.")
    return list(given)


def _seconds(time: Any, zone: str) -> Any:
    if not isinstance(time, datetime):
        return time
    if time != time:  # This is pandas' NaT.
        return np.nan
    return (time if time.tzinfo else time.replace(tzinfo=ZoneInfo(zone))).timestamp()


def _is_floats(given: Any) -> bool:
    return type(given) is np.ndarray and given.dtype is FLOAT and given.ndim == 1


def _numbers(given: Any, name: str) -> Floats:
    # A copy is contiguous and writable, which is what the kernels were compiled for.
    if _is_floats(given):
        return given.copy()  # type: ignore[no-any-return]
    if type(given) is not list and not hasattr(given, "__array__"):
        given = _listed(given, name)
    try:
        array = np.array(given, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise StreamerError(f"The {name} must be numbers: {error}.") from None
    if array.ndim != 1:
        raise StreamerError(f"The {name} must be a flat sequence, with an entry for each event.")
    return array


def _features(given: Mapping[str, Any], size: int) -> Features | None:
    if not hasattr(given, "items"):
        raise StreamerError("The features must map each name to a sequence of numbers.")
    columns = {str(name): _numbers(column, f"features {name!r}") for name, column in given.items()}
    for name, column in columns.items():
        if len(column) != size:
            raise StreamerError(f"Got {len(column)} of the feature {name!r} for {size} events.")
    if not columns:
        return None
    names = tuple(sorted(columns))
    return Features([names] * size, np.column_stack([columns[name] for name in names]))
