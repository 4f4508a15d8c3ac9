"""Carrying state over to other settings.

A series keeps its whole model if the settings allow. Otherwise it learns its points again, and if
those no longer mean the same, it starts afresh.
"""

import dataclasses
import logging

import numpy as np

from streamer.config.detector import DetectorSettings, SeriesSettings
from streamer.detector.mutes import Mutes
from streamer.detector.output import notices
from streamer.detector.scoring.clock import PERIODS, derive, local_clock
from streamer.detector.scoring.pool import Pool
from streamer.detector.table.arrays import raw, runs
from streamer.detector.table.groups import Home, supplied_features
from streamer.detector.table.nursery import Nursery
from streamer.detector.table.table import Table
from streamer.events import Alert, Floats, Indices, Records
from streamer.models.transforms import inverse

MEANING = ("transform", "counter", "bucket", "bucket_wait")  # These change what a point is.
# These change what a model makes of its points.
LEARNING = ("model", "window", "bandwidth", "features", "timezone")
KEPT_SHARE = 15 / 16  # A pool keeps its arrays if so many of their rows stay in use.
SLICE = 1024  # The rows that are copied at a time, which bounds the temporary arrays.

log = logging.getLogger("streamer")


def carry_over(
    old: Table, settings: DetectorSettings, partitions: int
) -> tuple[Table, list[Alert]]:
    """A table for the new settings, and the records that resolve what it could not keep.

    The old table must not be used afterwards.
    """
    new = Table(settings, partitions)
    new.stored, new.mutes = old.stored, Mutes(old.mutes.all)
    live = old.live()
    surplus = live[np.argsort(old.series["heard"][live])][: -settings.max_series]
    ended = notices.retirements(old, surplus)
    if len(surplus):
        log.warning("Dropped the %d series idle longest, as max_series is lower.", len(surplus))
    for name in ("arrivals", "next_sweep", "memory_limit"):
        new.fleet[name] = old.fleet[name]
    new.fleet["evicted"] = old.fleet["evicted"] + len(surplus)
    live = live[~np.isin(live, surplus)]
    ended += transfer(old, new, live, discarded=True)
    for group in new.groups.values():
        group.free_unclaimed()
    new.recount()
    return new, ended


def transfer(old: Table, new: Table, slots: Indices, *, discarded: bool = False) -> list[Alert]:
    """Copy series into a table that lacks them. The caller must update that table's sums.

    If the old table is about to be `discarded`, the new one may take its arrays in place of a copy.
    """
    rules = np.fromiter(map(new.rule_of, old.keys[slots].tolist()), np.int64)
    moves, ended = runs(rules << 16 | old.series["group"][slots]), []
    for members in sorted(moves, key=lambda members: members[0]):
        ended += _move(old, new, slots[members], int(rules[members[0]]), discarded)
    return ended


def _move(old: Table, new: Table, slots: Indices, rule: int, discarded: bool) -> list[Alert]:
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
    number = new.group(Home(rule, supplied, source.home.nursery))
    target, moved = new.groups[number], new.claim(old.keys[slots].tolist())
    _copy_rows(old.series, slots, new.series, moved)
    new.labels[moved] = old.labels[slots]
    new.tallies[moved], new.rosters[moved] = old.tallies[slots], old.rosters[slots]
    new.series["dirty"][moved], sources = True, old.series["row"][slots]
    cause = _changed(source.settings, settings, LEARNING)
    alike = not cause and source.layout() == target.layout()
    most = len(slots) >= KEPT_SHARE * source.rows.size
    if discarded and alike and most and not target.rows.size and not source.home.nursery:
        target.take_over(source, sources, moved)
        new.series["group"][moved] = number
        return []
    rows = new.seat(moved, number)
    if isinstance(source.pool, Nursery):
        source.pool.hand_over(sources, target.pool, rows)
        return []
    assert isinstance(target.pool, Pool)
    if alike:
        _copy(source.pool, sources, target.pool, rows)
        return []
    log.info("Relearning %d series, as the %s setting changed.", len(slots), cause or "model's")
    # The learner never leaves warm-up, so it opens no incident and withholds no outlier.
    learner = Pool(dataclasses.replace(settings, warmup=10**9), supplied)
    learner.reserve(1)
    for slot, old_row, row in zip(moved.tolist(), sources.tolist(), rows.tolist(), strict=True):
        clock = new.series["clock"][slot]
        step = source.settings.bucket or clock["interval"]
        _relearn(source.pool, old_row, clock["last"], step, learner)
        _copy(learner, np.array([0]), target.pool, np.array([row]))
        learner.clear(0)
    target.pool.tracks["extent"][rows] = source.pool.tracks["extent"][sources]
    target.pool.note_written(rows, "tracks")
    return notices.abandoned(old, slots)


def _changed(old: SeriesSettings, new: SeriesSettings, names: tuple[str, ...]) -> str | None:
    return next((name for name in names if getattr(old, name) != getattr(new, name)), None)


def _copy(source: Pool, sources: Indices, target: Pool, rows: Indices) -> None:
    for into, array in zip(target.arrays.values(), source.arrays.values(), strict=True):
        _copy_rows(array, sources, into, rows)
    target.note_written(rows, *target.arrays)


def _copy_rows(array: Records, sources: Indices, into: Records, rows: Indices) -> None:
    for start in range(0, len(rows), SLICE):
        raw(into)[rows[start : start + SLICE]] = raw(array)[sources[start : start + SLICE]]


def _relearn(source: Pool, row: int, last: float, step: float, learner: Pool) -> None:
    """Teach a series' points to row 0 of the learner, `step` seconds apart and ending at `last`."""
    points = source.points(row)
    columns = dict(zip(source.supplied + source.derived, points.T[1:], strict=True))
    values, power = points[:, 0].copy(), source.settings.power
    if power != 1:
        values = np.array([inverse(value, power) for value in values.tolist()])
    times: Floats = last - step * np.arange(len(points))[::-1]
    # A window keeps no times. Where it has the hour or the weekday, the guessed times are shifted
    # to agree with them.
    for name, unit in (("hour", 3600), ("weekday", 86400)):
        if name in source.derived:
            guessed = derive(name, local_clock(times, source.settings.timezone))
            times += unit * ((columns[name] - guessed + PERIODS[name] / 2) % PERIODS[name])
            times -= unit * PERIODS[name] / 2
    features = np.empty((len(points), len(learner.supplied)))
    for index, name in enumerate(learner.supplied):
        features[:, index] = columns[name]
    learner.score(np.zeros(len(points), np.int64), times, values, features)
