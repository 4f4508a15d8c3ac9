"""Operations on whole columns. They run at C speed as long as all the items are sound."""

import math
import struct
from collections.abc import Callable, Iterable, Sequence, Sized
from contextlib import suppress
from functools import reduce
from operator import iadd
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamer.events import Floats, Indices, Mask

Item = TypeVar("Item")
Result = TypeVar("Result")
_FLOATS, _INTEGERS = list[float], list[int]


def map_or(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    rescue: Callable[[int, Exception], Result],
) -> list[Result]:
    """Like `map`, but where the function raises, the result is `rescue(index, error)`."""
    results: list[Result] = []
    pending = map(function, items)
    while True:
        try:
            results.extend(pending)
            return results
        except (ValueError, TypeError, OverflowError) as error:
            results.append(rescue(len(results), error))


def number(item: Any, *, text: bool = False) -> float:
    """The item as a float, or NaN. Text counts only if `text` is set, and a boolean never."""
    if type(item) is int or type(item) is float or (text and type(item) is str):
        try:
            return msgspec.convert(item, float, strict=False)
        except ValueError:
            pass
    return math.nan


def numbers(column: list[Any], *, text: bool = False) -> Floats:
    if column and type(column[0]) is int and conforms(column, _INTEGERS):
        with suppress(struct.error):
            return _array(column, "q").astype(np.float64)
    try:
        floats = msgspec.convert(column, _FLOATS, strict=not text)
    except ValueError:
        floats = [item if type(item) is float else number(item, text=text) for item in column]
    return _array(floats, "d")


def mask(flags: list[bool]) -> Mask:
    return _array(flags, "?")


def lengths(column: Sequence[Sized]) -> Indices:
    return _array(list(map(len, column)), "q")


def _array(column: list[Any], code: str) -> NDArray[Any]:
    """Going through `struct` is twice as fast as `np.array`."""
    return np.frombuffer(bytearray(struct.Struct(f"{len(column)}{code}").pack(*column)), code)


def conforms(column: Sequence[Any], annotation: Any) -> bool:
    """Whether the column has this type. msgspec checks that faster than Python could."""
    try:
        msgspec.convert(column, annotation)
    except ValueError:
        return False
    return True


def absent(column: list[Any]) -> bool:
    """Whether no event has this field."""
    return not column or (column[0] is None and column.count(None) == len(column))


def flatten(parts: Iterable[Iterable[Item]]) -> list[Item]:
    return reduce(iadd, parts, [])


def take(column: Sequence[Item], indices: Indices) -> list[Item]:
    return [column[index] for index in indices.tolist()]
