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

from streamer.bus.client.positions import Committed, Position
from streamer.bus.client.reader import Piece
from streamer.bus.client.records import RecordColumns
from streamer.bus.client.transaction import Outgoing, Transaction
from streamer.bus.routing import merge
from streamer.bus.routing.homes import Homes
from streamer.bus.routing.merge import Queue
from streamer.bus.routing.placement import ROUTED
from streamer.bus.runtime.context import TICK_SECONDS, Context
from streamer.bus.runtime.decoding import dead_letters
from streamer.bus.state import entries
from streamer.bus.state.entries import History, RouterProgress, record, seal
from streamer.events import Batch, Indices
from streamer.formats.packing import pack

LETTER_BYTES = 2000  # that a dead letter takes in memory, beside its record
PACKET_BYTES = 512 << 10
# The alerts of one packet are committed together, and a counted event can close 2,048 buckets.
PACKET_EVENTS, COUNTED_EVENTS, COUNTED_AND_PUBLISHED_EVENTS = 10_000, 1000, 64
FULL_BUFFERS = 32  # with more input partitions than this, they share the room of so many
BUFFER_BYTES, EVENT_BYTES = 8 << 20, 400  # of input in a buffer: at least, and for each event


@dataclass
class InputBuffer:
    """What has been read of one input partition, but not yet sent on."""

    read: Position
    history: History = field(default_factory=History)
    queue: Queue = merge.EMPTY
    letters: deque[tuple[int, Outgoing]] = field(default_factory=deque)  # with their offsets
    # The last offset and the bytes of each piece that is still held in part, and their sum.
    pieces: deque[tuple[int, int]] = field(default_factory=deque)
    size: int = 0

    @property
    def position(self) -> Position:
        """That of the first record that is still held. A restart reads on from there."""
        if not len(self.queue):
            return self.read
        return Position(int(self.queue.offsets[0]), self.read.topic_id, self.read.epoch)

    def release(self, into: Transaction) -> None:
        """Let go of what lies before `position`.

        A dead letter must go with the commit that passes its record, or a restart would repeat it.
        """
        offset, due = self.position.offset, []
        while self.letters and self.letters[0][0] < offset:
            due.append(self.letters.popleft()[1])
        into.add(due)
        while self.pieces and self.pieces[0][0] < offset:
            self.size -= self.pieces.popleft()[1]


