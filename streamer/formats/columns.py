"""Work on whole columns, at C speed while their items are as they should be."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import msgspec
import numpy as np

from streamer.events import Batch, Features, Floats, Indices

Item = TypeVar("Item")
Result = TypeVar("Result")
_FLOATS = list[float]


def map_or(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    rescue: Callable[[int, Exception], Result],
) -> list[Result]:
    """`map`, with `rescue(index, error)` in place of each item that the function refuses."""
    results: list[Result] = []
    pending = map(function, items)
    while True:
        try:
            results.extend(pending)
            return results
        except (ValueError, TypeError, OverflowError) as error:
            results.append(rescue(len(results), error))


def number(item: Any, *, text: bool = False) -> float:
    """NaN unless it is a number or, if allowed, the text of one. A boolean is neither."""
    if type(item) is int or type(item) is float or (text and type(item) is str):
        try:
            return msgspec.convert(item, float, strict=False)
        except ValueError:
            pass
    return math.nan


def numbers(column: list[Any], *, text: bool = False) -> Floats:
    try:
        floats = msgspec.convert(column, _FLOATS, strict=not text)
    except ValueError:
        floats = [item if type(item) is float else number(item, text=text) for item in column]
    return np.fromiter(floats, np.float64, len(floats))


def absent(column: list[Any]) -> bool:
    return not column or (column[0] is None and column.count(None) == len(column))


def take(column: Sequence[Item], indices: Indices) -> list[Item]:
    return [column[index] for index in indices.tolist()]


def select(batch: Batch, indices: Indices, keys: list[str] | None = None) -> Batch:
    """The events at `indices`, under new keys if given."""
    features = batch.features
    return Batch(
        take(batch.keys, indices) if keys is None else keys,
        batch.times[indices],
        batch.values[indices],
        features and Features(take(features.names, indices), features.values[indices]),
        batch.labels and take(batch.labels, indices),
        None if batch.kinds is None else batch.kinds[indices],
        None if batch.origins is None else batch.origins[indices],
    )
