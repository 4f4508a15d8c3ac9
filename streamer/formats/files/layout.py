"""Finds which columns of a table hold the time, the series' name, the values and the features."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import pyarrow as pa

from streamer.config.detector import DERIVED
from streamer.config.settings import ScoreSettings
from streamer.errors import StreamerError
from streamer.formats.files.cells import MISSING, TableRows, fold, is_number, quoted, tidy
from streamer.formats.files.dates import is_time
from streamer.wording import listed

# These are the conventional names, as `fold` spells them. The likeliest of each kind is first.
TIMES = ("timestamp", "time_stamp", "datetime", "date_time", "ts", "time", "date", "ds", "epoch")
VALUES, KEYS = ("value", "val", "metric_value"), ("key", "series")
TRUTHS = ("label", "is_anomaly", "anomaly", "is_outlier", "outlier", "anomalous", "ground_truth")
NAMES = (
    *("series_id", "unique_id", "metric", "metric_name", "name", "measurement", "field"),
    *("variable", "item_id", "host", "hostname", "server", "instance", "node", "pod", "service"),
    *("sensor", "device", "machine", "station", "user", "person", "symbol", "ticker", "endpoint"),
)
CPU = {"system", "sys", "idle", "nice"}  # Beside these, `user` is a share of a processor's time.
CALENDAR = ("year", "month", "week", "weekday", "day_of_week", "day", "hour", "minute", "t", "step")
TIMELIKE = re.compile(r"(^|_)(timestamp|date|ts|t|epoch|at|unix)($|_)|^time|(^|_)time$|^1?$")
IDS, EPOCH_TIME = re.compile(r"(.*_)?id"), re.compile(r"1\d{9}([.,]\d+|(\d{3})*)")
QUOTABLE = re.compile(r"\w[\w .:/()%°-]{0,59}")
SERIALS = re.compile(
    r"(rec|record\w*|seq\w*|sample|scan|line|entry|row|reading|sr?)?_?(r?n[or]?|num|number)?"
)
ASIDES = re.compile(  # Such columns are not scored unless a flag names them.
    r"|index|idx|row|no|unnamed_\d+|index_level_\d+|(note|comment|remark|unit)s?|description"
    rf"|message|status|labels|{'|'.join(TRUTHS)}"
)


class Column:
    """What a column seems to hold, judging by about 50 cells from the table's first rows."""

    def __init__(self, place: int, rows: TableRows) -> None:
        self.place, self.rows = place, rows
        self.name, self.folded = rows.names[place], fold(rows.names[place])
        self.sample = sample = _sample(rows.columns[place])
        words = [text for text in sample if not is_number(text)]
        self.numeric = 2 * len(words) <= len(sample)
        if not self.numeric:  # A few words, such as "offline", may fill the gaps between numbers.
            different = _sample(rows.columns[place].unique())
            self.numeric = sum(map(is_number, different)) > max(2, len(different) / 2)
        self.dated = not self.numeric and 2 * sum(map(is_time, words)) >= len(sample)
        self.wordy, self.whole = not (self.numeric or self.dated), all(map(str.isdigit, sample))
        self.epochs = bool(sample) and all(map(EPOCH_TIME.fullmatch, sample))

    @cached_property
    def texts(self) -> list[str]:
        return list(tidy(self.rows.columns[self.place]).to_pylist())

    @cached_property
    def variety(self) -> int:
        return len(set(self.texts))


