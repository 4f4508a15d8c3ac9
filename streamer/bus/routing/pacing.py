"""When the events that a source has sent to their homes may be scored.

A source is a partition of the input, in a group that routes. Its reader sends events on at once,
and the homes hold them until the reader releases them. It does so when no other source can still
bring earlier events of the same series, which it learns from those sources' reports:

- Every source has been read to its end, `route_lateness` after the events were read.
- Or, in a backlog, the source has sent a further block of events, and every other source has got as
  far as that block's watermark, or had nothing left to read.

A reader pauses while too much is unreleased, so what the homes hold is bounded. The source with the
lowest watermark can always release a block, so the readers never all wait for each other.
"""

import math
from bisect import bisect_left
from collections import deque
from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

import msgspec
import numpy as np

from streamer.events import Floats

# Where in a block its times are sampled, in eight consecutive parts. Steps of the golden ratio fall
# in with no period of the stream.
SAMPLED = np.sort(np.arange(1024) * (math.sqrt(5) - 1) / 2 % 1).reshape(8, -1)
DISTRUSTED_BLOCKS = 8  # for which a clock is not used, once it has gone backwards
# The clocks that can say which source is ahead, from the best to the last resort: the times of the
# events, the timestamps of their records, and the share of the partition's offsets that is read.
CLOCKS = EVENT_TIME, RECORD_TIME, SHARE = range(3)


class Watermark(NamedTuple):
    """Where a block stands by each clock. A few wrong times do not move these quantiles."""

    early: tuple[float, float, float] = (-math.inf,) * 3  # Three eighths of it are before this,
    late: tuple[float, float, float] = (math.inf,) * 3  # and as many are after this.


