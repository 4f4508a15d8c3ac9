"""Takes events through the detector a round at a time: admit them, score them, judge incidents.

A round yields a bounded number of points. It also ends before any event that needs a change to
the table, such as an eviction, and the next round starts by making that change. So the change
falls between the same two events however the stream was cut into batches.
"""

import logging
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from streamer.config.detector import DetectorSettings
from streamer.detector.output import notices
from streamer.detector.output.unscored import rejects_of
from streamer.detector.scoring.budget import judge_points
from streamer.detector.scoring.pool import NO_MARGINS, NONE_DESCRIBED
from streamer.detector.scoring.ticks import close_buckets
from streamer.detector.series.buckets import HEADROOM
from streamer.detector.series.intake import take_events
from streamer.detector.series.points import BLOCKS, MOVES, REJECTS, TICK, Note, Point
from streamer.detector.table import eviction
from streamer.detector.table.arrays import raw, runs
from streamer.detector.table.features import NO_FEATURES, aligned
from streamer.detector.table.groups import Group
from streamer.detector.table.histograms import take_histograms
from streamer.detector.table.intake_hints import NO_HINTS, hints_for
from streamer.detector.table.muted import muted_points
from streamer.detector.table.table import NO_SLOTS, Table
from streamer.detector.watch import Watch
from streamer.detector.writers.storage import OpenRosters, start_shared
from streamer.events import SCORE, Alert, Batch, Floats, Indices, Mask, Records, Reject

ROUND = 1 << 17  # The most events in a round, and about the most points.
BUCKET_POINTS = 8 * HEADROOM  # The room for closed buckets, beyond a point for each event.
RETAUGHT = 512  # The most samples that a gauge learns again after it was taken for a counter.
NO_NOTES = np.zeros(0, np.int32)
NO_BATCH = Batch([], np.zeros(0), np.zeros(0))

log = logging.getLogger("streamer")


class Round(NamedTuple):
    """Its slots refer to the table as the round left it, so publish it before the next one."""

    batch: Batch  # It starts with the round's events, and may go on beyond them.
    start: int  # The place of those events in the caller's batch.
    slots: Indices  # The slot of each event.
    notes: Records  # A `Note` for each event that was taken.
    noted: int  # The union of the notes.
    points: Records
    scores: Records  # A score for each point.
    notable: int  # The number of points that are notable.
    refused: int  # The number of points that a model rejected.
    rejects: list[Reject]
    ended: list[Alert]  # These resolve the incidents of models that were dropped before the round.


