"""Which columns of a table hold the time, the series' name, the values and the features."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from streamer.config.detector import DERIVED
from streamer.config.settings import Settings
from streamer.errors import StreamerError
from streamer.formats.files.header import fold
from streamer.formats.files.numbers import is_missing, is_number
from streamer.formats.files.rows import Rows, quoted, tidy
from streamer.formats.files.spellings import is_time

# Folded names, the likeliest first.
TIMES = ("timestamp", "time_stamp", "datetime", "date_time", "ts", "time", "date", "ds", "epoch")
VALUES = ("value", "val", "metric_value")
NAMES = (
    *("key", "series", "series_id", "unique_id", "metric", "metric_name", "name", "measurement"),
    *("field", "variable", "item_id"),
)
TAGS = (
    *("host", "hostname", "server", "instance", "node", "pod", "service", "sensor", "device"),
    *("machine", "station", "user", "person", "symbol", "ticker", "endpoint"),
)
TRUTHS = ("label", "is_anomaly", "anomaly", "is_outlier", "outlier", "anomalous", "ground_truth")
ASIDES = re.compile(
    r"|index|idx|row|no|unnamed_\d+|index_level_\d+|(note|comment|remark|unit)s?|description"
    rf"|message|status|labels|{'|'.join(TRUTHS)}"
)
IDS = re.compile(r"(.*_)?id")
NONE = "none"  # for --key and --timestamp
SAMPLE = 200  # rows that show what a column holds


@dataclass(frozen=True)
class Layout:
    """Places of columns."""

    times: list[int]  # none, one, or the day and then the time of day
    keys: list[int]
    tags: list[int]
    values: list[int]
    features: dict[str, int]  # sorted by name
    truth: int | None
    unused: list[int]
    suspects: list[int]  # unused text that is the same in every row so far, but may name the series


@dataclass
class Column:
    place: int
    name: str
    rows: Rows

    @cached_property
    def folded(self) -> str:
        return fold(self.name)

    @cached_property
    def texts(self) -> list[str]:
        texts: list[str] = tidy(self.rows.columns[self.place]).to_pylist()
        return texts

    @cached_property
    def sample(self) -> list[str]:
        texts = tidy(self.rows.columns[self.place][:SAMPLE]).to_pylist()
        return [text for text in texts if not is_missing(text)]

    @cached_property
    def numeric(self) -> bool:
        """An empty column may be a series that starts late."""
        return 2 * sum(map(is_number, self.sample)) >= len(self.sample)

    @cached_property
    def dated(self) -> bool:
        return not self.numeric and 2 * sum(map(is_time, self.sample)) >= len(self.sample)

    @property
    def wordy(self) -> bool:
        return not (self.numeric or self.dated)

    @cached_property
    def epochs(self) -> bool:
        """Whether it rises or falls through the epoch times of this century."""
        times = [text for text in self.sample if re.fullmatch(r"1\d{9}(\.\d+|(\d{3})*)", text)]
        return (
            bool(times) and len(times) == len(self.sample) and sorted(times) in (times, times[::-1])
        )


def expected_names(settings: Settings) -> set[str]:
    """Names that mark a row as the header."""
    asked = [settings.key, settings.timestamp, settings.value, *settings.tags, *settings.features]
    named = {fold(name) for names in asked if names for name in names.split(",")}
    return {*TIMES, *VALUES, *NAMES, *TAGS, *named}


def find_layout(rows: Rows, settings: Settings, truths: Sequence[str]) -> Layout:
    """`truths` are names for a column of labels. Events that are only counted need no value."""
    columns = [Column(place, name, rows) for place, name in enumerate(rows.names)]
    free = list(columns)

    def take(chosen: Iterable[Column]) -> list[Column]:
        chosen = list(chosen)
        places = {column.place for column in chosen}
        free[:] = [column for column in free if column.place not in places]
        return chosen

    def asked(names: str | None, flag: str) -> list[Column]:
        if names is None or (names == NONE and not _named(columns, [NONE])):
            return []
        whole = _named(columns, [names])
        return take(_require(columns, n, flag) for n in ([names] if whole else names.split(",")))

    times, keys = asked(settings.timestamp, "--timestamp"), asked(settings.key, "--key")
    values = asked(settings.value, "--value")
    tags = take(_require(columns, name, "--tags") for name in settings.tags)
    supplied = [n for n in sorted(settings.features) if n not in DERIVED or _named(columns, [n])]
    features = take(_require(columns, name, "--features") for name in supplied)
    truth = take(_named(free, truths)[:1])
    if settings.timestamp is None:
        times = take(_find_times(free, alone=len(columns) == 1 and not settings.bucket))
    if not times and len(supplied) < len(settings.features):
        raise StreamerError(
            "hour and weekday come from the time. Name its column with --timestamp."
        )
    take(column for column in free if ASIDES.fullmatch(column.folded) and not column.dated)
    if not values and (named := _named(free, VALUES)):
        values = asked(named[0].name, "--value")
    if settings.key is None and not tags:
        keys, tags = _find_keys(free, times, numbers_too=bool(values))
        take(keys + tags)
    if not values and not settings.bucket:
        values = take(c for c in free if c.numeric and not IDS.fullmatch(c.folded))
        if not values and not settings.counting:
            raise StreamerError(
                f"No column holds numbers. {_list(columns)} Name one with --value, or pass the "
                "--format of a topic dump."
            )
        _refuse_twins(values)
    return Layout(
        times=_places(times),
        keys=_places(keys),
        tags=_places(tags),
        values=_places(values),
        features={name: column.place for name, column in zip(supplied, features, strict=True)},
        truth=truth[0].place if truth else None,
        unused=_places(free),
        suspects=[
            column.place
            for column in free
            if settings.key is None and not keys + tags and column.wordy and all(column.texts)
            if len(set(column.texts)) == 1
        ],
    )


def _places(columns: list[Column]) -> list[int]:
    return [column.place for column in columns]


def _named(columns: list[Column], names: Iterable[str]) -> list[Column]:
    return [column for name in map(fold, names) for column in columns if column.folded == name]


def _require(columns: list[Column], name: str, flag: str) -> Column:
    found = [column for column in columns if column.name == name.strip()] or _named(columns, [name])
    if not found:
        raise StreamerError(f"{flag} names {quoted(name)}, which is no column. {_list(columns)}")
    _refuse_twins(found, same=True)
    return found[0]


def _list(columns: list[Column]) -> str:
    names = [quoted(column.name) for column in columns[:20]] + ["..."] * (len(columns) > 20)
    return f"The columns are {', '.join(names)}."


def _refuse_twins(columns: list[Column], *, same: bool = False) -> None:
    seen: set[str] = set()
    for column in columns:
        if column.name in seen or (same and seen):
            raise StreamerError(f"Two columns are named {quoted(column.name)}. Rename one.")
        seen.add(column.name)


def _find_times(free: list[Column], *, alone: bool) -> list[Column]:
    dated = [column for column in free if column.dated]
    days = [column for column in dated if not any(":" in text for text in column.sample)]
    clocks = [c for c in dated if all(re.match(r"\d\d?:", text) for text in c.sample)]
    if len(days) == len(clocks) == 1 and len(dated) == 2:
        return days + clocks
    if named := _named(dated, TIMES):
        return named[:1]
    timelike = re.compile(r"(^|_)(time|timestamp|date|ts|t|epoch|at)($|_)|^1?$")
    epochs = [column for column in free if timelike.search(column.folded) and column.epochs]
    found = dated or _named(epochs, TIMES)[:1] or epochs or _named(free, TIMES)[:1]
    if len(found) > 1:
        raise StreamerError(
            f"Both {quoted(found[0].name)} and {quoted(found[1].name)} hold times. "
            "Choose one with --timestamp."
        )
    return [] if alone else found


def _find_keys(
    free: list[Column], times: list[Column], *, numbers_too: bool
) -> tuple[list[Column], list[Column]]:
    """The column that names the series, and those that tell series of one name apart."""
    ids = [column for column in free if IDS.fullmatch(column.folded)]
    known = {column.place: column for column in _named(free, NAMES + TAGS) + ids}
    chosen = [column for column in known.values() if _names_series(column, times)]
    if chosen and chosen[0].folded in ("key", "series"):
        chosen = chosen[:1]
    taken = {column.place for column in chosen}
    others = [
        c for c in free if c.place not in taken and not c.dated and (numbers_too or not c.numeric)
    ]
    repeats = _repeats(times + chosen) if times and others else 0
    crowded = bool(repeats) and 4 * repeats > len(times[0].rows)
    for column in others if crowded else ():
        if _recurs(column) and (column.wordy or all(map(str.isdigit, column.sample))):
            fewer = _repeats([*times, *chosen, column])
            if 10 * fewer < 9 * repeats:
                chosen, repeats = [*chosen, column], fewer
    for column in others if not chosen else ():
        varies = len(set(column.texts)) > 1
        if column.wordy and all(column.texts) and varies and (_recurs(column) or crowded):
            raise may_name_series(column.name, column.texts[0], column.rows.lines[0])
    return chosen[:1], chosen[1:]


def may_name_series(name: str, cell: str, line: int) -> StreamerError:
    return StreamerError(
        f"The column {quoted(name)} may name the series: line {line} has {quoted(cell)}. "
        f"If so, pass --key {quoted(name)}. If not, pass --key {NONE}."
    )


def _names_series(column: Column, times: list[Column]) -> bool:
    """Not if it numbers the rows, or holds the measurements of a thing called `sensor`."""
    if not column.sample:
        return False
    if column.folded in ("key", "series"):
        return True
    if column.numeric and not all(map(str.isdigit, column.sample)):
        return False
    if (column.numeric or IDS.fullmatch(column.folded)) and len(column.rows) > 1:
        return _recurs(column) or len(set(column.texts)) == 1 or bool(times and _repeats(times))
    return True


def _recurs(column: Column) -> bool:
    return 1 < len(set(column.texts)) <= len(column.rows) / 2


def _repeats(columns: list[Column]) -> int:
    """How many rows repeat an earlier one in all these columns."""
    return len(columns[0].rows) - len(set(zip(*(column.texts for column in columns), strict=True)))
