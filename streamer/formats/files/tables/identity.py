"""Finding the columns that tell a table's series apart."""

import re

from streamer.errors import StreamerError
from streamer.formats.files.tables.column import Column, named
from streamer.formats.files.tables.rows import quoted

# Folded names, the likeliest first.
KEYS = ("key", "series")
NAMES = (
    *("series_id", "unique_id", "metric", "metric_name", "name", "measurement", "field"),
    *("variable", "item_id", "host", "hostname", "server", "instance", "node", "pod", "service"),
    *("sensor", "device", "machine", "station", "user", "person", "symbol", "ticker", "endpoint"),
)
IDS = re.compile(r"(.*_)?id")
NONE = "none"  # for --key and --timestamp


def find_identity(
    free: list[Column], times: list[Column], spare: list[Column], *, valued: bool
) -> list[Column]:
    """The column that names the series, and then those that tell series of one name apart.

    Unless the table is `valued`, any column of numbers may yet be its values. The `spare`
    columns are taken only if they tell rows of one time apart.
    """
    ids = [column for column in free if IDS.fullmatch(column.folded)]
    known = dict.fromkeys(named(free, NAMES) + ids)
    chosen = named(free, KEYS)[:1] or [c for c in known if _names_series(c, times, valued)]
    others = [c for c in free if c not in chosen and (c.wordy or (valued and c.numeric))]
    if not others + spare:
        return chosen
    repeats = _repeats(times + chosen) if times else 0
    crowded = 4 * repeats > len(
        (others + spare)[0].rows
    )  # several series, it seems, share each time
    for column in others + spare if crowded else ():
        if _recurs(column) and (column.wordy or column.whole):
            fewer = _repeats([*times, *chosen, column])
            if 10 * fewer < 9 * repeats:
                chosen, repeats = [*chosen, column], fewer
    for column in others if not chosen else ():
        varied = column.wordy and all(column.texts) and column.variety > 1
        if varied and (crowded or _recurs(column)):
            raise may_name_series(column, column.texts[0], column.rows.lines[0])
    return chosen


def may_name_series(column: Column, cell: str, line: int) -> StreamerError:
    return StreamerError(
        f"The column {quoted(column.name)} may name the series: line {line} has {quoted(cell)}. "
        f"If so, pass --key {quoted(column.name)}. If not, pass --key {NONE}."
    )


def _names_series(column: Column, times: list[Column], valued: bool) -> bool:
    """Not if it numbers the rows, or measures something such as `user` time."""
    rows = len(column.rows)
    if not column.sample or column.dated or (column.numeric and not column.whole):
        return False
    if not IDS.fullmatch(column.folded):
        return column.wordy or valued or bool(times and 4 * _repeats(times) > rows)
    if 10 * column.variety <= 9 * rows or (rows < 20 and column.folded != "id"):
        return True
    # Each id is new, as in the first round of a large fleet, whose rows share their time.
    return bool(times) and _repeats(times) >= 0.99 * (rows - 1)


def _recurs(column: Column) -> bool:
    return 1 < column.variety <= len(column.rows) / 2


def _repeats(columns: list[Column]) -> int:
    """How many rows repeat an earlier one in all these columns."""
    return len(columns[0].rows) - len(set(zip(*(column.texts for column in columns), strict=True)))
