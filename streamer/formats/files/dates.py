"""Reads a table's column of times, in any usual spelling, as epoch seconds."""

import logging
import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, timedelta, timezone, tzinfo
from functools import lru_cache, partial
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamer.errors import StreamerError
from streamer.events import Floats, Indices
from streamer.formats.files.cells import Ambiguous, NumberReader, distinct, floats, quoted, tidy
from streamer.formats.files.source import Input
from streamer.formats.records.times import common_unit, from_epoch, needs_common_unit, plausible

DAY, EPOCH, ORDERS = 86400, datetime(1970, 1, 1), ("dmy", "mdy", "ymd")
SPREADSHEET_1970, SPREADSHEET_2100 = 25569, 73051  # Spreadsheets count days from 1900.
COMPACT = {8: "", 12: "%H%M", 14: "%H%M%S", 15: "T%H%M%S", 16: "T%H%M%S%z"}  # after %Y%m%d
UTC_OFFSET = r"(?i)(?<![a-z])(?:utc|gmt)(?![a-z])(?: ?[+-]\d\d?(?::?\d\d)?)?"
ABBREVIATIONS = {  # The hours ahead of UTC. Where zones share letters, the usual one counts.
    **{"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7},
    **{"BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "IST": 5.5, "JST": 9, "AEST": 10},
}
SHARED_LETTERS = {  # The zone that they are taken for, and another that they also name.
    "CST": ("America/Chicago", "Asia/Shanghai"),
    "IST": ("Asia/Kolkata", "Asia/Jerusalem"),
    "BST": ("Europe/London", "Asia/Dhaka"),
}
PARTS = (  # The date may stand on both sides of the clock, as in Mon Jan 15 10:00:00 2024.
    r"(?i)^(?:(?P<day>.*?)(?:[t_]|\b))?"
    r"(?P<clock>[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)?(?: ?[ap]\.?m\b\.?)?)"
    r" ?(?P<zone>(?:z|utc|gmt)?(?:[+-][0-9]{1,2}:?(?:[0-9]{2})?)?)(?: utc)?(?P<year> [0-9]{4})?$"
)
_NAMES = "january february march april may june july august september october november december"
MONTHS = {name[:end]: n for n, name in enumerate(_NAMES.split(), 1) for end in (3, 4, None)}
_FILLER = re.compile(r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|\b(of|at)\b")
log = logging.getLogger(__name__)


class TimeReader:
    """Reads one file's times. The first cells that show how they are spelled settle it."""

    def __init__(self, source: Input, heading: str) -> None:
        self._source, self._unit, self._dated = source, source.settings.timestamp_unit, False
        self._heading, self._zone = heading, _zone_of(heading, source.settings.timezone)
        self._order: str | None = source.settings.date_order
        self._format = source.settings.time_format or (None if self._unit == "auto" else "epoch")

    def parse(self, cells: pa.Array, lines: Indices) -> Floats:
        """NaN stands for a cell that holds no time."""
        if pa.types.is_timestamp(cells.type):
            self._dated, zone = True, cells.type.tz
            times = floats(cells.cast(pa.timestamp("us", zone), safe=False).cast(pa.int64())) / 1e6
            return times if zone else self._from_local(times)
        self._format = self._format or _find_format(tidy(cells[:100]).to_pylist(), lines)
        if self._format == "excel":
            return self._from_local(np.round((_numbers(cells, lines) - SPREADSHEET_1970) * DAY, 3))
        if self._format == "epoch":
            epochs = _numbers(cells, lines)
            if self._unit == "auto" and needs_common_unit(from_epoch(epochs), len(epochs)):
                self._unit = common_unit(partial(from_epoch, epochs), self._heading)
            if (others := np.isnan(times := from_epoch(epochs, self._unit))).any():
                times[others] = self._spelled(cells.filter(others), lines[others])
            return times
        if self._format not in (None, "usual"):
            return _each(cells, self._strptime)
        for zone in (None, "UTC"):  # ISO 8601 takes this quick way.
            with suppress(pa.ArrowInvalid):
                tidy(cells[:1]).cast(pa.timestamp("us", zone))  # Failing costs less on one cell.
                return self.parse(cells.cast(pa.string()).cast(pa.timestamp("us", zone)), lines)
        return self._spelled(cells, lines)

    def _spelled(self, cells: pa.Array, lines: Indices) -> Floats:
        """Dates and times of day repeat, so each different one is read only once."""
        encoded = pc.dictionary_encode(cells, null_encoding="encode")
        cells, rows = tidy(encoded.dictionary), encoded.indices.to_numpy()
        day, clock, zone, year = pc.extract_regex(cells, PARTS).flatten()
        texts, places = distinct(pc.coalesce(pc.binary_join_element_wise(day, year, ""), cells))
        midnights = self._days(texts, places[rows], lines)[places]
        self._dated |= not np.isnan(midnights).all()
        if not self._dated:  # A log of a single day may have only the time of day.
            midnights[pc.equal(day, "").fill_null(False).to_numpy(zero_copy_only=False)] = 0
        times, offsets = midnights + _each(clock.fill_null("0:00"), _clock), _each(zone, _offset)
        times = times - np.nan_to_num(offsets)
        times[np.isnan(offsets)] = self._from_local(times[np.isnan(offsets)])
        return np.asarray(np.rint(times * 1e6)[rows] / 1e6)

    def _days(self, texts: list[str], places: Indices, lines: Indices) -> Floats:
        """The order of day, month and year is the one under which the most dates exist."""
        orders = [self._order] if self._order else ORDERS
        days = {order: np.array([_day(text, order) for text in texts], float) for order in orders}
        most = max(np.isfinite(each).sum() for each in days.values())
        likely = [order for order in orders if np.isfinite(days[order]).sum() == most]
        if most and len(likely) > 1:
            # 05.01.26 and 05-Jan-26 are day first. A short year is first only if no other order
            # keeps the dates closer together.
            spans = {order: np.nanmax(days[order]) - np.nanmin(days[order]) for order in likely}
            closest = min(spans.values())
            likely = [order for order in likely if order != "ymd" or spans[order] == closest]
            if "dmy" in likely and re.search(r"(?im)\d\.\d+\.\d\d|[a-z]-\d\d$", "\n".join(texts)):
                likely = ["dmy"]
        for other in likely[1:]:
            if (differs := ~np.isclose(days[likely[0]], days[other], 0, equal_nan=True)).any():
                row = differs[places].argmax()
                raise Ambiguous(
                    f"Line {lines[row]} has the date {quoted(texts[places[row]])}, which can be "
                    f"read in two ways. Pass --date-order {likely[0]}, or --date-order {other}."
                )
        self._order = None if likely[1:] else likely[0]
        return days[likely[0]]

    def _strptime(self, text: str) -> float:
        with suppress(ValueError, re.error):
            if not (moment := datetime.strptime(text, self._format or "")).tzinfo:
                moment, self._source.local_zone = moment.replace(tzinfo=self._zone), self._zone
            return moment.timestamp()
        return math.nan

    def _from_local(self, clocks: Floats) -> Floats:
        """A zone changes its offset only on a quarter of an hour, so each is looked up once."""
        if str(self._zone) == "UTC" or not plausible(clocks).any():
            return clocks
        self._source.local_zone = self._zone
        quarters, places = np.unique(np.where(plausible(clocks), clocks // 900, 0), False, True)
        offsets = [self._zone.utcoffset(EPOCH + timedelta(0, 900 * n)) for n in quarters.tolist()]
        return np.asarray(clocks - np.array(offsets, "m8[s]").astype(float)[places])


def is_time(cell: str) -> bool:
    """Whether the cell spells a date, a time of day or both. A bare number does not."""
    if len(cell) > 64 or cell.isdigit() or not re.search(r"\d", cell):
        return False
    parts = re.match(PARTS, " ".join(cell.split()))
    day = (parts["day"] or "") + (parts["year"] or "") if parts else cell
    return any(not math.isnan(_day(day, order)) for order in ORDERS) if day else bool(parts)


@lru_cache(maxsize=1 << 16)
def _day(text: str, order: str) -> float:
    """The date's midnight in epoch seconds. `order` applies where the text leaves it open."""
    text = _FILLER.sub(" ", text.lower()).strip(" ,:")
    words = re.split(r"[\s,./-]+", re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", text))
    if re.fullmatch(r"\d{4}[-/](\d\d|[a-z]+)|([a-z]+[ -]|\d\d?/)\d{4}", text):  # a whole month
        words = [*sorted(words, key=lambda word: not re.fullmatch(r"\d{4}", word)), "1"]
    if len(words[0]) == 4 and words[0].isdigit():
        order = "ymd"
    elif words[0] in MONTHS:
        order = "mdy"
    elif words[1:] and words[1] in MONTHS and (order == "mdy" or len(words[-1]) == 4):
        order = "dmy"
    with suppress(ValueError, OverflowError):
        (_, day), (_, month), (_, year) = sorted(zip(order, words, strict=True))
        if len(year) in (2, 4) and len(day) <= 2:
            full = int(year) if len(year) == 4 else 1969 + (int(year) - 69) % 100
            return (date(full, MONTHS.get(month) or int(month), int(day)) - EPOCH.date()).days * DAY
    return math.nan


@lru_cache(maxsize=1 << 17)
def _clock(text: str) -> float:
    hour, minute, second, *_ = map(float, [*re.findall(r"\d+\.?\d*", text.replace(",", ".")), "0"])
    if half := re.search("[ap]", text.lower()):
        hour = hour % 12 + 12 * (half[0] == "p") if hour <= 12 else math.nan
    seconds = hour * 3600 + minute * 60 + second
    return seconds if minute < 60 and second < 61 and seconds <= DAY else math.nan


def _offset(zone: str) -> float:
    """The seconds by which a zone such as `Z` or `+05:30` is ahead of UTC, or NaN for none."""
    if found := re.search(r"([+-])(\d\d??):?(\d\d)?$", zone):
        return int(f"{found[1]}1") * (int(found[2]) * 3600 + int(found[3] or 0) * 60)
    return 0.0 if zone else math.nan


def _zone_of(heading: str, setting: str) -> tzinfo:
    """The zone in a column's name, as in `Date Time, GMT-04:00`, or else that of the setting."""
    for zone in re.findall(
        rf"{UTC_OFFSET}|[+-]\d\d:\d\d|\b[a-z]+(?:/[\w+-]+)+", heading.replace("−", "-")
    ):
        with suppress(ValueError, LookupError, OSError):
            return ZoneInfo(zone) if "/" in zone else timezone(timedelta(seconds=_offset(zone)))
    # People write EST all the year round, so a zone that the user has set knows better.
    letters = next((word for word in re.split(r"[\W_]", heading) if word in ABBREVIATIONS), None)
    if letters is None or setting != "UTC":
        return ZoneInfo(setting)
    usual = timezone(timedelta(hours=ABBREVIATIONS[letters]))
    if letters in SHARED_LETTERS:
        log.warning(
            "%s in the column %s names several zones, and is taken as %s. To be sure, pass "
            "--timezone %s, or another such as %s.",
            *(letters, quoted(heading), usual, *SHARED_LETTERS[letters]),
        )
    return usual


def _each(cells: pa.Array, read: Callable[[str], float]) -> Floats:
    texts, places = distinct(cells)
    return np.array([read(text) for text in texts], np.float64)[places]


def _numbers(cells: pa.Array, lines: Indices) -> Floats:
    cells = pc.replace_substring(cells, ",", ".") if pa.types.is_string(cells.type) else cells
    return NumberReader("point", ",").parse(cells, lines)


def _find_format(sample: list[str], lines: Indices) -> str | None:
    """Digits may be an epoch time, a date without its dashes, or a spreadsheet's count of days."""
    if not (texts := [text for text in sample if any(map(str.isdigit, text))]):
        return None
    with suppress(KeyError, ValueError):
        pattern = "%Y%m%d" + COMPACT[len(texts[0])]
        if all(1950 <= datetime.strptime(text, pattern).year <= 2100 for text in texts):
            return pattern
    if np.isnan(numbers := _numbers(pa.array(texts), lines)).mean() >= 0.5:
        return "usual"
    if SPREADSHEET_1970 <= np.nanmin(numbers) <= np.nanmax(numbers) < SPREADSHEET_2100:
        raise StreamerError(
            f"Line {lines[sample.index(texts[0])]} has the time {quoted(texts[0])}, which may "
            "count a spreadsheet's days, or seconds. Pass --time-format excel, "
            "or --time-format epoch."
        )
    return "epoch"
