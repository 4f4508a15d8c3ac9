"""Takes a batch through the intake, the models and the budget, a round at a time.

A round ends wherever the table must change under Python's hand, so such changes fall between the
same two events however the stream is cut into batches.
"""

import logging
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamer.config.detector import DetectorSettings
from streamer.detector.output import notices
from streamer.detector.scoring.budget import grade_points
from streamer.detector.scoring.pool import NONE_DESCRIBED
from streamer.detector.series import eviction
from streamer.detector.series.buckets import HEADROOM, close_buckets
from streamer.detector.series.features import NO_FEATURES, aligned, runs
from streamer.detector.series.groups import raw
from streamer.detector.series.intake import take_events
from streamer.detector.series.state import EVENT, GROUP, MARK, ROW, SLOT, Note
from streamer.detector.series.table import NO_SLOTS, Table
from streamer.detector.watch import Watch
from streamer.events import SCORE, Alert, Batch, Floats, Indices, Mask, Records

ROUND = 1 << 17  # events at most
NO_KINDS = np.zeros(0, np.int8)
NO_BATCH = Batch([], np.zeros(0), np.zeros(0))
NEEDS_ROOM, NO_COUNTER = Note.NEEDS_ROOM.value, Note.NO_COUNTER.value


class Round(NamedTuple):
    """Its arrays, but for the scores, are written over by the next round."""

    batch: Batch  # starts with the round's events
    start: int  # their place in the whole batch
    taken: int
    slots: Indices  # by event, like the notes
    notes: Records
    noted: int  # the union of the notes
    points: Indices  # a column per point, like the measures
    measures: Floats  # times and values
    scores: Records
    marked: int  # the union of the points' marks


