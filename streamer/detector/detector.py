"""The detector: events in, scores and alerts out."""

import dataclasses
import logging
import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import filterfalse
from typing import Any

import msgspec
import numpy as np

from streamer.config.detector import DetectorSettings, SeriesSettings
from streamer.config.fields import build, fields
from streamer.detector import changes
from streamer.detector.arguments import as_batch, as_key, as_single
from streamer.detector.engine import Engine, Round
from streamer.detector.mutes import Mute, Unmute
from streamer.detector.outcome import Census, Outcome, Reading, Scores, Window
from streamer.detector.output import notices
from streamer.detector.output.publish import outcome_of
from streamer.detector.scoring.pool import Pool
from streamer.detector.scoring.ticks import Verdict, review
from streamer.detector.series.rate import PARTS
from streamer.detector.series.silence import RENAMING
from streamer.detector.table import eviction
from streamer.detector.table.arrays import raw
from streamer.detector.table.groups import FREE
from streamer.detector.table.table import NO_LIMIT, Stored, Table
from streamer.errors import StreamerError
from streamer.events import EARLIEST, LATEST, SCORE, Alert, Batch, Floats, Mask, Records, Reject

log = logging.getLogger("streamer")

UNSCORED = np.zeros(1, SCORE)
for _name in SCORE.names or ():
    UNSCORED[_name] = math.nan if SCORE[_name].kind == "f" else 0


