"""The detector: events in, scores and alerts out."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
import numpy as np

from streamer.config.detector import DetectorSettings, SeriesSettings
from streamer.config.fields import build, fields
from streamer.detector import changes
from streamer.detector.arguments import as_batch, as_key, as_single
from streamer.detector.engine import Engine, Round
from streamer.detector.outcome import Census, Outcome, Reading, Scores, Window
from streamer.detector.output import notices, publish
from streamer.detector.scoring import silence
from streamer.detector.scoring.budget import PARTS, REJECTED
from streamer.detector.series.groups import raw
from streamer.detector.series.intake import EARLIEST, LATEST
from streamer.detector.series.state import EVENT, SLOT, Note
from streamer.detector.series.table import Stored, Table
from streamer.errors import StreamerError
from streamer.events import SCORE, Batch, Floats, Mask, Records, Reject

UNSCORED = np.zeros(1, SCORE)
for _name in SCORE.names or ():
    UNSCORED[_name] = math.nan if SCORE[_name].kind == "f" else 0
UNEVENTFUL = ~(Note.ADMITTED | Note.RETURNED)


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
        self._engine = Engine(settings, table)
        self._counting = settings.counting
        self._plain = not settings.counting and settings.publish != "all"

    def __reduce__(self) -> tuple[Any, ...]:
        """Copy and pickle through a snapshot, which later releases can also read."""
        from streamer.detector.snapshots import load, writing  # which import this module

        snapshot, _ = writing.write(self, Stored(self.table.stored.generation))
        return load, (snapshot.head, snapshot.chunks), {"watched": self.watched()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # No store holds the snapshot that the copy came from, so its first dump is a whole one.
        self.table.stored = Stored(self.table.stored.generation)
        self._engine.watch.resume(state["watched"])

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
            if event and (single := self._engine.single(*event)) is not None:
                return Scores(single, [])
        if values is None and not self._counting:
            raise StreamerError("The events have no values. Give them, or set bucket to count.")
        batch = as_batch(keys, timestamps, values, features, self.settings.timezone)
        size, records = len(batch.keys), None
        rejects: list[Reject] = []
        for round in self._engine.rounds(batch, bool(describe), []):
            plain = not (round.noted & UNEVENTFUL or round.marked & REJECTED or self._counting)
            if plain and round.taken == size:
                records = round.scores
                continue
            if records is None:
                records = np.repeat(raw(UNSCORED), size).view(SCORE)
            _spread(round, records[round.start :], self._counting)
            rejects += publish.rejects_of(self.table, round)
        if records is None:
            records = np.zeros(0, SCORE)
        if rejects:
            records["rejected"][[reject.origin for reject in rejects]] = True
        return Scores(records, rejects)

    def feed(self, batch: Batch, *, describe: bool | Mask = False, quiet: bool = False) -> Outcome:
        """Score and learn a batch. `quiet` leaves the same state, but builds no alerts."""
        times, values = _as_compiled(batch.times), _as_compiled(batch.values)
        kinds = None if batch.kinds is None else np.array(batch.kinds, np.int8)
        batch = dataclasses.replace(batch, times=times, values=values, kinds=kinds)
        outcome = Outcome(changed=len(batch) > 0)
        return self._gather(outcome, self._engine.rounds(batch, describe, outcome.alerts), quiet)

    def tick(self, time: float, *, paged: bool = False, quiet: bool = False) -> Outcome:
        """Let the wall clock reach this time, with every event so far fed.

        Reports silences, closes buckets and drops series that are long gone. `paged` says that
        another detector has just paged for a silence, which those found now are part of.
        """
        if not EARLIEST <= time <= LATEST:
            raise StreamerError(f"The time {time} is not a date in epoch seconds.")
        table, time = self.table, float(time)
        verdicts = np.zeros(table.places.size, np.int8)
        silence.review(table.series, table.policies, table.fleet, time, verdicts)
        if not verdicts.any():
            return Outcome()
        silent, closing, retiring = (
            table.oldest_first(np.flatnonzero(verdicts & bit))
            for bit in (silence.SILENT, silence.CLOSES, silence.RETIRES)
        )
        outcome = Outcome(self._engine.evict(retiring, time), changed=True)
        outcome.alerts += notices.silences(table, silent, time, paged)
        return self._gather(outcome, self._engine.closings(closing, time), quiet)

    def finish(self) -> Outcome:
        """Score the buckets that are still open, at the end of the input."""
        slots = self.table.live()
        slots = slots[self.table.policies["bucket"][self.table.series["group"][slots]] > 0]
        return self._gather(Outcome(changed=len(slots) > 0), self._engine.closings(slots, math.inf))

    def forget(self, key: Any) -> Outcome:
        """Erase a series. `changed` says whether there was one."""
        if (slot := self.table.slots.get(as_key(key))) is None:
            return Outcome()
        return Outcome(self._engine.retire(np.array([slot])), changed=True)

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
        return Outcome(ended, changed=True)

    def compile(self) -> None:
        """Compile now whatever these settings can call for, so that no event waits for it."""
        for rule in self.table.rules:
            if rule.settings is not None:
                _rehearse(rule.settings)

    def keys(self) -> list[str]:
        """Of the series that are held, oldest first."""
        return list(self.table.keys[self.table.live()])

    def points(self, key: Any) -> Window | None:
        """What a series has learned, or None for an unknown key."""
        if (slot := self.table.slots.get(as_key(key))) is None:
            return None
        series = self.table.series[slot]
        pool = self.table.groups[series["group"]].pool
        names = pool.supplied + pool.derived
        return Window(pool.points(series["row"]), names, pool.derived, pool.settings)

    def census(self) -> Census:
        """Counts over all series, which takes a pass through them."""
        table, series, fleet = self.table, self.table.used, self.table.fleet[0]
        warmups, thresholds = np.ones(len(table.policies)), np.zeros(len(table.policies))
        for number, group in table.groups.items():
            warmups[number] = group.settings.warmup_points
            thresholds[number] = group.settings.threshold
        groups = series["group"].astype(np.intp)
        ready = int(np.count_nonzero(series["count"] >= warmups[groups]))
        flags = float((series["load"] * thresholds[groups]).sum()) / PARTS
        incidents = int(np.count_nonzero(series["incident"]) + np.count_nonzero(series["silent"]))
        pages = min(flags, float(fleet["budget"]))
        return Census(
            int(fleet["live"]) - ready, ready, int(fleet["evicted"]), incidents, flags, pages
        )

    def watched(self) -> dict[str, Reading]:
        """The latest point of each series on the `watch` list."""
        return self._engine.watch.readings()

    def _gather(self, outcome: Outcome, rounds: Iterable[Round], quiet: bool = False) -> Outcome:
        parts = []
        for round in rounds:
            if not quiet:
                outcome.alerts += publish.alerts_of(self.table, round, self.settings.publish)
            if round.noted or round.marked & REJECTED:
                outcome.rejects += publish.rejects_of(self.table, round)
                outcome.skipped += publish.skips_of(round)
            points, scores = round.points[:, : len(round.scores)], raw(round.scores)
            kept = np.flatnonzero(~round.scores["rejected"]) if round.marked & REJECTED else ...
            times, values = round.measures[:, : len(scores)][:, kept].copy()
            outcome.keys += self.table.keys.take(points[SLOT, kept]).tolist()
            parts.append((times, values, scores[kept], points[EVENT, kept] + round.start))
        if parts:
            columns = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
            outcome.times, outcome.values, scores, outcome.indices = columns
            outcome.scores = scores.view(SCORE)
        if quiet:
            outcome.alerts.clear()
        return outcome


def _own(
    settings: DetectorSettings | None, keywords: dict[str, Any], partitions: int
) -> DetectorSettings:
    """Only the detector's settings, checked: a service's would bring secrets into snapshots."""
    if partitions < 1:
        raise StreamerError(f"There cannot be {partitions} partitions. Give 1 or more.")
    if settings is not None and not dataclasses.is_dataclass(settings):
        raise StreamerError('Give settings as keywords, as in Detector(model="kde").')
    names = [name for name in fields(DetectorSettings) if hasattr(settings, name)]
    own = build(DetectorSettings, {name: getattr(settings, name) for name in names} | keywords)
    # Rules as a snapshot gives them back, and out of the caller's reach.
    rules = msgspec.msgpack.encode(own.rules, enc_hook=lambda number: number.tolist())
    return dataclasses.replace(own, rules=tuple(msgspec.msgpack.decode(rules)))


def _as_compiled(column: Floats) -> Floats:
    return np.require(column, np.float64, ("C", "A", "W"))


def _spread(round: Round, records: Records, counting: bool) -> None:
    """Give each event its point's score. One that closes many buckets gets the most unusual."""
    events, scores = round.points[EVENT, : len(round.scores)], round.scores
    if counting:
        order = np.lexsort((scores["p_value"], ~scores["flagged"], ~scores["opens"], events))
        events, first = np.unique(events[order], return_index=True)
        scores = scores[order[first]]
    raw(records)[events] = raw(scores)


def _rehearse(settings: SeriesSettings) -> None:
    detector = Detector(settings, counter=False, max_series=2)  # type: ignore[arg-type]
    required = dict.fromkeys(settings.required_features, (1.0,))
    detector.process(["plain"], [0.0], [1.0], required)
    detector.process(["featured"], [0.0], [1.0], required | dict.fromkeys(["hour"], (1.0,)))
    detector.points("plain")
    detector.points("featured")
    detector.tick(0.0)
    detector.finish()