class Engine:
    def __init__(self, settings: DetectorSettings, table: Table) -> None:
        self.table = table
        self.watch = Watch(settings, table)
        self._describes_all = settings.publish == "all"
        self._bucket_points = BUCKET_POINTS if settings.counting else 0
        self._span = ROUND  # The events to look up for the next round.
        self._warned: set[int] = set()
        # The arrays of `single`, and views of the fields of its one point.
        point = np.zeros(1, Point.dtype)
        self._single = np.zeros(1, np.int64), np.zeros(1, np.int32), point
        self._single_fields = point["row"], point["time"], point["value"], point["group"]

    def rounds(self, batch: Batch, describe: bool | Mask) -> Iterator[Round]:
        """Score the batch. If the caller stops after any round, the other events are untouched."""
        start, size, block = 0, len(batch.keys), 0
        while start < size:
            whole = not start and size <= self._span
            part = batch if whole else batch.select(slice(start, start + self._span))
            ended = self._unblock(block, part) if block else []
            wanted = describe if isinstance(describe, bool) else describe[start:]
            round = self._round(part, start, wanted, ended)
            taken, block = len(round.notes), round.noted & BLOCKS
            start += taken
            # Keys looked up beyond the end of a round are wasted, so look only as far as it pays.
            if taken < len(part.keys):
                self._span = min(ROUND, taken + taken // 4 + 16)
            elif self._span < ROUND:
                self._span = min(ROUND, 2 * self._span)
            yield round

    def closings(self, slots: Indices, now: float) -> Iterator[Round]:
        """Score the buckets that these series have finished by this time."""
        table, most = self.table, max(2, ROUND // max(1, len(slots)))
        while len(slots):
            points = np.empty(BUCKET_POINTS, Point.dtype)
            done, count = close_buckets(table.series, table.policies, slots, now, most, points)
            points, slots = points[:count], slots[done:]
            yield self._without_events(points, muted_points(table, points, NO_BATCH, now))

    def interruptions(self, slots: Indices, now: float) -> Iterator[Round]:
        """End the open incidents of these series now, as their next muted point would."""
        table = self.table
        slots = table.oldest_first(slots[notices.open_incidents(table, slots)[1] != 0])
        if len(slots):
            points = np.zeros(len(slots), Point.dtype)
            points["time"], points["value"] = now, np.nan
            points["slot"], points["event"] = slots, TICK
            for name in ("row", "group"):
                points[name] = table.series[name][slots]
            table.series["dirty"][slots] = True
            yield self._without_events(points, np.ones(len(slots), np.bool_))

    def single(self, key: str, time: float, value: float) -> Records | None:
        """The stages of a round for one event of a known gauge, in half the time.

        Returns None, having changed nothing, if the event needs a whole round.
        """
        table, slot = self.table, self.table.slots.get(key)
        if slot is None or slot in self.watch.slots or table.mutes.all:
            return None
        if table.series["counter"][slot] or table.series["newcomer"][slot]:
            return None
        (slots, notes, points), (rows, times, values, groups) = self._single, self._single_fields
        slots[0], times[0], values[0] = slot, time, value
        _, count, _ = take_events(
            table.series, table.policies, table.fleet, slots, times, values, NO_FEATURES, NO_HINTS,
            notes, points, None,
        )  # fmt: skip
        if not count:
            return None
        scores = table.groups[groups.item()].pool.score(rows, times, values)
        judge_points(table.series, table.fleet, points, scores)
        return scores

    def retire(self, slots: Indices, time: float | None = None) -> list[Alert]:
        """Erase these series, and return the records that resolve what they had open."""
        ended = notices.retirements(self.table, slots, time)
        self.watch.drop(slots)
        self.table.remove(slots)
        return ended

    def evict(self, slots: Indices, time: float | None = None) -> list[Alert]:
        self.table.fleet["evicted"] += len(slots)
        return self.retire(slots, time) if len(slots) else []

    def _round(self, batch: Batch, start: int, describe: bool | Mask, ended: list[Alert]) -> Round:
        table = self.table
        # 1. Admit: find each event's series, and turn the events into points.
        found = table.find(batch.keys, batch.features and batch.features.names)
        slots = found.slots
        features, fits = aligned(table, slots, batch.features)
        notes = np.empty(len(slots), np.int32)
        points = np.empty(len(slots) + self._bucket_points, Point.dtype)
        rosters = None if batch.authors is None else OpenRosters(table, batch, slots)
        taken, count, noted = take_events(
            table.series, table.policies, table.fleet, slots, batch.times, batch.values, features,
            hints_for(table, batch, found, fits), notes, points,
            rosters.sharing if rosters else None,
        )  # fmt: skip
        if rosters:
            rosters.close()
        notes, points = notes[:taken], points[:count]
        if noted & MOVES:
            self._settle(batch, slots, notes, points)
        muted, margins = muted_points(table, points, batch), NO_MARGINS
        if batch.histograms is not None and batch.kinds is not None:
            points, muted, margins = take_histograms(table, batch, points, notes, muted, rosters)
            noted |= int(np.bitwise_or.reduce(notes))
        # 2. Score each point with its series' model.
        scores = self._score(points, features, describe, muted, margins)
        # 3. Judge which incidents are pages.
        marks = judge_points(table.series, table.fleet, points, scores)
        rejects = []
        if noted & REJECTS or marks[1]:
            rejects = rejects_of(table, batch, start, slots, notes, points[scores["rejected"]])
        if noted & MOVES or len(found.claimed):
            table.release(found.claimed[table.series["seen"][found.claimed] == 0])
        return Round(batch, start, slots, notes, noted, points, scores, *marks, rejects, ended)

    def _without_events(self, points: Records, muted: Mask) -> Round:
        scores = self._score(points, NO_FEATURES, False, muted, NO_MARGINS)
        marks = judge_points(self.table.series, self.table.fleet, points, scores)
        return Round(NO_BATCH, 0, NO_SLOTS, NO_NOTES, 0, points, scores, *marks, [], [])

    def _settle(self, batch: Batch, slots: Indices, notes: Records, points: Records) -> None:
        """Give rows to the series that were admitted or have grown, and send their points there."""
        table, moves = self.table, np.flatnonzero(notes & MOVES)
        new = notes[moves] & Note.ADMITTED.value != 0
        admitted, grown = slots[moves[new]], slots[moves[~new]]
        if batch.labels is not None:
            table.labels[admitted] = [batch.labels[event] for event in moves[new].tolist()]
        table.settle(admitted, grown)
        self.watch.offer(admitted)
        stale = np.flatnonzero((table.policies["growth"] > 0)[points["group"]])
        for name in ("row", "group"):
            points[name][stale] = table.series[name][points["slot"][stale]]

    def _score(
        self, points: Records, features: Floats, describe: bool | Mask, muted: Mask, margins: Floats
    ) -> Records:
        """Give each group's points to its pool, and return the scores in the points' order."""
        described = self._described(points, describe)
        main, others = self._split(points)
        if main is None:
            scores = np.empty(len(points), SCORE)
        else:
            # Sorting all the points by group, and their scores back, costs a quarter as much as
            # scoring them. So the largest pool gets every point, with NaN for those of the other
            # groups. It rejects those, and learns nothing from them.
            rows, values = points["row"].copy(), points["value"].copy()
            own_muted = muted.copy() if len(muted) else muted
            if len(others):
                rows[others], values[others] = 0, np.nan
                own_muted[others[: len(muted)]] = False
            given = _features(main, points, features)
            scores = main.pool.score(
                rows, points["time"].copy(), values, given, described, own_muted, margins
            )
        for members in runs(points["group"][others]) if len(others) else ():
            mine = others[members]
            own = raw(points)[mine].view(Point.dtype)
            group = self.table.groups[own["group"][0]]
            columns = own["row"].copy(), own["time"].copy(), own["value"].copy()
            given_too: Iterator[Any] = (
                each[mine] if len(each) else each for each in (described, muted, margins)
            )
            raw(scores)[mine] = raw(
                group.pool.score(*columns, _features(group, own, features), *given_too)
            )
        if self.watch.slots:
            self.watch.read(points["value"], scores)
        return scores

    def _split(self, points: Records) -> tuple[Group | None, Indices]:
        """The group with models that has the most points, and the places of all other points."""
        groups = self.table.groups
        if not len(points):
            return None, NO_SLOTS
        number = next(iter(groups)) if len(groups) == 1 else np.bincount(points["group"]).argmax()
        group = groups[int(number)]
        if group.home.nursery:
            return None, np.arange(len(points))
        return group, NO_SLOTS if len(groups) == 1 else np.flatnonzero(points["group"] != number)

    def _described(self, points: Records, describe: bool | Mask) -> Mask:
        """The points whose expected value and bounds are wanted even if they are not flagged."""
        if describe is False and not self._describes_all and not self.watch.slots:
            return NONE_DESCRIBED
        if isinstance(describe, bool) or self._describes_all:
            described = np.full(len(points), self._describes_all or describe)
        else:
            described = describe[points["event"]]
        if self.watch.slots:
            described[self.watch.pick(points["slot"])] = True
        return described

    def _unblock(self, block: int, batch: Batch) -> list[Alert]:
        """Make the change to the table that the batch's first event is waiting for."""
        table, slot = self.table, self.table.slots.get(batch.keys[0], -1)
        if block in (Note.NEEDS_SLOT, Note.NEEDS_MEMORY):
            self._warn_once(block)
            return self.evict(
                eviction.sweep(table, batch.times[0], slot, block == Note.NEEDS_MEMORY)
            )
        if block == Note.NO_SERIES:
            return self.retire(np.array([slot]))
        ended = notices.abandoned(table, np.array([slot]))
        if block == Note.OTHER_FEATURES:
            table.refeature(slot, batch.features.names[0] if batch.features else ())
        elif block == Note.SEVERAL_WRITERS:
            start_shared(table, slot)
        else:
            self._switch_kind(slot)
        return ended

    def _warn_once(self, block: int) -> None:
        if block not in self._warned:
            self._warned.add(block)
            fleet = self.table.fleet[0]
            limit = f"max_series ({fleet['room']})"
            if block == Note.NEEDS_MEMORY:
                limit = f"the memory limit ({fleet['memory_limit'] / 2**20:.0f} MiB)"
            log.warning("Reached %s. New keys now displace idle or one-off ones.", limit)

    def _switch_kind(self, slot: int) -> None:
        """Turn a counter into a gauge or back. What its model has learned then means nothing."""
        series = self.table.series[slot]
        group, sample = self.table.groups[series["group"]], series["cumulative"]
        series["counter"], series["dirty"] = not series["counter"], True
        sample["fallen"] = False
        group.pool.clear(series["row"])
        if series["counter"] or series["newcomer"] or group.supplied:
            return
        # A gauge's latest values are known for as long as they have stood still. Learning them
        # lets the model judge the very event that gave the gauge away.
        count, clock = min(int(sample["run"]), RETAUGHT), series["clock"]
        times = np.maximum(clock["last"] - clock["beat"] * np.arange(count)[::-1], clock["first"])
        rows = np.full(count, series["row"], np.int64)
        group.pool.score(rows, times, np.full(count, sample["sample"]))


def _features(group: Group, points: Records, features: Floats) -> Floats | None:
    if not (width := len(group.supplied)):
        return None
    # The points that a tick makes have no features, and the model never sees those.
    return features[points["event"], :width] if len(features) else np.zeros((len(points), width))
