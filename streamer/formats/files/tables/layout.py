"""Which columns of a table hold the time, the series' name, the values and the features."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from streamer.config.detector import DERIVED
from streamer.config.settings import ScoreSettings
from streamer.errors import StreamerError
from streamer.formats.files.tables.column import Column, listed, listing, named, require, twins
from streamer.formats.files.tables.date_patterns import is_time
from streamer.formats.files.tables.header import fold
from streamer.formats.files.tables.identity import IDS, KEYS, NAMES, NONE, find_identity
from streamer.formats.files.tables.rows import Rows, quoted

# Folded names, the likeliest first.
TIMES = ("timestamp", "time_stamp", "datetime", "date_time", "ts", "time", "date", "ds", "epoch")
VALUES = ("value", "val", "metric_value")
TRUTHS = ("label", "is_anomaly", "anomaly", "is_outlier", "outlier", "anomalous", "ground_truth")
TIMELIKE = re.compile(r"(^|_)(timestamp|date|ts|t|epoch|at|unix)($|_)|^time|(^|_)time$|^1?$")
# These are no series and name none, unless a flag says so.
ASIDES = re.compile(
    r"|index|idx|row|no|unnamed_\d+|index_level_\d+|(note|comment|remark|unit)s?|description"
    rf"|message|status|labels|{'|'.join(TRUTHS)}"
)
CALENDAR = ("year", "month", "week", "weekday", "day_of_week", "day", "hour", "minute", "t", "step")


class Layout(NamedTuple):
    times: list[Column]  # none, one, or the day and then the time of day
    keys: list[Column]
    tags: list[Column]
    values: list[Column]  # none where rows are only counted
    features: dict[str, Column]  # sorted by name
    truth: Column | None
    unused: list[Column]

    @property
    def obvious(self) -> bool:
        plain = all(column.folded in KEYS + NAMES for column in self.keys)
        plain &= all(column.folded in TIMES or column.dated for column in self.times)
        return plain and bool(self.times) and not (self.unused or self.tags or self.values[1:])

    def __str__(self) -> str:
        roles = {"time from": self.times, "series from": self.keys + self.tags}
        roles |= {"values from": self.values, "not using": self.unused}
        told = [f"{role} {listed(columns)}" for role, columns in roles.items() if columns]
        return "; ".join(told if self.times else ["no time, so rows count as seconds", *told])


def expected_names(settings: ScoreSettings) -> set[str]:
    """Names that mark a row as the header."""
    asked = [settings.key, settings.timestamp, settings.value, *settings.tags, *settings.features]
    names = (name for names in asked if names for name in names.split(","))
    return {*TIMES, *VALUES, *KEYS, *NAMES, *map(fold, names)}


def find_layout(rows: Rows, settings: ScoreSettings, truths: Sequence[str]) -> Layout:
    """What the settings name comes first. `truths` are names for a column of labels."""
    columns = [Column(place, name, rows) for place, name in enumerate(rows.names)]
    free = list(columns)

    def take(chosen: Iterable[Column]) -> list[Column]:
        taken = dict.fromkeys(chosen)
        free[:] = [column for column in free if column not in taken]
        return list(taken)

    def asked(names: str | None, flag: str) -> list[Column]:
        if names is None or (names == NONE and not named(columns, [NONE])):
            return []
        each = [names] if named(columns, [names]) else names.split(",")
        return take(require(columns, name, flag) for name in each)

    times, keys = asked(settings.timestamp, "--timestamp"), asked(settings.key, "--key")
    values = asked(settings.value, "--value")
    tags = take(require(columns, name, "--tags") for name in settings.tags)
    supplied = [name for name in settings.features if name not in DERIVED or named(free, [name])]
    features = {name: require(columns, name, "--features") for name in sorted(supplied)}
    take(features.values())
    truth = take(named(free, truths)[:1])
    if not values and (plain := named(free, VALUES)):
        values = asked(plain[0].name, "--value")
    if settings.timestamp is None:
        times = take(_find_times(free, alone=len(columns) == 1 and not settings.bucket))
    if not times and len(supplied) < len(settings.features):
        raise StreamerError("hour and weekday need a time. Name its column with --timestamp.")
    asides = take(c for c in free if ASIDES.fullmatch(c.folded) and not c.dated)
    calendar = take(named(free, CALENDAR))
    if settings.key is None and not tags:
        spare = [c for c in asides if c.folded == "status" or (c.folded == "label" and c.wordy)]
        identity = take(find_identity(free, times, spare, valued=bool(values)))
        keys, tags = identity[:1], identity[1:]
    if not values and not settings.bucket:
        values = take(c for c in free if c.numeric and not IDS.fullmatch(c.folded))
        if not values and not settings.counting:
            raise StreamerError(
                f"No column is plainly one of values. {listing(columns)} Name one with --value, "
                "or pass the --format of a topic dump."
            )
        _check_wide(values)
    return Layout(times, keys, tags, values, features, next(iter(truth), None), calendar + free)


def _find_times(free: list[Column], *, alone: bool) -> list[Column]:
    dated = [column for column in free if column.dated]
    days = [column for column in dated if not any(":" in text for text in column.sample)]
    clocks = [c for c in dated if all(re.match(r"\d\d?:", text) for text in c.sample)]
    if len(days) == len(clocks) == 1 and len(dated) == 2:
        return days + clocks
    epochs = [column for column in free if TIMELIKE.search(column.folded) and column.epochs]
    found = named(dated + epochs, TIMES)[:1] or dated or epochs or named(free, TIMES)[:1]
    found = found or [column for column in free if column.epochs and column.ordered][:1]
    if len(found) > 1:
        raise StreamerError(
            f"Both {quoted(found[0].name)} and {quoted(found[1].name)} hold times. "
            "Choose one with --timestamp."
        )
    return [] if alone else found


def _check_wide(values: list[Column]) -> None:
    for name, count in Counter(column.name for column in values).items():
        if count > 1:
            raise twins(name)
    if len(values) > 1 and all(is_time(column.name) for column in values):
        raise StreamerError(
            f"The header holds times, such as {quoted(values[0].name)}. Transpose the table, so "
            "that each row has one time."
        )