class Engine:
    def __init__(self, settings: DetectorSettings, table: Table) -> None:
        self.table = table
        self.watch = Watch(settings, table)
        self._describes_all = settings.publish == "all"
        self._span = ROUND
        self._notes = np.empty(ROUND, np.int16)
        self._points = np.empty((MARK + 1, ROUND + HEADROOM), np.int64)
        self._measures = np.empty((2, ROUND + HEADROOM))
        self._rows, (self._times, self._values) = self._points[ROW], self._measures
        self._single = np.zeros(1, np.int64), self._times[:1], self._values[:1], self._rows[:1]

    def rounds(self, batch: Batch, describe: bool | Mask, ended: list[Alert]) -> Iterator[Round]:
        """Score the batch. The records of incidents that it retires are added to `ended`."""
        table, start, size = self.table, 0, len(batch.keys)
        while start < size:
            part = (
                batch
                if size <= self._span and not start
                else batch.select(slice(start, start + self._span))
            )
            slots, fresh = table.find(part.keys, part.features and part.features.names)
            features = aligned(table, slots, part.features) if part.features else NO_FEATURES
            taken, count, noted = take_events(
                table.series,
                table.policies,
                table.fleet,
                slots,
                part.times,
                part.values,
                NO_KINDS if part.kinds is None else part.kinds,
                features,
                self._notes,
                self._points,
                self._measures,
            )
            if fresh is not NO_SLOTS:
                self._welcome(part, slots, taken)
            wanted = describe if isinstance(describe, bool) else describe[start:]
            scored = self._score(count, features, wanted)
            yield Round(part, start, taken, slots, self._notes, noted, *scored)
            if fresh is not NO_SLOTS:
                table.remove(fresh[table.series["seen"][fresh] == 0])
            if noted & NEEDS_ROOM:
                ended += self._make_room(part.times[taken])
            elif noted & NO_COUNTER:
                ended += self._demote(slots[taken : taken + 1])
            start += taken
            # Keys looked up beyond the end of a round are wasted, so look only as far as it pays.
            if taken < len(part.keys):
                self._span = min(ROUND, taken + taken // 4 + 16)
            elif self._span < ROUND:
                self._span = min(ROUND, 2 * self._span)

    def single(self, key: str, time: float, value: float) -> Records | None:
        """A short way for one event of a known series, which saves most of the cost of a call.

        Returns None, having changed nothing, if the event needs a whole round.
        """
        table, slot = self.table, self.table.slots.get(key)
        if slot is None or slot in self.watch.slots or table.series[slot]["counter"]:
            return None
        slots, times, values, rows = self._single
        slots[0], times[0], values[0] = slot, time, value
        series, fleet, points = table.series, table.fleet, self._points
        _, count, _ = take_events(
            series, table.policies, fleet, slots, times, values, NO_KINDS, NO_FEATURES,
            self._notes, points, self._measures,
        )  # fmt: skip
        if not count:
            return None
        scores = table.groups[points.item(GROUP, 0)].pool.score(rows, times, values)
        grade_points(series, fleet, points, times, scores)
        return scores

    def closings(self, slots: Indices, time: float) -> Iterator[Round]:
        """Score the buckets that these series have finished by this time."""
        table = self.table
        while len(slots):
            done, count = close_buckets(
                table.series, table.policies, slots, time, self._points, self._measures
            )
            scored = self._score(count, NO_FEATURES, False)
            yield Round(NO_BATCH, 0, 0, NO_SLOTS, self._notes, 0, *scored)
            slots = slots[done:]

    def retire(self, slots: Indices, time: float | None = None) -> list[Alert]:
        ended = notices.retirements(self.table, slots, time)
        self.watch.drop(slots)
        self.table.remove(slots)
        return ended

    def evict(self, slots: Indices, time: float | None = None) -> list[Alert]:
        self.table.fleet["evicted"] += len(slots)
        return self.retire(slots, time)

    def _score(
        self, count: int, features: Floats, describe: bool | Mask
    ) -> tuple[Indices, Floats, Records, int]:
        table, points = self.table, self._points
        rows, times, values = self._rows[:count], self._times[:count], self._values[:count]
        described = NONE_DESCRIBED
        if describe is not False or self._describes_all or self.watch.slots:
            described = self._described(count, describe)
        if len(table.groups) == 1 and features is NO_FEATURES and count:
            [group] = table.groups.values()
            scores = group.pool.score(rows, times, values, None, described)
        else:
            scores = np.empty(count, SCORE)
            for mine in runs(points[GROUP, :count].astype(np.int16)) if count else ():
                group = table.groups[points[GROUP, mine[0]]]
                width = len(group.supplied)
                given = features[points[EVENT, mine], :width] if width else None
                asked = described[mine] if len(described) else described
                raw(scores)[mine] = raw(
                    group.pool.score(rows[mine], times[mine], values[mine], given, asked)
                )
        marked = grade_points(table.series, table.fleet, points, times, scores)
        if self.watch.slots:
            self.watch.read(values, scores)
        return points, self._measures, scores, marked

    def _described(self, count: int, describe: bool | Mask) -> Mask:
        if isinstance(describe, bool) or self._describes_all:
            described = np.full(count, self._describes_all or describe)
        else:
            described = describe[self._points[EVENT, :count]]
        if self.watch.slots:
            described[self.watch.pick(self._points[SLOT, :count])] = True
        return described

    def _welcome(self, batch: Batch, slots: Indices, taken: int) -> None:
        events = np.flatnonzero(self._notes[:taken] & Note.ADMITTED.value)
        if batch.labels is not None:
            self.table.labels[slots[events]] = [batch.labels[event] for event in events.tolist()]
        self.watch.offer(slots[events])

    def _make_room(self, time: float) -> list[Alert]:
        fleet = self.table.fleet[0]
        if not fleet["next_sweep"]:
            message = "Reached max_series (%d). New keys now displace idle or one-off ones."
            logging.getLogger("streamer").warning(message, fleet["room"])
        fleet["next_sweep"] = fleet["arrivals"] + eviction.quota(fleet["room"])
        return self.evict(eviction.victims(self.table.used, fleet["room"], fleet["arrivals"], time))

    def _demote(self, slots: Indices) -> list[Alert]:
        """Start a series afresh as a gauge, since the rates that it has learned mean nothing."""
        ended = notices.abandoned(self.table, slots)
        series = self.table.series[slots[0]]
        series["counter"] = series["incident"] = series["count"] = 0
        self.table.groups[series["group"]].pool.clear(series["row"])
        return ended