class Router:
    def __init__(self, context: Context, buffers: dict[TopicPartition, InputBuffer], homes: Homes):
        self.context, self.buffers, self._homes = context, buffers, homes
        self._blocked: float | None = None  # since when all events that are due were out of order
        self._ticked = 0.0
        self._saved: dict[int, Position] = {}

    @property
    def positions(self) -> dict[TopicPartition, Position]:
        return {partition: buffer.position for partition, buffer in self.buffers.items()}

    @property
    def _packet_events(self) -> int:
        if not (settings := self.context.settings).counting:
            return PACKET_EVENTS
        return COUNTED_AND_PUBLISHED_EVENTS if settings.publish == "all" else COUNTED_EVENTS

    def full(self, buffer: InputBuffer) -> bool:
        events, share = self.context.settings.route_buffer, min(1, FULL_BUFFERS / len(self.buffers))
        size = max(BUFFER_BYTES, events * EVENT_BYTES)
        return len(buffer.queue) >= events * share or buffer.size >= size * share

    def take(self, piece: Piece, into: Transaction) -> None:
        buffer = self.buffers[piece.partition]
        if piece.end.offset < buffer.read.offset:
            # After a truncation, new records reuse the offsets of those that are held.
            self._send([len(b.queue) * (b is buffer) for b in self.buffers.values()], into)
            buffer.history = buffer.history.until(piece.end.offset)
        history, news = piece.records.split(buffer.history.end)
        self._queue(buffer, history, buffer.history.repeated, into)
        self._queue(buffer, news, False, into)
        buffer.read = piece.end
        buffer.release(into)

    def relieve(self, into: Transaction) -> None:
        """Make room in full buffers, as soon as every partition has shown what it holds next."""
        buffers = self.buffers.values()
        while not into.full and any(full := list(map(self.full, buffers))):
            if not all(map(max, full, self._caught_up())):
                return
            self._send(merge.backlog_cuts([buffer.queue for buffer in buffers], full), into)

    def finish(self, into: Transaction) -> None:
        """End the round. With nothing left to read, events leave once they have waited enough."""
        ends, topics = self.context.ends, self.context.topics
        self.relieve(into)
        if all(self._caught_up()):
            self._send(self._due_cuts(ends.time - self.context.settings.route_lateness), into)
        now = min(ends.read_until(p, position.offset) for p, position in self.positions.items())
        if now >= self._ticked + TICK_SECONDS:
            self._ticked = now
            inboxes = map(topics.routed, range(topics.partitions))
            into.add(record(inbox, entries.TIME, seal(now)) for inbox in inboxes)
        self._save(into)

    def drain(self, into: Transaction) -> None:
        """Send all that is held, because the input is gone and cannot be read again."""
        self._send([len(buffer.queue) for buffer in self.buffers.values()], into)
        self._save(into)

    def _save(self, into: Transaction) -> None:
        """The positions also go to the state topic, since the group's offsets can expire."""
        positions = self.positions
        into.offsets |= {p: Committed(position, ROUTED) for p, position in positions.items()}
        numbered = {p.partition: position for p, position in positions.items()}
        if numbered != self._saved:
            histories = {
                p.partition: buffer.history
                for p, buffer in self.buffers.items()
                if buffer.history.end > positions[p].offset
            }
            progress = seal(RouterProgress(numbered, histories))
            into.add([record(self.context.topics.router_state, entries.PROGRESS, progress)])
            self._saved = numbered

    def _queue(
        self, buffer: InputBuffer, records: RecordColumns, repeated: bool, into: Transaction
    ) -> None:
        if not records:
            return
        decoded, letters = self.context.decoder.read(self.context.schemas.found, records), {}
        arrived = Queue.of(decoded.batch, records.offsets[decoded.batch.origins], time.time())
        buffer.queue = merge.join([buffer.queue, arrived])
        if not repeated:
            self.context.count(len(records), decoded, into)
            letters = dead_letters(self.context.topics, records, decoded.rejects)
        buffer.letters += [(int(records.offsets[at]), letter) for at, letter in letters.items()]
        size = len(records.data) + LETTER_BYTES * len(letters)
        buffer.pieces.append((int(records.offsets[-1]), size))
        buffer.size += size

    def _caught_up(self) -> list[bool]:
        ends = self.context.ends
        return [ends.reached(p, buffer.read.offset) for p, buffer in self.buffers.items()]

    def _due_cuts(self, read_before: float) -> list[int]:
        queues = [buffer.queue for buffer in self.buffers.values()]
        due = [int(queue.arrivals.searchsorted(read_before, "right")) for queue in queues]
        cuts = merge.ordered_cuts(queues, due)
        if any(cuts) or not any(due):
            self._blocked = None
            return cuts
        # They wait for an earlier event that came late. If they are still blocked once that one
        # is due too, the partitions contradict each other, and the order of arrival must do.
        self._blocked = self._blocked or time.time()
        return due if read_before > self._blocked else cuts

    def _send(self, cuts: list[int], into: Transaction) -> None:
        if not any(cuts):
            return
        leaving, history = [], []
        for buffer, cut in zip(self.buffers.values(), cuts, strict=True):
            leaving.append(buffer.queue[:cut])
            history.append(leaving[-1].offsets < buffer.history.end)
            buffer.queue = buffer.queue[cut:]
            buffer.release(into)
        joined = merge.join(leaving)
        order = merge.interleave(joined, cuts)
        old = np.concatenate(history)[order]
        for kind, events in ((entries.HISTORY, order[old]), (entries.EVENTS, order[~old])):
            homes = self._homes.of(joined.series[events])
            for home in np.unique(homes).tolist():
                packets = _packets(joined.batch, events[homes == home], self._packet_events)
                inbox = self.context.topics.routed(home)
                into.add(record(inbox, kind, packet) for packet in packets)


def _packets(batch: Batch, events: Indices, most: int) -> Iterator[bytes]:
    if len(events) <= most:
        packet = pack(batch, events)
        if len(packet) <= PACKET_BYTES or len(events) == 1:
            yield packet
            return
    for half in np.array_split(events, 2):
        yield from _packets(batch, half, most)
