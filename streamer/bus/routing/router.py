"""Gathers each series in one partition of the routed topic, in the order of its times.

A group has one router, in the worker that owns input partition 0. It reads every partition, so it
can hold one back while the others catch up, and its buffers need no place in a checkpoint.
"""

import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from kafka import TopicPartition

from streamer.bus.client.records import Records
from streamer.bus.routing import merge
from streamer.bus.routing.merge import Queue
from streamer.bus.runtime import state
from streamer.bus.runtime.context import TICK_SECONDS, Context
from streamer.bus.runtime.intake import dead_letters
from streamer.bus.runtime.state import record, seal
from streamer.bus.runtime.transaction import Message, Transaction
from streamer.events import Batch, Indices
from streamer.formats.packing import pack

PACKET_EVENTS, PACKET_BYTES = 10_000, 1 << 20
SAVE_SECONDS = 10.0
LETTER_BYTES = 100  # of a waiting dead letter count as one event in a buffer


@dataclass
class Source:
    """An input partition, and what has been read of it but not yet sent on."""

    position: int
    history_end: int = 0
    queue: Queue = merge.EMPTY
    letters: deque[tuple[int, Message]] = field(default_factory=deque)  # with their offsets
    letter_load: int = 0

    @property
    def offset(self) -> int:
        """The first that is still held: a restart reads on from there."""
        return int(self.queue.offsets[0]) if len(self.queue) else self.position


class Homes:
    """The partition of each series: where it lived before routing began, or else by its hash."""

    def __init__(self, partitions: int, residents: dict[int, int]) -> None:
        self._partitions = partitions
        self._known = np.array(sorted(residents), np.int64)
        self._homes = np.array([residents[series] for series in self._known.tolist()], np.int64)

    def of(self, series: Indices) -> Indices:
        hashed = series % self._partitions
        if not len(self._known):
            return hashed
        places = self._known.searchsorted(series) % len(self._known)
        return np.where(self._known[places] == series, self._homes[places], hashed)


class Router:
    def __init__(self, context: Context, sources: dict[TopicPartition, Source], homes: Homes):
        self.context, self.sources, self._homes = context, sources, homes
        self.urgent = False  # an offset has jumped
        self.stale = True  # the saved offsets are behind
        self._blocked: float | None = None  # since when ripe events have all been out of order
        self._tick: tuple[float, dict[TopicPartition, int]] | None = None  # waits for its offsets
        self._ticked = 0.0
        self._saved = time.monotonic()

    @property
    def offsets(self) -> dict[TopicPartition, int]:
        return {partition: source.offset for partition, source in self.sources.items()}

    def full(self, source: Source) -> bool:
        return len(source.queue) + source.letter_load >= self.context.settings.route_buffer

    def take(
        self, partition: TopicPartition, records: Records | None, end: int, into: Transaction
    ) -> None:
        source = self.sources[partition]
        source.position = end
        if records:
            self.stale = True
            decoded = self.context.intake.read(records)
            self.context.count(len(records), decoded, into)
            arrived = Queue.of(decoded.batch, records.offsets[decoded.batch.origins], time.time())
            source.queue = merge.join([source.queue, arrived])
            for place, letter in dead_letters(
                self.context.topics, records, decoded.rejects
            ).items():
                source.letters.append((int(records.offsets[place]), letter))
                source.letter_load += _load(letter)
            self._send_letters(source, into)

    def relieve(self, into: Transaction) -> None:
        """Make room in full buffers, as soon as every partition has shown what it holds next."""
        sources = self.sources.values()
        while any(full := list(map(self.full, sources))):
            if not all(map(max, full, self._caught_up())):
                return
            self._send(merge.backlog_cuts([source.queue for source in sources], full), into)

    def finish(self, into: Transaction) -> None:
        """End the round. With nothing left to read, events leave once they have waited enough."""
        ends, settings = self.context.ends, self.context.settings
        self.relieve(into)
        if all(self._caught_up()):
            self._send(self._ripe_cuts(ends.time - settings.route_lateness), into)
            if not self._tick and ends.steady and ends.time >= self._ticked + TICK_SECONDS:
                self._tick = ends.time, dict(ends.offsets)
        offsets = self.offsets
        if self._tick and all(offsets[p] >= self._tick[1].get(p, 0) for p in offsets):
            self._ticked, self._tick = self._tick[0], None
            inboxes = map(self.context.topics.routed, range(self.context.topics.partitions))
            into.messages += [record(inbox, state.TIME, seal(self._ticked)) for inbox in inboxes]
        if self.urgent or (self.stale and time.monotonic() - self._saved >= SAVE_SECONDS):
            self.checkpoint(into)
        into.offsets |= offsets

    def checkpoint(self, into: Transaction) -> None:
        """For when the group's own offsets have expired."""
        progress = seal({partition.partition: offset for partition, offset in self.offsets.items()})
        into.messages.append(record(self.context.topics.router_state, state.PROGRESS, progress))
        into.offsets |= self.offsets
        self.urgent, self._saved = False, time.monotonic()
        self.stale = any(len(source.queue) for source in self.sources.values())

    def _caught_up(self) -> list[bool]:
        return [self.context.ends.reached(p, source.position) for p, source in self.sources.items()]

    def _ripe_cuts(self, read_before: float) -> list[int]:
        queues = [source.queue for source in self.sources.values()]
        ripe = [int(queue.arrivals.searchsorted(read_before, "right")) for queue in queues]
        cuts = merge.ordered_cuts(queues, ripe)
        if any(cuts) or not any(ripe):
            self._blocked = None
            return cuts
        # An earlier event that came late is ripe by then. If not, the partitions disagree.
        self._blocked = self._blocked or time.time()
        return ripe if read_before > self._blocked else cuts

    def _send(self, cuts: list[int], into: Transaction) -> None:
        if not any(cuts):
            return
        leaving, history = [], []
        for source, cut in zip(self.sources.values(), cuts, strict=True):
            leaving.append(source.queue[:cut])
            history.append(leaving[-1].offsets < source.history_end)
            source.queue = source.queue[cut:]
            self._send_letters(source, into)
        joined = merge.join(leaving)
        order = merge.interleave(joined, cuts)
        old = np.concatenate(history)[order]
        for kind, events in ((state.HISTORY, order[old]), (state.EVENTS, order[~old])):
            homes = self._homes.of(joined.series[events])
            for home in np.unique(homes).tolist():
                packets = _packets(joined.batch, events[homes == home])
                inbox = self.context.topics.routed(home)
                into.messages += [record(inbox, kind, packet) for packet in packets]

    def _send_letters(self, source: Source, into: Transaction) -> None:
        """A letter goes with the commit that passes its record, or a restart would repeat it."""
        while source.letters and source.letters[0][0] < source.offset:
            into.messages.append(source.letters.popleft()[1])
            source.letter_load -= _load(into.messages[-1])


def _load(letter: Message) -> int:
    return 1 + len(letter.value or b"") // LETTER_BYTES


def _packets(batch: Batch, events: Indices) -> Iterator[bytes]:
    if len(events) <= PACKET_EVENTS:
        packet = pack(batch, events)
        if len(packet) <= PACKET_BYTES or len(events) == 1:
            yield packet
            return
    for half in np.array_split(events, 2):
        yield from _packets(batch, half)
