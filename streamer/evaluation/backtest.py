"""Running a detector over labelled files, and measuring what it did."""

import logging
import math
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from streamer.config.detector import DetectorSettings
from streamer.detector import Detector
from streamer.evaluation.scores import best_tally, first_flags, nab_score, runs, tally
from streamer.evaluation.truth import Labelled
from streamer.events import Floats, Indices, Mask, Reject

log = logging.getLogger(__name__)


class ScoredSeries(NamedTuple):
    """The points that were scored, with the labelled ranges among them."""

    file: str
    key: str
    times: Floats
    p_values: Floats
    flagged: Mask
    opens: Mask
    ranges: Indices
    threshold: float  # At its last point.


class Measures(NamedTuple):
    """The fields of `streamer evaluate`. Each is NaN where there is nothing to measure."""

    points: int
    incidents: int
    found: int
    false_alarms: int
    delay_points: float  # medians over the incidents found
    delay_seconds: float
    f1: float
    nab: float
    best_f1: float  # at the best single threshold on the p-values
    best_threshold: float


def backtest(file: Labelled, settings: DetectorSettings) -> tuple[list[ScoredSeries], list[Reject]]:
    """Score the file with a new detector. Also returns the events that it refused."""
    detector = Detector(settings)
    numbers: dict[str, int] = {}
    pieces, rejects, start = [], [], 0
    for batch in [*file.batches, None]:
        outcome = detector.finish() if batch is None else detector.feed(batch, quiet=True)
        series = [numbers.setdefault(key, len(numbers)) for key in outcome.keys]
        scores = (
            outcome.scores[name].copy() for name in ("p_value", "flagged", "opens", "threshold")
        )
        pieces.append((np.array(series, np.int64), start + outcome.indices, outcome.times, *scores))
        rejects += outcome.rejects
        start += 0 if batch is None else len(batch)
    owners, events, times, p_values, flagged, opens, thresholds = map(
        np.concatenate, zip(*pieces, strict=True)
    )
    found, anomalies = [], _anomalies(file) if settings.counting else {}
    groups = np.split(np.argsort(owners, kind="stable"), np.cumsum(np.bincount(owners))[:-1])
    for key, points in zip(numbers, groups, strict=False):
        if file.labels is None:
            labels = _within(file.windows[key], times[points], key)
        elif settings.counting:
            labels = _holding(anomalies.get(key, []), times[points])
        else:
            labels = file.labels[events[points]]
        columns = times[points], p_values[points], flagged[points], opens[points]
        found.append(
            ScoredSeries(file.name, key, *columns, runs(labels), float(thresholds[points[-1]]))
        )
    return found, rejects


def _within(windows: Floats, times: Floats, key: str) -> Mask:
    """Which of the times lie inside a window."""
    labels, empty = np.zeros(len(times), np.bool_), 0
    for start, end in windows:
        inside = (start <= times) & (times <= end)
        labels |= inside
        empty += not inside.any()
    if empty:
        log.warning("Windows of %r that hold no point, and do not count: %d.", key, empty)
    return labels


def _anomalies(file: Labelled) -> dict[str, list[float]]:
    """The times of the labelled events, by series."""
    times: dict[str, list[float]] = {}
    events = (
        event for batch in file.batches for event in zip(batch.keys, batch.times, strict=True)
    )
    for key, time in compress(events, () if file.labels is None else file.labels):
        times.setdefault(key, []).append(time)
    return times


def _holding(anomalies: list[float], buckets: Floats) -> Mask:
    """Which of the buckets, given by their starts, hold one of the labelled times."""
    return np.isin(np.arange(len(buckets)), np.searchsorted(buckets, anomalies, side="right") - 1)


def measure(series: Sequence[ScoredSeries]) -> Measures:
    counts = tally((each.flagged, each.ranges) for each in series)
    best, least = best_tally((-each.p_values, each.ranges) for each in series)
    points: list[float] = []
    seconds: list[float] = []
    for each in series:
        starts, flags = first_flags(each.flagged, each.ranges).T
        points.extend(flags - starts)
        seconds.extend(each.times[flags] - each.times[starts])
    return Measures(
        sum(len(each.times) for each in series),
        *counts,
        _median_delay(points),
        _median_delay(seconds),
        counts.f1,
        nab_score((each.opens, each.ranges) for each in series),
        best.f1,
        -least if best.found else math.nan,
    )


def _median_delay(delays: list[float]) -> float:
    return max(0.0, float(np.median(delays))) if delays else math.nan