class SourceReport(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """What a reader tells every home about its source, and through the homes every other reader."""

    source: int
    released: int = 0  # how many of the source's events may be scored, counted from its first
    held: int = 0  # the bytes of those that it has sent beyond that
    read: float = 0.0  # when it read the last of them
    watermark: Watermark = Watermark()  # of its latest block
    falling: tuple[int, ...] = ()  # the clocks that have lately gone backwards in it
    caught_up: float = 0.0  # Whatever could be read at this time of the wall clock has been sent.
    complete: float = 0.0  # Whatever had been written by this time has been released.


class Stretch(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """Events that are released together. The counts run from the source's first event."""

    end: int = 0  # the events, up to the last of these
    size: int = 0  # their bytes
    offset: int = 0  # No record before this one has an event in a later stretch.
    read: float = 0.0  # when they were read
    watermark: Watermark = Watermark()  # of the latest block that was complete by then


class LedgerSummary(msgspec.Struct, array_like=True):
    """As much of a ledger as the source's next reader needs."""

    released: Stretch = Stretch()
    sent: Stretch = Stretch()
    blocks: list[Stretch] = []
    distrusted: dict[int, int] = {}


class BlockSize(NamedTuple):
    """A block ends at whichever of these it reaches first."""

    events: float
    bytes: float


class Frontier:
    """How far all the sources have got."""

    def __init__(self, reports: Iterable[SourceReport]) -> None:
        slowest_first = sorted(reports, key=lambda report: report.caught_up)
        self._caught_up = [report.caught_up for report in slowest_first]
        # A source that has long had nothing to read holds up no other, so it has no say.
        latest = max((report.read for report in slowest_first if report.held), default=0.0)
        self._clock = _best_clock([r for r in slowest_first if r.held or r.caught_up < latest])
        times = (report.watermark.early[self._clock] for report in slowest_first)
        self._lowest = [math.inf, *accumulate(times, min)]

    @property
    def caught_up(self) -> float:
        return self._caught_up[0]

    def has_reached(self, block: Stretch) -> bool:
        """True if every source is as far as this block, or has had nothing more to read since."""
        behind = bisect_left(self._caught_up, block.read)
        return block.watermark.early[self._clock] <= self._lowest[behind]


class Ledger:
    """What one source has sent, and how much of that it has released."""

    def __init__(self, summary: LedgerSummary) -> None:
        self.released, self.sent = summary.released, summary.sent
        self._blocks = deque(summary.blocks)  # the unreleased stretches that complete a block
        self._stretches = deque([*summary.blocks, self.sent] if self.held else [])
        self._distrusted = dict(summary.distrusted)  # up to which event, for each such clock
        self._filled = 0.0  # the share of a block that has been sent since the last
        self._times: list[Floats] = []  # of those events

    @property
    def held(self) -> int:
        """The bytes that are sent but not released. Every event takes one at least."""
        return self.sent.size - self.released.size

    @property
    def falling(self) -> tuple[int, ...]:
        return tuple(clock for clock, end in self._distrusted.items() if end > self.released.end)

    def is_full(self, window: float) -> bool:
        """True if reading must pause. It never does before there is a block to release."""
        return len(self._blocks) > 1 and self.held >= window

    def add(self, times: Floats, size: int, offset: int, now: float, block: BlockSize) -> list[int]:
        """Note the events that were read up to this offset. Returns the end of each new stretch.

        `times` has a row for each of the CLOCKS.
        """
        count, before, start, ends = times.shape[1], self.sent, 0, []
        per_block = min(block.events, block.bytes * count / size)
        while start < count:
            room = max(1, math.ceil((1 - self._filled) * per_block))
            stop = min(count, start + room)
            self._filled += (stop - start) / per_block
            self._times.append(times[:, start:stop])
            completes = stop - start == room
            self.sent = Stretch(
                before.end + stop,
                before.size + size * stop // count,
                offset if stop == count else before.offset,
                now,
                self._close_block(before.end + stop) if completes else self.sent.watermark,
            )
            self._stretches.append(self.sent)
            self._blocks += [self.sent] * completes
            ends.append(self.sent.end)
            start = stop
        return ends

    def release(self, frontier: Frontier, lateness: float) -> None:
        stretches, blocks = self._stretches, self._blocks
        while stretches and stretches[0].read + lateness <= frontier.caught_up:
            self._release_through(stretches[0])
        # The latest block counts too, or one with absurd times would hold back those before it.
        while len(blocks) > 1 and any(map(frontier.has_reached, (blocks[1], blocks[-1]))):
            self._release_through(blocks[0])

    def summary(self) -> LedgerSummary:
        """It has no offsets, since the log may have been replaced by the time that it is used."""
        kept = [self.released, self.sent, *list(self._blocks)[-2:]]
        released, sent, *blocks = (msgspec.structs.replace(each, offset=0) for each in kept)
        return LedgerSummary(released, sent, blocks, dict(self._distrusted))

    def _close_block(self, end: int) -> Watermark:
        times = np.concatenate(self._times, axis=1)
        self._times, self._filled = [], 0.0
        sample = times[:, (SAMPLED * times.shape[1]).astype(np.int64)]
        early, late = _middle(sample)
        earlier = np.column_stack([self.sent.watermark.early, early[:, :-1]])
        fallen = (late < np.maximum.accumulate(earlier, axis=1)).any(axis=1)
        for clock in np.flatnonzero(fallen).tolist():
            self._distrusted[clock] = end + DISTRUSTED_BLOCKS * times.shape[1]
        return Watermark(*map(tuple, _middle(sample.reshape(len(CLOCKS), -1)).tolist()))

    def _release_through(self, last: Stretch) -> None:
        self.released = last
        for queue in (self._stretches, self._blocks):
            while queue and queue[0].end <= last.end:
                queue.popleft()


def _best_clock(reports: list[SourceReport]) -> int:
    """The first that rises in every source, and that tells the sources apart.

    Event times fail at that if series were sent one after another, each from its own start. Where
    a sound clock has all the sources level, it does not matter which of them goes on.
    """
    for clock in (EVENT_TIME, RECORD_TIME):
        if reports and not any(clock in report.falling for report in reports):
            ahead = max(report.watermark.early[clock] for report in reports)
            if ahead > min(report.watermark.late[clock] for report in reports):
                return clock
    return SHARE


def _middle(times: Floats) -> Floats:
    """The quantiles at three eighths and at five eighths, along the last axis."""
    ordered, eighth = np.sort(times), times.shape[-1] // 8
    return np.stack([ordered[..., 3 * eighth], ordered[..., 5 * eighth]])
