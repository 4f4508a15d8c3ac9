"""Reads the times in records as epoch seconds. Whatever is not a time becomes NaN."""

import math
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from typing import Any

import numpy as np

from streamer.events import Floats, Mask
from streamer.formats.records.columns import conforms, number, numbers

EARLIEST = datetime(1900, 1, 1, tzinfo=UTC).timestamp()
LATEST = datetime(2200, 1, 1, tzinfo=UTC).timestamp()
_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}


def plausible(times: Floats) -> Mask:
    """False for NaN, and for the placeholders and wrong units that land in other centuries."""
    return (times >= EARLIEST) & (times < LATEST)


def from_epoch(epochs: Floats, unit: str = "auto") -> Floats:
    """`auto` goes by each number's size, which is right for every unit from March 1973 on."""
    per_second: Floats
    if unit == "auto":
        sizes = np.abs(epochs)
        if not (sizes >= 1e11).any():
            return epochs
        per_second = np.array([*_PER_SECOND.values()])[np.digitize(sizes, [1e11, 1e14, 1e17])]
    else:
        name = unit.lstrip("01")
        per_second = np.array(_PER_SECOND[name] / int(unit.removesuffix(name) or 1))
    # A float cannot hold nanoseconds. Rounding to microseconds makes all spellings agree.
    whole: Floats = np.rint(epochs / np.maximum(per_second / 1e6, 1)) / 1e6
    return np.where(per_second > 1e6, whole, epochs / per_second)


def from_iso(text: str, zone: tzinfo, fold: int = 0) -> float:
    """Read ISO 8601, in `zone` unless it names its own. `fold` picks one of two equal times."""
    try:
        moment = datetime.fromisoformat(text.strip().upper().replace(" UTC", "Z"))
    except ValueError:
        return math.nan
    return (moment if moment.tzinfo else moment.replace(tzinfo=zone, fold=fold)).timestamp()


def to_seconds(column: list[Any], zone: tzinfo, unit: str = "auto") -> Floats:
    """Read any mix of epoch numbers, their text, ISO 8601 and msgpack timestamps."""
    first = type(column[0]) if column else None
    if first is datetime and set(map(type, column)) == {datetime}:
        return numbers(_from_moments(column))
    if first is str and conforms(column, list[str]):
        distinct = list(set(column))  # All the points of a scrape have the same time.
        seconds = dict(zip(distinct, _from_texts(distinct, zone, unit), strict=True))
        return numbers([seconds[text] for text in column])
    times = from_epoch(numbers(column), unit)
    others = np.flatnonzero(np.isnan(times)).tolist()
    if others:
        times[others] = _each([column[index] for index in others], zone, unit)
    return times


def _from_moments(moments: list[datetime]) -> list[float]:
    times, last, seconds = [], None, 0.0
    for moment in moments:
        if moment != last:  # Comparing is far quicker than converting.
            last, seconds = moment, moment.timestamp()
        times.append(seconds)
    return times


def _from_texts(texts: list[str], zone: tzinfo, unit: str) -> list[float]:
    with suppress(ValueError):
        moments = list(map(datetime.fromisoformat, texts))
        if all(moment.tzinfo for moment in moments):
            return list(map(datetime.timestamp, moments))
    return list(_each(texts, zone, unit).tolist())


def _each(column: list[Any], zone: tzinfo, unit: str) -> Floats:
    times, epochs = np.full((2, len(column)), np.nan)
    for index, item in enumerate(column):
        if type(item) is datetime:
            times[index] = item.timestamp()
        elif type(item) is str:
            if len(item) != len("20260101") and item.replace(".", "", 1).isdigit():
                epochs[index] = number(item, text=True)
            else:
                times[index] = from_iso(item, zone)
    return np.where(np.isnan(epochs), times, from_epoch(epochs, unit))
