"""Reads the times in records as epoch seconds. Whatever is not a time becomes NaN."""

import logging
import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from typing import Any

import numpy as np

from streamer.errors import StreamerError
from streamer.events import Floats, Mask
from streamer.formats.records.columns import conforms, number, numbers

# A detector takes any time that it can print (see `events.py`). Readers are stricter on purpose,
# because in a record or a file a time outside these years is a placeholder or has the wrong unit.
PLAUSIBLE_FROM = datetime(1900, 1, 1, tzinfo=UTC).timestamp()
PLAUSIBLE_UNTIL = datetime(2200, 1, 1, tzinfo=UTC).timestamp()
_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
EARLY = 1e8  # Before this time, in March 1973, its milliseconds are as small as today's seconds.
_UNIT_NAMES = {
    "s": re.compile(r"s|secs?|seconds?"),
    "ms": re.compile(r"ms|msecs?|millis|millisec(ond)?s?"),
    "us": re.compile(r"[uµμ]s|usecs?|micros|microsec(ond)?s?"),
    "ns": re.compile(r"ns|nsecs?|nanos?|nanosec(ond)?s?"),
}
log = logging.getLogger(__name__)


def plausible(times: Floats) -> Mask:
    """False for NaN, and for the placeholders and wrong units that land in other centuries."""
    return (times >= PLAUSIBLE_FROM) & (times < PLAUSIBLE_UNTIL)


def from_epoch(epochs: Floats, unit: str = "auto") -> Floats:
    """`auto` goes by each number's size. For early times that is not enough: see `common_unit`."""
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


def needs_common_unit(times: Floats, count: int) -> bool:
    """Whether many of `count` epoch times, read by their size, are not from 2001 to 2049."""
    return bool(np.count_nonzero((times >= 1e9) & (times < 2.5e9)) < 0.9 * count)


def common_unit(read: Callable[[str], Floats], name: str) -> str:
    """The one unit of a file's epoch times, which `read` gives in any unit, or else `auto`.

    Milliseconds from late 1966 to early 1973 are as small as seconds, so a number alone does not
    show its unit. Together they do: it is the largest unit in which nearly all are plausible.
    The few others are placeholders, such as 9999999999. Only the `name` of the times, such as
    `time_ms`, can tell the first three months of milliseconds from seconds.
    """
    readings = {unit: np.unique((times := read(unit))[plausible(times)]) for unit in _PER_SECOND}
    most = max(map(len, readings.values()))
    if np.array_equal(readings["s"], readings["ns"]):
        return "auto"  # The times are not epoch numbers.
    enough = max(1, min(0.9 * most, most - 2))
    words = re.findall(r"[a-zµμ/]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    for unit, names in reversed(_UNIT_NAMES.items()):
        if any(map(names.fullmatch, words)) and len(readings[unit]) >= enough:
            return unit
    unit, times = next(pair for pair in readings.items() if len(pair[1]) >= enough)
    if unit != "ns" and len(times) > 2 and not (times % 1000).any():
        finer = list(_PER_SECOND)[list(_PER_SECOND).index(unit) + 1]
        raise StreamerError(
            f"The size of epoch times such as {times[1] * _PER_SECOND[unit]:.0f} does not show "
            f"their unit. Pass --timestamp-unit {finer}, or --timestamp-unit {unit}."
        )
    if unit == "s" and are_early(times):
        log.info(
            "Epoch times such as %.15g are taken as seconds. If they are milliseconds, pass "
            "--timestamp-unit ms.",
            times[-1],
        )
    return unit


def are_early(times: Floats) -> bool:
    """Whether most are so near to 1970 that they may have been read in too large a unit."""
    return bool(2 * np.count_nonzero(np.abs(times) < EARLY) > len(times))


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
