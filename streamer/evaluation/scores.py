"""Two public scores of a detector on labelled series: the NAB score and incident F1.

Both go by row numbers. `ranges` is a matrix with the first and last row of each labelled incident,
in order. docs/commands/evaluate.md gives the formulas.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from streamer.events import Floats, Indices, Mask

FALSE_ALARM_COST = 0.11  # NAB's standard profile
BEFORE, AFTER = 1, 5  # rows that incident F1 adds to each range
BLOCK = 30  # rows within which false alarms count as one


def probation(rows: int) -> int:
    """How many of the first rows are left for learning, and not judged."""
    return min(rows * 15 // 100, 750)


def runs(labels: Mask) -> Indices:
    """The ranges of consecutive labelled rows."""
    edges = np.flatnonzero(np.diff(labels, prepend=False, append=False))
    return np.column_stack([edges[::2], edges[1::2] - 1])


def nab_score(series: Iterable[tuple[Mask, Indices]]) -> float:
    """The standard profile, from (detected, ranges): 100 is perfect, and silence scores 0."""
    earned, windows = 0.0, 0
    for detected, ranges in series:
        ranges = _judged(ranges, len(detected))
        earned += _nab_points(detected, ranges)
        windows += len(ranges)
    return 100 * (earned + windows) / (2 * windows) if windows else math.nan


def _judged(ranges: Indices, rows: int) -> Indices:
    return ranges[ranges[:, 1] >= probation(rows)]


def _nab_points(detected: Mask, ranges: Indices) -> float:
    rows = np.flatnonzero(detected)
    rows = rows[rows >= probation(len(detected))]
    if not len(ranges):
        return -FALSE_ALARM_COST * len(rows)
    latest = np.searchsorted(ranges[:, 0], rows, side="right") - 1
    first, last = ranges[latest].T
    width = last - first + 1
    inside = (latest >= 0) & (rows <= last)
    _, earliest = np.unique(latest[inside], return_index=True)
    hits = _sigmoid(((rows - last - 1) / width)[inside][earliest]) / _sigmoid(np.array(-1.0))
    lateness = np.where(latest >= 0, (rows - last) / np.maximum(width - 1, 1), np.inf)
    misses = len(ranges) - len(hits)
    return float(hits.sum() - misses + FALSE_ALARM_COST * _sigmoid(lateness[~inside]).sum())


def _sigmoid(position: Floats) -> Floats:
    return np.where(position > 3, -1.0, -np.tanh(2.5 * position))


class AlarmTally(NamedTuple):
    """What a detector did at one threshold."""

    incidents: int
    found: int
    false_alarms: int

    @property
    def f1(self) -> float:
        total = self.found + self.false_alarms + self.incidents
        return 2 * self.found / total if total else math.nan


def tally(series: Iterable[tuple[Mask, Indices]]) -> AlarmTally:
    """Count incidents and false alarms, from (flagged, ranges)."""
    incidents, blocks = _peaks((flagged.astype(np.float64), ranges) for flagged, ranges in series)
    return AlarmTally(len(incidents), int((incidents > 0).sum()), int((blocks > 0).sum()))


def best_tally(series: Iterable[tuple[Floats, Indices]]) -> tuple[AlarmTally, float]:
    """The best F1 that one threshold gives on (scores, ranges), and the least score that passes.

    Higher scores are more unusual, and NaN never passes.
    """
    incidents, blocks = map(np.sort, _peaks(series))
    levels = np.append(incidents[incidents > -np.inf], np.inf)
    found = len(incidents) - np.searchsorted(incidents, levels)
    false_alarms = len(blocks) - np.searchsorted(blocks, levels)
    best = np.argmax(found / np.maximum(found + false_alarms + len(incidents), 1))
    counts = AlarmTally(len(incidents), int(found[best]), int(false_alarms[best]))
    return counts, float(levels[best])


def first_flags(flagged: Mask, ranges: Indices) -> Indices:
    """For each incident that was found, its first row and the first row that was flagged."""
    pairs = [
        (first, span.start + flagged[span].argmax())
        for first, span in _widened(ranges, len(flagged))
        if flagged[span].any()
    ]
    return np.array(pairs, np.int64).reshape(-1, 2)


def _widened(ranges: Indices, rows: int) -> list[tuple[int, slice]]:
    return [
        (first, slice(max(first - BEFORE, probation(rows)), last + AFTER + 1))
        for first, last in _judged(ranges, rows).tolist()
    ]


def _peaks(series: Iterable[tuple[Floats, Indices]]) -> tuple[Floats, Floats]:
    """The highest score in each incident, and in each block of rows outside the incidents."""
    incidents: list[float] = []
    blocks: list[float] = []
    for scores, ranges in series:
        scores = np.where(np.isnan(scores), -np.inf, scores)
        outside = scores.copy()
        for _, span in _widened(ranges, len(scores)):
            incidents.append(scores[span].max())
            outside[span] = -np.inf
        outside = outside[probation(len(scores)) :]
        blocks.extend(np.maximum.reduceat(outside, np.arange(0, len(outside), BLOCK)))
    return np.array(incidents), np.array(blocks)
