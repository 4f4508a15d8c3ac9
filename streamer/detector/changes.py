"""Carrying state over to other settings: whole if they allow, else its points, else none."""

import dataclasses
import logging

import numpy as np

from streamer.config.detector import DetectorSettings, SeriesSettings
from streamer.detector.output import notices
from streamer.detector.scoring.clock import PERIODS, derive, local_clock
from streamer.detector.scoring.pool import Pool
from streamer.detector.series.features import runs
from streamer.detector.series.groups import Group, raw, supplied_features
from streamer.detector.series.table import Table
from streamer.events import Alert, Floats, Indices, Record
from streamer.models.transforms import inverse

MEANING = ("transform", "counter", "bucket", "bucket_wait")  # change what a point is
LEARNING = ("model", "window", "bandwidth", "features", "timezone")  # and what is made of points
SLICE = 1024  # rows copied at a time, to bound the temporary arrays

log = logging.getLogger("streamer")


def carry_over(
    old: Table, settings: DetectorSettings, partitions: int
) -> tuple[Table, list[Alert]]:
    """A table for the new settings, and the records that resolve what it could not keep."""
    new = Table(settings, partitions)
    new.stored = old.stored
    live = old.live()
    surplus = live[np.argsort(old.series["heard"][live])][: -settings.max_series]
    ended = notices.retirements(old, surplus)
    if len(surplus):
        log.warning("Dropped the %d series idle longest, as max_series is lower.", len(surplus))
    new.fleet["arrivals"] = old.fleet["arrivals"]
    new.fleet["evicted"] = old.fleet["evicted"] + len(surplus)
    live = live[~np.isin(live, surplus)]
    rules = np.fromiter(map(new.rule_of, old.keys[live].tolist()), np.int64)
    moves = runs(rules << 16 | old.series["group"][live]) if len(live) else []
    for members in sorted(moves, key=lambda members: members[0]):
        ended += _move(old, new, live[members], int(rules[members[0]]))
    new.fleet["live"] = len(new.slots)
    new.fleet["load"] = new.used["load"].sum()
    return new, ended


def _move(old: Table, new: Table, slots: Indices, rule: int) -> list[Alert]:
    """Move series of one old group that come under one new rule."""
    source, settings = old.groups[old.series["group"][slots[0]]], new.rules[rule].settings
    if settings is None:
        log.warning("Dropped %d series that a rule now ignores.", len(slots))
        return notices.retirements(old, slots)
    supplied = supplied_features(settings, source.supplied)
    cause = _changed(source.settings, settings, MEANING)
    if cause or not set(supplied) <= set(source.supplied):
        log.warning("Reset %d series, as the %s setting changed.", len(slots), cause or "features")
        return notices.retirements(old, slots)
    number = new.group(rule, supplied)
    target, moved = new.groups[number], new.claim(old.keys[slots].tolist())
    raw(new.series)[moved], new.labels[moved] = raw(old.series)[slots], old.labels[slots]
    rows, sources = target.seat(moved), old.series["row"][slots]
    new.series["group"][moved], new.series["row"][moved] = number, rows
    new.series["dirty"][moved] = True
    cause = _changed(source.settings, settings, LEARNING)
    if not cause and source.layout() == target.layout():
        _copy(source.pool, sources, target.pool, rows)
        return []
    log.info("Relearning %d series, as the %s setting changed.", len(slots), cause or "model's")
    # Without a score there are no incidents, and no point is withheld as an outlier.
    learner = Pool(dataclasses.replace(settings, warmup=10**9), supplied)
    learner.reserve(1)
    for slot, row in zip(moved.tolist(), sources.tolist(), strict=True):
        series = new.series[slot]
        series["count"], series["incident"] = _relearn(source, row, series, learner), 0
        _copy(learner, np.array([0]), target.pool, np.array([series["row"]]))
        learner.clear(0)
    return notices.abandoned(old, slots)


def _changed(old: SeriesSettings, new: SeriesSettings, names: tuple[str, ...]) -> str | None:
    return next((name for name in names if getattr(old, name) != getattr(new, name)), None)


def _copy(source: Pool, sources: Indices, target: Pool, rows: Indices) -> None:
    for into, array in zip(target.arrays.values(), source.arrays.values(), strict=True):
        for start in range(0, len(rows), SLICE):
            raw(into)[rows[start : start + SLICE]] = raw(array)[sources[start : start + SLICE]]


def _relearn(source: Group, row: int, series: Record, learner: Pool) -> int:
    """Teach row 0 of the learner a series' points. Returns how many it took."""
    points = source.pool.points(row)
    columns = dict(zip(source.supplied + source.pool.derived, points.T[1:], strict=True))
    values, power = points[:, 0].copy(), source.settings.power
    if power != 1:
        values = np.array([inverse(value, power) for value in values.tolist()])
    step = source.settings.bucket or series["interval"]
    times: Floats = series["last"] - step * np.arange(len(points))[::-1]
    # Times are not kept, but those that features were derived from can be put back in phase.
    for name, unit in (("hour", 3600), ("weekday", 86400)):
        if name in source.pool.derived:
            guessed = derive(name, local_clock(times, source.settings.timezone))
            times += unit * ((columns[name] - guessed + PERIODS[name] / 2) % PERIODS[name])
            times -= unit * PERIODS[name] / 2
    features = np.empty((len(points), len(learner.supplied)))
    for index, name in enumerate(learner.supplied):
        features[:, index] = columns[name]
    scores = learner.score(np.zeros(len(points), np.int64), times, values, features)
    return int(np.count_nonzero(~scores["rejected"]))