def _sample(cells: pa.Array) -> list[str]:
    spread = tidy(cells[:: max(1, len(cells) // 50)]).to_pylist()
    return [text for text in spread if not MISSING.fullmatch(text)]


class Roles(NamedTuple):
    times: list[Column]  # none, one, or the date and then the time of day
    keys: list[Column]
    tags: list[Column]
    values: list[Column]  # none where rows are only counted
    features: dict[str, Column]  # sorted by name
    truth: list[Column]  # none or one
    unused: list[Column]

    def describe(self) -> str:
        """The choice of columns in words, or nothing if it is the obvious one."""
        plain = all(column.folded in KEYS + NAMES for column in self.keys)
        plain &= all(column.folded in TIMES or column.dated for column in self.times)
        if plain and self.times and not (self.unused or self.tags or self.values[1:]):
            return ""
        roles = {"time from": self.times, "series from": self.keys + self.tags}
        roles |= {"values from": self.values, "not using": self.unused}
        told = [f"{role} {_listed(columns, 5)}" for role, columns in roles.items() if columns]
        return "; ".join(told if self.times else ["no time, so rows count as seconds", *told])


def expected_names(settings: ScoreSettings) -> set[str]:
    asked = [settings.key, settings.timestamp, settings.value, *settings.tags, *settings.features]
    names = (name for names in asked if names for name in names.split(","))
    return {*TIMES, *VALUES, *KEYS, *NAMES, *map(fold, names)}


def find_layout(rows: TableRows, settings: ScoreSettings, truths: Sequence[str]) -> Roles:
    """The columns that the settings name are taken first, and then the conventional ones."""
    free = list(columns := [Column(place, rows) for place in range(len(rows.names))])

    def take(chosen: Iterable[Column]) -> list[Column]:
        taken = dict.fromkeys(chosen)
        free[:] = [column for column in free if column not in taken]
        return list(taken)

    def asked(names: str | None, flag: str) -> list[Column]:
        if names is None or (names == "none" and not _named(columns, [names])):
            return []
        each = [names] if _named(columns, [names]) else names.split(",")
        return take(_require(columns, name, flag) for name in each)

    times, keys = asked(settings.timestamp, "--timestamp"), asked(settings.key, "--key")
    values = asked(settings.value, "--value")
    tags = take(_require(columns, name, "--tags") for name in settings.tags)
    supplied = [name for name in settings.features if name not in DERIVED or _named(free, [name])]
    features = {name: take([_require(columns, name, "--features")])[0] for name in sorted(supplied)}
    truth = take(_named(free, truths)[:1])
    if not values and (plain := _named(free, VALUES)):
        values = asked(plain[0].name, "--value")
    if settings.timestamp is None and (len(columns) > 1 or settings.bucket):
        times = take(_find_times(free))
    if not times and len(supplied) < len(settings.features):
        raise StreamerError("hour and weekday need a time. Name its column with --timestamp.")
    asides = take(c for c in free if ASIDES.fullmatch(c.folded) and not c.dated)
    serials = [c for c in free if SERIALS.fullmatch(c.folded) and _is_serial(c.sample)]
    unused = take(_named(free, CALENDAR) + (serials if len(serials) < len(free) else []))
    if settings.key is None and not tags:
        spare = [c for c in asides if c.folded == "status" or (c.folded == "label" and c.wordy)]
        identity = take(_find_series(free, times, spare, valued=bool(values)))
        keys, tags = identity[:1], identity[1:]
    if not values and not settings.bucket:
        values = take(c for c in free if c.numeric and not IDS.fullmatch(c.folded))
        if not values and not settings.counting:
            numbers = [c for c in columns if c.numeric and c.sample and c not in times + keys][:1]
            cure = f"--value {_argument(numbers)}" if numbers else "--bucket 60, which counts rows"
            raise StreamerError(
                f"No column is plainly one of values. The columns are {_listed(columns)}. "
                f"Pass {cure}. If this is a topic dump, give its --format."
            )
        if len(values) > 1 and all(is_time(column.name) for column in values):
            raise StreamerError("The header holds times. Transpose the table to a time per row.")
    for name, count in Counter(column.name for column in values).items():
        if count > 1:
            _require(columns, name, "--value")  # This refuses them, as they would share a key.
    return Roles(times, keys, tags, values, features, truth, unused + free)


def _find_times(free: list[Column]) -> list[Column]:
    dated = [column for column in free if column.dated]
    days = [column for column in dated if not any(":" in text for text in column.sample)]
    clocks = [c for c in dated if all(re.match(r"\d\d?:", text) for text in c.sample)]
    epochs = [column for column in free if TIMELIKE.search(column.folded) and column.epochs]
    ordered = [c for c in free if c.epochs and sorted(c.sample) in (c.sample, c.sample[::-1])]
    found = _named(dated + epochs, TIMES)[:1] or dated or epochs
    found = found or [*_named(free, TIMES), *ordered][:1]
    day = (_named(days, TIMES) or days)[:1]
    choices = [[*day, column] if column in clocks else [column] for column in found]
    if days and len(days) == len(clocks) == len(dated) / 2:
        choices = [list(pair) for pair in zip(days, clocks, strict=True)]
    if len(choices) > 1:
        one, other = map(_argument, choices[:2])
        raise StreamerError(f"Both {one} and {other} hold times. Choose, as in --timestamp {one}.")
    return choices[0] if choices else []


def _find_series(
    free: list[Column], times: list[Column], spare: list[Column], *, valued: bool
) -> list[Column]:
    """The column that names the series, and then those that tell series of one name apart.

    Numbers name series only under a conventional name. Even then they may be a measurement, unless
    the table is `valued` by another column. So they are taken last, like the `spare` columns.
    """
    rows = len((free + spare)[0].rows.lines) if free + spare else 0

    def repeats(columns: list[Column]) -> int:
        """How many rows have the same time as an earlier one, and the same cells in `columns`."""
        return rows - _combinations(times + columns) if times else 0

    def names_series(column: Column) -> bool:
        if not IDS.fullmatch(column.folded):
            return column.wordy or valued
        # An id that is always new numbers the rows, unless they are a fleet's and share one time.
        recurs = column.variety <= 0.9 * rows or (rows < 20 and column.folded != "id")
        return recurs or (bool(times) and repeats([]) >= 0.99 * (rows - 1))

    known = dict.fromkeys(_named(free, NAMES) + [c for c in free if IDS.fullmatch(c.folded)])
    shares = [c for c in known if c.folded == "user" and CPU & set(map(fold, c.rows.names))]
    likely = [c for c in known if c.sample and (c.wordy or (c.whole and c not in shares))]
    chosen = (keys := _named(free, KEYS)[:1]) or list(filter(names_series, likely))
    texts = [c for c in free if c.wordy and c not in chosen]
    others = [c for c in dict.fromkeys(texts + likely + spare + free) if c not in chosen]
    crowded = 4 * (left := repeats(chosen) if others else 0) > rows
    # While many rows still share a time, take the columns that tell them apart.
    for column in others if crowded else ():
        recurs = (column.wordy or column.whole) and 1 < column.variety <= rows / 2
        if not recurs or (fewer := repeats([*chosen, column])) >= 0.9 * left:
            continue
        # Numbers that name series all come back at every time, as those of a measurement do not.
        returns = column.variety * (rows - left) <= 1.25 * (rows - fewer)
        if column.wordy or column in likely + spare:
            chosen, left = [*chosen, column], fewer
        elif returns and (valued or fewer <= rows / 20):
            raise may_name_series(column, column.texts[0], column.rows.lines[0], chosen)
    for column in texts if not chosen else ():
        if all(column.texts) and column.variety > 1 and (crowded or column.variety <= rows / 2):
            raise may_name_series(column, column.texts[0], column.rows.lines[0])
    # A number that is fixed for each series, such as its `instance`, belongs to its name.
    if not (keys or valued) and 1 < (series := _combinations(chosen)) <= rows / 3:
        chosen += [c for c in likely if c.variety > 1 and _combinations([*chosen, c]) == series]
    return [column for column in dict.fromkeys(keys + likely + chosen) if column in chosen]


def _combinations(columns: list[Column]) -> int:
    return len(set(zip(*(column.texts for column in columns), strict=True)))


def may_name_series(
    column: Column, cell: str, line: int, found: Sequence[Column] = ()
) -> StreamerError:
    """`found` has the columns that name the series in either case."""
    return StreamerError(
        f"The column {quoted(column.name)} may name the series: line {line} has {quoted(cell)}. "
        f"If so, pass {_key_flags([*found, column])}. If not, pass {_key_flags(found)}."
    )


def _key_flags(columns: Sequence[Column]) -> str:
    tags = f" --tags {_argument(columns[1:])}" if columns[1:] else ""
    return f"--key {_argument(columns[:1]) if columns else 'none'}{tags}"


def _is_serial(sample: list[str]) -> bool:
    """Whether the numbers nearly always run one way. A logger's count may start again."""
    numbers = [text.zfill(20) for text in sample if text.isdigit()]
    steps = Counter((a < b) - (a > b) for a, b in pairwise(numbers))
    return bool(numbers) and max(steps[1], steps[-1]) >= 0.9 * (len(sample) - 1)


def _named(columns: list[Column], names: Iterable[str]) -> list[Column]:
    return [column for name in map(fold, names) for column in columns if column.folded == name]


def _require(columns: list[Column], name: str, flag: str) -> Column:
    """A flag names a column, or else gives its number, counted from 1."""
    found = [column for column in columns if column.name == name.strip()] or _named(columns, [name])
    if len(found := found or [c for c in columns if str(c.place + 1) == name.strip()]) > 1:
        raise StreamerError(f"Two columns are named {quoted(name)}. Give {flag} the number of one.")
    if not found:
        raise StreamerError(f"{flag} names {quoted(name)}, which is none of {_listed(columns)}.")
    return found[0]


def _argument(columns: Sequence[Column]) -> str:
    """The columns as a flag takes them: by name where a shell passes that on, or else by number."""
    usable = [c for c in columns if c.rows.names.count(c.name) == 1 and QUOTABLE.fullmatch(c.name)]
    return repr(",".join(c.name if c in usable else str(c.place + 1) for c in columns))


def _listed(columns: list[Column], most: int = 20) -> str:
    return listed([quoted(column.name) for column in columns], most)