class Detector:
    """Scores the events of many series, each against its own past.

    The output depends on the events, the ticks and the settings, never on where batches are cut.
    Give settings as keywords, such as `Detector(model="kde", window=1000)`. One detector serves
    one of `partitions` partitions, and spends that share of the budget of false pages.
    """

    def __init__(
        self, settings: DetectorSettings | None = None, *, partitions: int = 1, **keywords: Any
    ) -> None:
        settings = _own(settings, keywords, partitions)
        self.install(settings, partitions, Table(settings, partitions))

    def install(self, settings: DetectorSettings, partitions: int, table: Table) -> None:
        """Take on this state. It is for `snapshots` and `reconfigure` to call."""
        self.settings, self.partitions, self.table = settings, partitions, table
        self.engine = Engine(settings, table)
        self._counting = settings.counting
        self._plain = not settings.counting and settings.publish != "all"

    def __reduce__(self) -> tuple[Any, ...]:
        """Copy and pickle through a snapshot, which later releases can also read."""
        from streamer.detector.snapshots import Draft, load  # which import this module

        snapshot, _ = Draft(self, Stored(self.table.stored.generation)).complete()
        return load, (snapshot.head, snapshot.chunks), {"watched": self.watched()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # No store holds the snapshot that the copy came from, so its first dump is a whole one.
        self.table.stored = Stored(self.table.stored.generation)
        self.engine.watch.resume(state["watched"])

    def process(
        self,
        keys: Any,
        timestamps: Any,
        values: Any = None,
        features: Mapping[str, Any] | None = None,
        *,
        describe: bool = False,
    ) -> Scores:
        """Score and learn events in order, and return an entry for each.

        Timestamps are epoch seconds or datetimes. `describe` works out `expected`, `lower` and
        `upper` for every event, not only for flagged ones.
        """
        if self._plain and features is None and not describe:
            event = as_single(keys, timestamps, values)
            if event and (single := self.engine.single(*event)) is not None:
                return Scores(single, [])
        if values is None and not self._counting:
            raise StreamerError("The events have no values. Give them, or set bucket to count.")
        batch = as_batch(keys, timestamps, values, features, self.settings.timezone)
        size, records = len(batch.keys), None
        rejects: list[Reject] = []
        for round in self.engine.rounds(batch, bool(describe)):
            rejects += round.rejects
            if len(round.scores) == size and not (self._counting or round.refused):
                records = round.scores  # Each event gave one point, so there is nothing to move.
                continue
            if records is None:
                records = np.repeat(raw(UNSCORED), size).view(SCORE)
            _spread(round, records[round.start :], self._counting)
        if records is None:
            records = np.zeros(0, SCORE)
        if rejects:
            records["rejected"][[reject.origin for reject in rejects]] = True
        return Scores(records, rejects)

    def feed(self, batch: Batch, *, describe: bool | Mask = False, quiet: bool = False) -> Outcome:
        """Score and learn a batch. `quiet` leaves the same state, but builds no alerts."""
        return Outcome.join(self.feed_in_parts(batch, describe=describe, quiet=quiet))

    def feed_in_parts(
        self, batch: Batch, *, describe: bool | Mask = False, quiet: bool = False
    ) -> Iterator[Outcome]:
        """Like `feed`, but in bounded memory: each part has about 150,000 points at most.

        One event can close thousands of buckets, so a small batch can have a vast outcome. A part
        is scored when it is asked for, and `taken` says how many events it took. The caller may
        stop after any part, and the remaining events have then changed nothing.
        """
        times, values = _as_compiled(batch.times), _as_compiled(batch.values)
        if times is not batch.times or values is not batch.values:
            batch = dataclasses.replace(batch, times=times, values=values)
        return self._publish(self.engine.rounds(batch, describe), quiet)

    def tick(self, time: float, *, paged: bool = False, quiet: bool = False) -> Outcome:
        """Let the wall clock reach this time, once every event so far has been fed.

        Reports silences, closes buckets and drops series that are long gone. If very many buckets
        are due, some are left for the next tick. `paged` says that another detector has just
        paged for a silence, so that those found now are notices.
        """
        if not EARLIEST <= time <= LATEST:
            raise StreamerError(f"The time {time} is not a date in epoch seconds.")
        table, time = self.table, float(time)
        table.has_taught = table.has_taught and bool(table.used["taught"].any())
        verdicts = np.zeros(table.places.size, Verdict.dtype)
        hushed = self._hush(time, verdicts["excused"], quiet) if table.mutes.all else Outcome()
        if not review(table.series, table.policies, table.fleet, time, verdicts):
            return hushed
        silent, closing, retiring = (
            table.oldest_first(np.flatnonzero(verdicts[name]))
            for name in ("silent", "closes", "retires")
        )
        alerts = self.engine.evict(retiring, time) + notices.silences(table, silent, time, paged)
        outcome = Outcome.join(self._publish(self.engine.closings(closing, time), quiet))
        outcome.alerts, outcome.changed = (
            [] if quiet else hushed.alerts + alerts + outcome.alerts,
            True,
        )
        return outcome

    def finish(self) -> Outcome:
        """Score the buckets that are still open, at the end of the input."""
        return Outcome.join(self.finish_in_parts())

    def finish_in_parts(self) -> Iterator[Outcome]:
        """Like `finish`, but in bounded memory. Take every part."""
        slots, series = self.table.live(), self.table.series
        counted = self.table.policies["bucket"][series["group"][slots]] > 0
        slots = slots[counted & ~series["newcomer"][slots]]
        return self._publish(self.engine.closings(slots, math.inf), quiet=False)

    def memory(self) -> int:
        """The bytes that the series hold: their models, records, keys and labels.

        It is a running sum, so it is quick, and a replay or a restore gives the same figure. A
        dump and `reconfigure` each need up to as much again for a moment.
        """
        return int(self.table.fleet["memory"][0])

    @property
    def memory_limit(self) -> int:
        """What `limit_memory` last set. Without a limit, it is more than any machine has."""
        return int(self.table.fleet["memory_limit"][0])

    def limit_memory(self, limit: int | None) -> Outcome:
        """Keep `memory()` within this many bytes from here on. None lifts the limit.

        At the limit, a new key displaces one-off and idle series, and if there are none its event
        is rejected as `series_limit`. A limit below `memory()` evicts at once: first those series,
        and then the youngest. So only such a call can cost an active series its model.

        The limit is part of the state, and snapshots hold it. Like a tick, a call whose outcome is
        `changed` must be repeated at the same place in a replay, unless a snapshot follows it.

        To hold several detectors to one budget, give each its `memory()` plus an equal share of
        what is left. Share it out again when they come or go, or when one has used up half of its
        share. If together they hold more than the budget, scale every limit down alike.
        """
        if limit is not None and limit < 0:
            raise StreamerError(f"A memory limit cannot be {limit} bytes. Give 0 or more, or None.")
        fleet, limit = self.table.fleet[0], NO_LIMIT if limit is None else min(int(limit), NO_LIMIT)
        changed, fleet["memory_limit"] = limit != fleet["memory_limit"], limit
        if changed:
            fleet["next_sweep"] = 0
        held, ended = self.memory(), self._shed()
        return Outcome(ended, changed=bool(changed or self.memory() < held))

    def forget(self, key: Any) -> Outcome:
        """Erase a series. `changed` says whether there was one."""
        if (slot := self.table.slots.get(as_key(key))) is None:
            return Outcome()
        return Outcome(self.engine.retire(np.array([slot])), changed=True)

    def mute(self, change: Mute | Unmute) -> Outcome:
        """Add a mute, or end those of a pattern. It also applies to series that come later.

        A muted series raises nothing and learns nothing. What it had open is resolved as `muted`,
        at its first muted point or at the first tick within the mute.
        """
        return Outcome(changed=self.table.mutes.amend(change))

    @property
    def mutes(self) -> list[Mute]:
        """Those that are planned or in force, and those that ended within the last week."""
        return self.table.mutes.all

    def reconfigure(
        self,
        settings: DetectorSettings | None = None,
        *,
        partitions: int | None = None,
        **keywords: Any,
    ) -> Outcome:
        """Switch to other settings, keeping all the state that they can use."""
        partitions = self.partitions if partitions is None else partitions
        settings = _own(settings or self.settings, keywords, partitions)
        if (settings, partitions) == (self.settings, self.partitions):
            return Outcome()
        table, ended = changes.carry_over(self.table, settings, partitions)
        self.install(settings, partitions, table)
        return Outcome(ended + self._shed(), changed=True)

    def expect_new_keys(self) -> None:
        """Say that events may now come under other keys, as when labels are chosen anew.

        A series that stops within an hour of its latest event is then dropped, not reported silent.
        """
        slots, series = self.table.live(), self.table.series
        series["silence"]["renamed_by"][slots] = series["clock"]["last"][slots] + RENAMING
        series["dirty"][slots] = True

    def compile(self) -> None:
        """Compile now whatever these settings can call for, so that no event waits for it."""
        for rule in self.table.rules:
            if rule.settings is not None:
                _rehearse(rule.settings)

    def keys(self, *, taught: bool | None = None) -> list[str]:
        """The keys of the series that are held, oldest first.

        `taught` chooses those that came from history and have had no event since, or the others.
        """
        slots = self.table.live()
        if taught is not None:
            slots = slots[self.table.series["taught"][slots] == taught]
        return list(self.table.keys[slots])

    def unknown(self, keys: Iterable[str]) -> Iterable[str]:
        """Those of the keys that have no series, or one that was only taught, each once."""
        slots, taught = self.table.slots, self.table.series["taught"]
        if not self.table.has_taught:
            return dict.fromkeys(filterfalse(slots.__contains__, keys))
        return [key for key in dict.fromkeys(keys) if key not in slots or taught[slots[key]]]

    def points(self, key: Any) -> Window | None:
        """What a series has learned, or None for an unknown key."""
        if (slot := self.table.slots.get(as_key(key))) is None:
            return None
        pool, row = self.table.model_of(slot)
        names = pool.supplied + pool.derived
        return Window(pool.points(row), names, pool.derived, pool.settings)

    def census(self) -> Census:
        """Counts over all the series. It takes a pass through them."""
        table, series, fleet = self.table, self.table.used, self.table.fleet[0]
        ready, flags = 0, 0.0
        incidents = int(np.count_nonzero(series["silence"]["reported"]))
        for group in table.groups.values():
            if isinstance(group.pool, Pool):
                rows = np.flatnonzero(group.slots[: group.rows.size] != FREE)
                tracks, loads = group.pool.tracks, series["rate"]["load"][group.slots[rows]]
                ready += int(
                    np.count_nonzero(tracks["count"][rows] >= group.settings.warmup_points)
                )
                incidents += int(np.count_nonzero(tracks["incident"][rows]))
                flags += float(loads @ group.pool.thresholds(rows)) / PARTS
        pages = min(flags, float(fleet["budget"]))
        return Census(
            int(fleet["live"]) - ready, ready, int(fleet["evicted"]), incidents, flags, pages
        )

    def watched(self) -> dict[str, Reading]:
        """The latest point of each series on the `watch` list."""
        return self.engine.watch.readings()

    def _publish(self, rounds: Iterable[Round], quiet: bool) -> Iterator[Outcome]:
        publish = None if quiet else self.settings.publish
        return (outcome_of(self.table, round, publish) for round in rounds)

    def _hush(self, now: float, excused: Floats, quiet: bool) -> Outcome:
        """The mutes' part of a tick. It sets how long each slot's series is `excused` for."""
        table, series = self.table, self.table.used
        expired = table.mutes.expire(now)
        overdue = np.flatnonzero(series["overdue"] & ~series["taught"])
        excused[overdue] = table.mutes.excused(series, table.keys, overdue, now)
        muted = table.mutes.in_force(series, table.keys, now)
        excused[muted] = math.inf
        ended = Outcome.join(self._publish(self.engine.interruptions(muted, now), quiet))
        alerts = ended.alerts
        if len(silent := table.oldest_first(muted[series["silence"]["reported"][muted]])):
            alerts += notices.returns(table, silent, np.full(len(silent), now), "muted")
            for name in ("stalled", "quiet", "reported"):
                series["silence"][name][silent] = False
            series["dirty"][silent] = True
        return Outcome([] if quiet else alerts, changed=expired or ended.changed or len(silent) > 0)

    def _shed(self) -> list[Alert]:
        """Get under the memory limit."""
        if len(slots := eviction.surplus(self.table)):
            log.warning("Dropped %d series, as they no longer fit in memory.", len(slots))
        ended = self.engine.evict(slots)
        left = self.table.fleet["memory_limit"][0] - self.memory()
        if self.table.spare_bytes() > max(left, self.memory() // 8):
            # Only a new table gives the freed rows back to the system.
            readings = self.watched()
            table, _ = changes.carry_over(self.table, self.settings, self.partitions)
            self.install(self.settings, self.partitions, table)
            self.engine.watch.resume(readings)
        return ended


def _own(
    settings: DetectorSettings | None, keywords: dict[str, Any], partitions: int
) -> DetectorSettings:
    """Keep only the detector's own settings, as a service's would bring secrets into snapshots."""
    if partitions < 1:
        raise StreamerError(f"There cannot be {partitions} partitions. Give 1 or more.")
    if settings is not None and not dataclasses.is_dataclass(settings):
        raise StreamerError('Give settings as keywords, as in Detector(model="kde").')
    names = [name for name in fields(DetectorSettings) if hasattr(settings, name)]
    own = build(DetectorSettings, {name: getattr(settings, name) for name in names} | keywords)
    # Rules are copied through msgpack. They then equal those that a snapshot gives back, and the
    # caller cannot change them.
    rules = msgspec.msgpack.encode(own.rules, enc_hook=lambda number: number.tolist())
    return dataclasses.replace(own, rules=tuple(msgspec.msgpack.decode(rules)))


def _as_compiled(column: Floats) -> Floats:
    return np.require(column, np.float64, ("C", "A", "W"))


def _spread(round: Round, records: Records, counting: bool) -> None:
    """Give each event its point's score. One that closes many buckets gets the most unusual."""
    events, scores = round.points["event"], round.scores
    if counting:
        order = np.lexsort((scores["p_value"], ~scores["flagged"], ~scores["opens"], events))
        events, first = np.unique(events[order], return_index=True)
        scores = scores[order[first]]
    raw(records)[events] = raw(scores)


def _rehearse(settings: SeriesSettings) -> None:
    """Call each kernel that a series with these settings can need."""
    detector = Detector(settings, counter=False, max_series=2)  # type: ignore[arg-type]
    required = dict.fromkeys(settings.required_features, (1.0,))
    detector.process(["plain"], [0.0], [1.0], required)
    detector.process(["featured"], [0.0], [1.0], required | dict.fromkeys(["hour"], (1.0,)))
    detector.points("plain")
    detector.points("featured")
    detector.tick(0.0)
    detector.process(["plain"], [0.0], [1.0], required)
    detector.finish()
