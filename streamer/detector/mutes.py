"""Spans of time in which some series raise nothing and learn nothing.

A muted series still takes its events, so its clock, its counter and its buckets stay current. Only
its points are kept from the model. That is why the end of a mute shows no jump and no gap. Nor does
what it does meanwhile count as evidence that it is a counter or a gauge, or has other features.

A mute goes by the events' own times, so a backlog is muted just as it would have been live.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import count
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from streamer.detector.series.interval import ENOUGH_EVEN
from streamer.detector.series.patterns import matcher
from streamer.detector.series.pauses import WEEK
from streamer.detector.table.arrays import with_room
from streamer.events import Floats, Indices, Mask, Records

KEPT = WEEK  # A mute that is over is kept for this long, for events that arrive late.
JITTER = 60.0  # An event that was due up to this many seconds before a mute may be lost to it.
UNBORN = 1 << 62  # It stands for the `born` of a key that is not yet admitted.


class Mute(msgspec.Struct, frozen=True):
    """Times are epoch seconds. The mute includes its start, and not its end."""

    pattern: str
    start: float
    end: float
    issued: float = 0.0  # When it was asked for.


class Unmute(msgspec.Struct, frozen=True):
    """Ends the mutes that have exactly this pattern, and calls off those that have not begun."""

    pattern: str
    time: float


class Mutes:
    """The mutes of one table. Its methods take the table's arrays of series and of keys.

    One command can give thousands of patterns. So a change costs only as much as the mutes of its
    own pattern, and the mutes that start and end together are applied as one.
    """

    def __init__(self, mutes: Iterable[Mute] = ()) -> None:
        self._numbers = count()  # They keep the mutes in the order in which they were given.
        self._by_pattern: dict[str, dict[int, Mute]] = {}
        self._matchers: dict[frozenset[str], _Matcher] = {}
        for mute in mutes:
            self._by_pattern.setdefault(mute.pattern, {})[next(self._numbers)] = mute

    @cached_property
    def all(self) -> list[Mute]:
        numbered = sorted(each for own in self._by_pattern.values() for each in own.items())
        return [mute for _, mute in numbered]

    @cached_property
    def end(self) -> float:
        """When the last one ends."""
        return max((mute.end for mute in self.all), default=-math.inf)

    def amend(self, change: Mute | Unmute) -> bool:
        """Returns whether that changes anything."""
        own = self._by_pattern.get(change.pattern, {})
        if isinstance(change, Mute):
            new = own if change in own.values() else own | {next(self._numbers): change}
        else:
            cut = {n: replace(mute, end=min(mute.end, change.time)) for n, mute in own.items()}
            new = {number: mute for number, mute in cut.items() if mute.start < mute.end}
        return self._set(change.pattern, new)

    def expire(self, now: float) -> bool:
        """Forget those that have long been over. Returns whether there were any."""
        over = [mute for mute in self.all if now >= max(mute.end, mute.issued) + KEPT]
        for mute in over:
            own = self._by_pattern.get(mute.pattern, {})
            self._set(mute.pattern, {n: other for n, other in own.items() if other != mute})
        return bool(over)

    def covering(
        self,
        series: Records,
        keys: Records,
        slots: Records,
        span: tuple[Floats, Floats],
        written: Records,
    ) -> Mask:
        """Which events or points are muted, given the first and the last moment that each covers.

        One that was `written` during a mute is muted even if its own time is earlier. It may sum
        up a minute and carry the start of that minute, or its producer's clock may be slow.
        """
        firsts, lasts = span
        earliest, latest = np.fmin.reduce(firsts), np.fmax(np.fmax.reduce(lasts), written.max())
        muted = np.zeros(len(slots), np.bool_)
        for mute in self._spans:
            if mute.start <= latest and earliest < mute.end:
                during = (lasts >= mute.start) | (written >= mute.start) & (written < mute.end)
                within = np.flatnonzero(during & (firsts < mute.end))
                muted[within] |= self._matches(mute, series, keys, slots[within])
        return muted

    def in_force(self, series: Records, keys: Records, now: float) -> Indices:
        """The slots of the series that are muted at this time on the wall clock."""
        current = [mute for mute in self._spans if mute.start <= now < mute.end]
        slots = np.flatnonzero(series["seen"]) if current else np.zeros(0, np.int64)
        muted = np.zeros(len(slots), np.bool_)
        for mute in current:
            muted |= self._matches(mute, series, keys, slots)
        return slots[muted]

    def excused(self, series: Records, keys: Records, slots: Indices, now: float) -> Floats:
        """The seconds by which mutes put off the silence of each of these overdue series.

        The wait starts again from the last event that was due in a mute. So a host that does not
        return from maintenance is reported, and so is a daily job that missed a run outside it.
        """
        clock, silence = series["clock"][slots], series["silence"][slots]
        punctual = clock["punctuality"] >= ENOUGH_EVEN
        interval = np.maximum(np.where(punctual, clock["beat"], clock["interval"]), 1e-3)
        away = now - silence["noticed_at"] + silence["head_start"]
        excused = np.zeros(len(slots))
        # The series stopped at one time by its own clock, and perhaps at another by the wall clock.
        for stop in (clock["last"], now - away):
            earliest = stop.min(initial=math.inf)
            for mute in (mute for mute in self._spans if mute.end > earliest):
                missed = (mute.end - stop) // interval * interval
                due = stop + missed >= mute.start - np.minimum(interval / 8, JITTER)
                longer = np.flatnonzero(due & (mute.start <= stop + away) & (missed > excused))
                longer = longer[self._matches(mute, series, keys, slots[longer])]
                excused[longer] = missed[longer]
        return excused

    def _set(self, pattern: str, own: dict[int, Mute]) -> bool:
        if own == self._by_pattern.get(pattern, {}):
            return False
        self._by_pattern[pattern] = own
        if not own:
            del self._by_pattern[pattern]
        for derived in ("all", "end", "_spans"):
            vars(self).pop(derived, None)
        return True

    @cached_property
    def _spans(self) -> list["_Span"]:
        patterns = defaultdict(set)
        for mute in self.all:
            patterns[mute.start, mute.end].add(mute.pattern)
        spans = [_Span(*times, frozenset(each)) for times, each in patterns.items()]
        # What is known of the other patterns outlasts a change.
        kept = self._matchers.keys() & {span.patterns for span in spans}
        self._matchers = {each: self._matchers[each] for each in kept}
        return spans

    def _matches(self, mute: "_Span", series: Records, keys: Records, slots: Indices) -> Mask:
        if mute.patterns not in self._matchers:
            self._matchers[mute.patterns] = _Matcher(mute.patterns)
        return self._matchers[mute.patterns].matches(series["born"][slots], keys, slots)


class _Span(NamedTuple):
    """All the mutes with this start and end."""

    start: float
    end: float
    patterns: frozenset[str]


class _Matcher:
    """Matches each series against the patterns only once, however many events it has."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._matches = matcher(*patterns)
        # For each slot: the `born` of the series that was matched there, negated if it failed.
        self._results = np.zeros(0, np.int64)

    def matches(self, born: Indices, keys: Records, slots: Indices) -> Mask:
        if not len(slots):
            return np.zeros(0, np.bool_)
        self._results = with_room(self._results, len(keys))
        marks = np.where(born > 0, born, UNBORN)
        # A key that is not yet admitted may leave its slot to another, so it is matched every time.
        stale = (np.abs(self._results[slots]) != marks) | (born == 0)
        new, places = np.unique(slots[stale], return_index=True)
        signs = [1 if self._matches(key) else -1 for key in keys[new]]
        self._results[new] = marks[stale][places] * signs
        return self._results[slots] > 0
