"""A table's column of times, to epoch seconds."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamer.config.settings import ScoreSettings
from streamer.errors import StreamerError
from streamer.events import Floats, Indices
from streamer.formats.files.tables.date_patterns import (
    DAY,
    ORDERS,
    PARTS,
    read_clock,
    read_day,
    read_zone,
)
from streamer.formats.files.tables.numbers import Numbers
from streamer.formats.files.tables.rows import (
    Ambiguous,
    Cells,
    distinct,
    floats,
    is_text,
    quoted,
    tidy,
)
from streamer.formats.records.times import from_epoch, plausible

SPREADSHEET_EPOCH = 25569  # the day number of 1970-01-01
SPREADSHEET_DAYS = (25569, 73051)  # 1970 to 2100
COMPACT = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S", 15: "%Y%m%dT%H%M%S"}
COMPACT |= {16: "%Y%m%dT%H%M%S%z"}
QUARTER_HOUR = 900  # zones change their offsets on multiples of it


class Times:
    """Reads one file's times. The first cells that show how they are spelled settle it."""

    def __init__(self, settings: ScoreSettings) -> None:
        self._zone = ZoneInfo(settings.timezone)
        self._unit = settings.timestamp_unit
        self._order: str | None = settings.date_order
        self._format = settings.time_format or (None if self._unit == "auto" else "epoch")
        self._dated = False

    def parse(self, cells: Cells, lines: Indices) -> Floats:
        """NaN where a cell holds no time."""
        if pa.types.is_temporal(cells.type) and not pa.types.is_duration(cells.type):
            return self._typed(cells)
        self._format = self._format or _find_format(tidy(cells[:100]).to_pylist(), lines)
        if self._format is None:
            return np.full(len(cells), np.nan)
        if self._format == "excel":
            days = _numbers(cells, lines) - SPREADSHEET_EPOCH
            return self._from_local(np.round(days * DAY, 3))
        if self._format == "epoch":
            times = from_epoch(_numbers(cells, lines), self._unit)
            if (others := np.isnan(times)).any() and is_text(cells):
                times[others] = self._spelled(cells.filter(others), lines[others])
            return times
        if self._format != "usual":
            return _each(cells, partial(self._strptime, self._format))
        cells = cells.cast(pa.string())
        for zone in (None, "UTC"):
            with suppress(pa.ArrowInvalid):
                cells[:1].cast(pa.timestamp("us", zone))  # failing costs less on one cell
                return self._typed(cells.cast(pa.timestamp("us", zone)))
        return self._spelled(cells, lines)

    def _typed(self, cells: Cells) -> Floats:
        if pa.types.is_time(cells.type):
            return self.parse(cells.cast(pa.string()), np.arange(len(cells)))
        self._dated = True
        zone = getattr(cells.type, "tz", None)
        times = floats(cells.cast(pa.timestamp("us", zone), safe=False).cast(pa.int64())) / 1e6
        return times if zone else self._from_local(times)

    def _spelled(self, cells: Cells, lines: Indices) -> Floats:
        """Days and times of day repeat, so each different one is read once."""
        encoded = pc.dictionary_encode(cells, null_encoding="encode")
        rows = encoded.indices.to_numpy()
        lines = lines[np.unique(rows, return_index=True)[1]]
        cells = pc.replace_substring_regex(tidy(encoded.dictionary), "[\xa0\u202f]", " ")
        parts = pc.extract_regex(cells, PARTS)
        day, clock, zone, year = parts.flatten()
        days = pc.coalesce(pc.binary_join_element_wise(day, year, ""), cells)
        midnights = self._days(days, lines)
        self._dated |= not np.isnan(midnights).all()
        if not self._dated:  # a log of one day, with nothing but the time
            midnights[pc.equal(day, "").fill_null(False).to_numpy(zero_copy_only=False)] = 0
        times = midnights + _each(clock.fill_null("0:00"), read_clock)
        offsets = _each(zone, read_zone)
        times = np.where(np.isnan(offsets), self._from_local(times), times - offsets)
        return np.asarray(np.rint(times * 1e6)[rows] / 1e6)

    def _days(self, cells: Cells, lines: Indices) -> Floats:
        texts, places = distinct(cells)
        readings = {
            order: np.array([read_day(text, order) for text in texts], np.float64)
            for order in ([self._order] if self._order else ORDERS)
        }
        first, *others = _likely_orders(readings, texts)
        for other in others:
            differs = ~np.isclose(readings[first], readings[other], rtol=0, equal_nan=True)
            if differs.any():
                row = differs[places].argmax()
                raise Ambiguous(
                    f"Line {lines[row]} has the date {quoted(texts[places[row]])}, which can be "
                    f"read in two ways. Pass --date-order {first}, or --date-order {other}."
                )
        if not others:
            self._order = first
        return readings[first][places]

    def _strptime(self, pattern: str, text: str) -> float:
        try:
            moment = datetime.strptime(text, pattern)
        except (ValueError, re.error):
            return math.nan
        return (moment if moment.tzinfo else moment.replace(tzinfo=self._zone)).timestamp()

    def _from_local(self, clocks: Floats) -> Floats:
        if self._zone.key == "UTC":
            return clocks
        quarters = np.where(plausible(clocks), clocks // QUARTER_HOUR * QUARTER_HOUR, 0)
        starts, places = np.unique(quarters, return_inverse=True)
        moments = (datetime(1970, 1, 1) + timedelta(seconds=start) for start in starts.tolist())
        offsets = [self._zone.utcoffset(moment) or timedelta() for moment in moments]
        return np.asarray(clocks - np.array([each.total_seconds() for each in offsets])[places])


def _likely_orders(readings: dict[str, Floats], texts: list[str]) -> list[str]:
    """Those under which the most days exist, less those that nobody means."""
    counts = {order: np.isfinite(days).sum() for order, days in readings.items()}
    likely = [order for order in readings if counts[order] == max(counts.values())]
    if len(likely) == 1 or not counts[likely[0]]:
        return likely
    if "dmy" in likely and any(re.search(r"\d\.\d+\.\d\d|[a-zA-Z]-\d\d$", text) for text in texts):
        return ["dmy"]  # 05.01.26 and 05-Jan-26
    # A short year does not come first, if that scatters the days over the years.
    spans = {order: np.nanmax(readings[order]) - np.nanmin(readings[order]) for order in likely}
    return [order for order in likely if order != "ymd" or spans[order] == min(spans.values())]


def _each(cells: Cells, read: Callable[[str], float]) -> Floats:
    texts, places = distinct(cells)
    return np.array([read(text) for text in texts], np.float64)[places]


def _numbers(cells: Cells, lines: Indices) -> Floats:
    return Numbers("point", ",").parse(
        pc.replace_substring(cells, ",", ".") if is_text(cells) else cells, lines
    )


def _find_format(sample: list[str], lines: Indices) -> str | None:
    """Digits may be an epoch, a date without its dashes, or a spreadsheet's count of days."""
    texts = [text for text in sample if any(map(str.isdigit, text))]
    if not texts:
        return None
    if pattern := COMPACT.get(len(texts[0])):
        with suppress(ValueError):
            years = [datetime.strptime(text, pattern).year for text in texts]
            if min(years) >= 1950 and max(years) <= 2100:
                return pattern
    numbers = _numbers(pa.array(texts), lines)
    if np.isnan(numbers).mean() >= 0.5:
        return "usual"
    if SPREADSHEET_DAYS[0] <= np.nanmin(numbers) and np.nanmax(numbers) < SPREADSHEET_DAYS[1]:
        raise StreamerError(
            f"Line {lines[sample.index(texts[0])]} has the time {quoted(texts[0])}, which may "
            "count a spreadsheet's days, or seconds. Pass --time-format excel, or epoch."
        )
    return "epoch"
