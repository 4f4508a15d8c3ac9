"""Keeps the points that the page draws, in memory that does not grow with the input.

Each series is cut into stretches of consecutive points, and only the lowest and highest point of
each is kept, so no spike is lost. The length of a stretch is its stride. It doubles as the series
grows. To describe an event is to have the detector work out its expected value and its bounds.
"""

from collections.abc import Iterable, Sequence
from itertools import islice, repeat

import numpy as np

from streamer.events import Floats, Indices, Mask, Records

FIRST_SERIES = 2000  # Past these, a series is followed only from its first flag.
MOST_SERIES = 4000  # Past these, a series is not followed at all.
STRETCHES = 2**19  # the most that are kept, for all series together
MOST_STRETCHES = 4096  # the most that are kept for one series
DESCRIBED = 2**15  # After so many events in all, only every other one is described, and so on.
LEAST_DESCRIBED = 64  # However many series there are, each gets at least this share of those.
CLOSE_UPS, CLOSE_UP = 300, 50  # The worst 300 incidents keep 50 points on either side.

PLACE = [("series", "u2"), ("position", "i8"), ("time", "f8")]
# `opening` is the event's score if it opens an incident, and otherwise 0.
VALUE = np.dtype([*PLACE, ("value", "f8"), ("opening", "f4")])
BAND = np.dtype([*PLACE, ("expected", "f8"), ("lower", "f8"), ("upper", "f8")])
FLAG_COLUMNS = ("p_value", "expected", "lower", "upper", "observed")
FLAG = np.dtype([*PLACE, ("value", "f8"), *((name, "f8") for name in FLAG_COLUMNS), ("view", "i1")])


def spacing(length: Indices, most: float | Floats | Indices) -> Indices:
    """The least power of two that cuts `length` points into at most `most` stretches."""
    return np.asarray(1 << np.ceil(np.log2(np.maximum(length / most, 1))).astype(np.int64))


def thin(points: Records, strides: Indices, low: str, high: str) -> Records:
    """Keep the ends of each series, and the lowest and highest point of each of its stretches.

    `points` are sorted by series. Strides only ever double, so thinning early loses no extreme.
    """
    if not len(points):
        return points
    series = points["series"]
    stretch = points["position"] // strides[series]
    first = np.r_[True, series[1:] != series[:-1]]
    keep = first | np.r_[first[1:], True]
    begins = first | np.r_[True, stretch[1:] != stretch[:-1]]
    starts, which = np.flatnonzero(begins), np.cumsum(begins) - 1
    for extreme, column in ((np.fmin, points[low]), (np.fmax, points[high])):
        ties = np.flatnonzero(column == extreme.reduceat(column, starts)[which])
        keep[ties[np.diff(which[ties], prepend=-1) > 0]] = True
    if points.dtype == VALUE:
        openings = np.flatnonzero(points["opening"])
        for index in openings[np.argsort(-points["opening"][openings])[:CLOSE_UPS]]:
            keep[max(0, index - CLOSE_UP) : index + CLOSE_UP + 1] = True
    return points.compress(keep)


class ThinnedPoints:
    """Records of many series, thinned whenever they pile up."""

    def __init__(self, dtype: np.dtype[np.void], low: str, high: str, share: float = 1) -> None:
        self.low, self.high, self._share = low, high, share
        self._parts = [np.zeros(0, dtype)]
        self._added = 0

    def add(self, lengths: Indices, **columns: Floats | Indices) -> None:
        """`lengths` has the number of positions that each series has used so far."""
        part = np.empty(len(columns["series"]), self._parts[0].dtype)
        for name, column in columns.items():
            part[name] = column
        self._parts.append(part)
        self._added += len(part)
        if self._added > STRETCHES * self._share or len(self._parts) > 1000:
            self.settle(lengths)

    def settle(self, lengths: Indices) -> Records:
        """All that is kept, by series and then by position."""
        points, self._parts = np.concatenate(self._parts), []
        points = points.take(np.argsort(points["series"], kind="stable"))
        self._parts = [thin(points, self.strides(lengths), self.low, self.high)]
        self._added = 0
        return self._parts[0]

    def strides(self, lengths: Indices) -> Indices:
        return spacing(lengths, self._share * min(MOST_STRETCHES, STRETCHES / max(1, len(lengths))))


