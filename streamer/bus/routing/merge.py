"""A home's part of routing: it holds the events of all the sources until they are released.

A merge knows no clock and no setting. What leaves it, and in which order, follows from the records
of the inbox alone, so a replay takes the same steps. A checkpoint stores what it holds.
"""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np

from streamer.bus.client.batches import LAST_OFFSET
from streamer.bus.routing.numbering import Numbering
from streamer.bus.routing.order import leaving
from streamer.bus.routing.pacing import SourceReport
from streamer.bus.routing.packets import COLUMNS, END, EVENTS, HISTORY, SOURCE, Bulletin, Packet
from streamer.events import Batch, Indices, Keys
from streamer.formats.packing import pack, unpack

TICK_GAP = 0.7  # seconds at least. Idle readers report once a second, and each report should count.
# Picking out events takes a pass through all that are held, so it waits until this share can leave.
WORTHWHILE = 1 / 8
OFFSET = len(COLUMNS)  # A held stretch has a further column, with its packet's offset in the inbox.


class Merged(NamedTuple):
    """Events in the order in which they are to be scored."""

    batch: Batch
    history: bool  # True if they are only to be learned
    offset: int  # of the earliest packet that brought any of them


class StoredMerge(msgspec.Struct):
    reports: list[SourceReport] = []
    held: bytes = b""  # a packet
    offsets: list[int] = []  # of its stretches
    queue: list[tuple[bytes, bool, int] | float] = []
    quota: int = 1
    ticked: float = 0.0
    topic_id: str = ""  # of the input