class Trace:
    """What one detector made of each series: values, band and flags."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}
        self.events = np.zeros(MOST_SERIES, np.int64)
        self.flagged = np.zeros(MOST_SERIES, np.int64)
        self.values = ThinnedPoints(VALUE, "value", "value")
        self.band = ThinnedPoints(BAND, "lower", "upper")
        self.flags = ThinnedPoints(FLAG, "value", "value", share=1 / 4)
        self.complete = True  # whether every series is followed from its start

    def wanted(self, keys: Sequence[str]) -> Mask:
        """Which of these coming events to describe. At first all are, and then ever fewer."""
        series = self._admit(keys)
        followed = series >= 0
        positions = _positions(series[followed], self.events)
        most = max(LEAST_DESCRIBED, DESCRIBED // max(1, len(self.numbers)))
        followed[followed] = positions % spacing(positions, most) == 0
        return followed

    def add(self, keys: Sequence[str], times: Floats, values: Floats, scores: Records) -> None:
        flagged = np.flatnonzero(scores["flagged"]).tolist()
        self._number((keys[index] for index in flagged), MOST_SERIES)
        series = self._admit(keys)
        kept = series >= 0
        if not kept.all():
            series, times, values, scores = series[kept], times[kept], values[kept], scores[kept]
        positions = _positions(series, self.events)
        self.events += np.bincount(series, minlength=MOST_SERIES)
        lengths = self.events[: len(self.numbers)]
        opening = np.where(scores["opens"], np.clip(scores["score"], 1e-9, 1e30), 0)
        self.values.add(
            lengths, series=series, position=positions, time=times, value=values, opening=opening
        )

        # Where `observed` is set, the bounds are those of a statistic, not of the value.
        at = np.flatnonzero(~np.isnan(scores["expected"]) & np.isnan(scores["observed"]))
        bounds = {name: scores[name][at] for name in ("expected", "lower", "upper")}
        self.band.add(lengths, series=series[at], position=positions[at], time=times[at], **bounds)

        # Flags have positions of their own, so they are thinned only if there are many.
        at = np.flatnonzero(scores["flagged"])
        positions = _positions(series[at], self.flagged)
        self.flagged += np.bincount(series[at], minlength=MOST_SERIES)
        self.flags.add(
            self.flagged[: len(self.numbers)],
            series=series[at],
            position=positions,
            time=times[at],
            value=values[at],
            **{name: scores[name][at] for name in (*FLAG_COLUMNS, "view")},
        )

    def _admit(self, keys: Sequence[str]) -> Indices:
        """The number of each key's series, or -1. New ones get a number while there is room."""
        series = np.fromiter(map(self.numbers.get, keys, repeat(-1)), np.int64, len(keys))
        if (series >= 0).all():
            return series
        if len(self.numbers) >= FIRST_SERIES:
            self.complete = False
            return series
        self._number(keys, FIRST_SERIES)
        return self._admit(keys)

    def _number(self, keys: Iterable[str], most: int) -> None:
        new = (key for key in dict.fromkeys(keys) if key not in self.numbers)
        for key in islice(new, max(0, most - len(self.numbers))):
            self.numbers[key] = len(self.numbers)


def _positions(series: Indices, before: Indices) -> Indices:
    """Each event's place in its series, given how many each series had before."""
    order = np.argsort(series.astype(np.uint16), kind="stable")  # NumPy radix-sorts 16 bits.
    counts = np.bincount(series, minlength=len(before))
    positions = np.empty_like(series)
    positions[order] = np.arange(len(series)) + np.repeat(before - counts.cumsum() + counts, counts)
    return positions