class Merge:
    def __init__(self, stored: StoredMerge | None = None) -> None:
        stored = stored or StoredMerge()
        self.reports = {report.source: report for report in stored.reports}  # the latest of each
        self._quota, self._ticked, self._topic_id = stored.quota, stored.ticked, stored.topic_id
        self._stretches = np.empty((0, OFFSET + 1), np.int64)
        self._held: list[Batch] = []  # the events of those stretches, in the order of their arrival
        if stored.held:
            self._hold(Packet.decode(stored.held), stored.offsets)
        # What has left and waits its turn. A number is a time that the clock then reaches.
        self._queue = deque(
            each if isinstance(each, float) else Merged(unpack(each[0]), *each[1:])
            for each in stored.queue
        )
        self._taken = 0  # of the first events in the queue

    def take_packet(self, packet: Packet, offset: int) -> Iterator[Merged | float]:
        """At least as many events leave the queue as come in, so that memory stays bounded."""
        self._hold(packet, [offset] * len(packet.stretches))
        return self.advance(len(packet.batch))

    def take_bulletin(self, bulletin: Bulletin) -> Iterator[Merged | float]:
        self.reports |= {report.source: report for report in bulletin.reports}
        self._quota = max(1, bulletin.quota)
        if bulletin.topic_id != self._topic_id:
            self._topic_id = bulletin.topic_id
            self._retire(bulletin.sources)
        if self._release() and len(self.reports) >= bulletin.sources:
            reports = map(self.reports.get, range(bulletin.sources))
            now = min((report.complete if report else 0.0 for report in reports), default=0.0)
            if now and abs(now - self._ticked) >= TICK_GAP:
                self._ticked = now
                self._queue.append(now)
        return self.advance()

    def advance(self, at_least: int = 0) -> Iterator[Merged | float]:
        """The events to score for one record of the inbox, and then perhaps the time of a tick.

        An offset cannot point into a record, so a record must not stand for too much work.
        """
        room, now = max(self._quota, at_least), None
        while self._queue and (room or isinstance(self._queue[0], float)):
            first = self._queue[0]
            if isinstance(first, float):
                now = self._queue.popleft()
                continue
            batch = first.batch.select(slice(self._taken, self._taken + room))
            room, self._taken = room - len(batch), self._taken + len(batch)
            if self._taken == len(first.batch):
                self._queue.popleft()
                self._taken = 0
            yield first._replace(batch=batch)
        if now:
            yield now

    @property
    def records_needed(self) -> int:
        """How many more records the inbox must bring for the queue to empty."""
        return math.ceil(
            (sum(len(each.batch) for each in self._queued) - self._taken) / self._quota
        )

    @property
    def unscored(self) -> int:
        """The events that have come in but not yet gone out, other than history."""
        held = self._stretches[self._stretches[:, HISTORY] == 0, EVENTS].sum()
        queued = [each for each in self._rest() if isinstance(each, Merged) and not each.history]
        return int(held) + sum(len(each.batch) for each in queued)

    @property
    def first_offset(self) -> int:
        """That of the earliest packet which may still have unscored events, if there is one."""
        offsets = [*self._stretches[:1, OFFSET].tolist(), *(each.offset for each in self._queued)]
        return min(offsets, default=LAST_OFFSET)

    def make_history(self) -> None:
        """Have all that is held learned without alerts, because it may have been scored before."""
        self._stretches[:, HISTORY] = 1
        self._queue = deque(
            each if isinstance(each, float) else each._replace(history=True) for each in self._queue
        )

    def stored(self) -> StoredMerge:
        held = Packet(self._stretches[:, :OFFSET], self._joined()).encode() if self._held else b""
        queue = [
            each if isinstance(each, float) else (pack(each.batch), each.history, each.offset)
            for each in self._rest()
        ]
        reports, offsets = list(self.reports.values()), self._stretches[:, OFFSET].tolist()
        return StoredMerge(reports, held, offsets, queue, self._quota, self._ticked, self._topic_id)

    @property
    def _queued(self) -> Iterator[Merged]:
        return (each for each in self._queue if isinstance(each, Merged))

    def _rest(self) -> list[Merged | float]:
        """The queue, without the events that have been taken from it."""
        rest = list(self._queue)
        if rest and isinstance(first := rest[0], Merged):
            rest[0] = first._replace(batch=first.batch.select(slice(self._taken, None)))
        return rest

    def _hold(self, packet: Packet, offsets: list[int]) -> None:
        if not len(packet.batch):
            return
        rows = np.column_stack([packet.stretches, np.array(offsets, np.int64)])
        self._stretches = np.concatenate([self._stretches, rows])
        self._held.append(packet.batch)

    def _joined(self) -> Batch:
        if len(self._held) > 1:
            number = Numbering().of
            self._held = [
                Batch.join([replace(each, keys=number(each.keys)) for each in self._held])
            ]
        return self._held[0]

    def _retire(self, sources: int) -> None:
        """Release the events of sources that a new input lacks, since those have no reader."""
        known = {*self.reports, *self._stretches[:, SOURCE].tolist()}
        for source in sorted(source for source in known if source >= sources):
            ends = self._stretches[self._stretches[:, SOURCE] == source, END]
            self.reports[source] = SourceReport(source, int(ends.max(initial=0)))

    def _release(self) -> bool:
        """Queue the events that have been released. False if they are left for a later bulletin."""
        stretches = self._stretches
        counts, due = (
            stretches[:, EVENTS],
            stretches[:, END] <= self._released(stretches[:, SOURCE]),
        )
        if not due.any():
            return True
        if counts[due].sum() < WORTHWHILE * counts.sum() and counts.sum() > self._quota:
            return False
        held, rows = self._joined(), np.repeat(np.arange(len(stretches)), counts)
        sources, released = np.repeat(stretches[:, SOURCE], counts), np.repeat(due, counts)
        order = leaving(Keys.of(held.keys).codes, sources, held.times, released)
        offset = int(stretches[0, OFFSET])
        if stretches[:, HISTORY].any():
            old = stretches[rows[order], HISTORY] > 0
            parts = [(order[old], True), (order[~old], False)]
        else:
            parts = [(order, False)]
        self._queue += [Merged(held.select(part), old, offset) for part, old in parts if len(part)]
        stays = np.ones(len(held), np.bool_)
        stays[order] = False
        staying = np.flatnonzero(stays)
        stretches[:, EVENTS] = np.diff(staying.searchsorted(counts.cumsum()), prepend=0)
        self._stretches = stretches[stretches[:, EVENTS] > 0]
        self._held = [held.select(staying)] if len(staying) else []
        return True

    def _released(self, sources: Indices) -> Indices:
        distinct, places = np.unique(sources, return_inverse=True)
        reports = map(self.reports.get, distinct.tolist())
        return np.array([report.released if report else 0 for report in reports], np.int64)[places]
