"""A worker's part of routing: it reads its share of the input, and sends each event to its home.

The owner of a partition reads it. A partition that the input has gained later is read by the owner
of its number modulo the count of homes. What has been read is sent in the same transaction that
moves the source's position, so a router holds nothing from one round to the next.
"""

import time
from bisect import bisect_left
from collections import deque
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from kafka import TopicPartition

from streamer.bus.client.positions import Committed, Position
from streamer.bus.client.reader import Piece
from streamer.bus.client.records import RecordColumns
from streamer.bus.client.transaction import Transaction
from streamer.bus.routing.homes import Addresses, Homes
from streamer.bus.routing.pacing import BlockSize, Frontier, Ledger, SourceReport
from streamer.bus.routing.packets import Bulletin, Packet
from streamer.bus.routing.placement import ROUTED
from streamer.bus.runtime.context import TICK_SECONDS, Context
from streamer.bus.runtime.decoding import dead_letters
from streamer.bus.state import entries
from streamer.bus.state.entries import SourceProgress, record, seal
from streamer.events import Batch, Keys

# The most events in a packet. Its alerts must fit in one transaction, so it is smaller where events
# are counted, because each of those can close 2,048 buckets.
PACKET_EVENTS, COUNTED_EVENTS, COUNTED_AND_PUBLISHED_EVENTS = 10_000, 1000, 64
FULL_BUFFERS = 32  # With more input partitions than this, they share the room of so many.
BUFFER_BYTES = 8 << 20  # that `route_buffer` events may take, unless there are very many
# An event counts as the bytes of its input, or as these if they are more.
PLAIN_EVENT_BYTES, LABELLED_EVENT_BYTES, STRETCH_BYTES = 64, 400, 1000
# How much may be unreleased before reading pauses, for one source and for all together. Reports
# take a few commits to go round, and a reader should not have to wait for that.
WINDOW_BYTES, ALL_WINDOWS_BYTES = 32 << 20, 128 << 20
SPARE_BYTES = 64 << 20  # While less is unreleased in all, a busy source may exceed its part.
# Every home gets every source's report, so a group with very many partitions reports less often.
REPORT_BYTES, REPORT_BYTES_PER_SECOND = 130, 1_000_000
UNSENT_BYTES = 16 << 20  # at which events are packed before the round ends
ADDRESSES_BYTES = 128 << 20  # after which the homes of keys are worked out afresh
SIGHTINGS = 1024


class Source:
    """One partition of the input, and how far it has been sent on."""

    def __init__(self, partition: TopicPartition, progress: SourceProgress) -> None:
        self.partition = partition
        self.position, self.history = progress.position, progress.history
        self.ledger = Ledger(progress.ledger)
        self.caught_up = self.complete = 0.0  # as in its report
        self.saved: SourceProgress | None = None
        # Ends that the partition has had, each with a time by which it had got there.
        self._sightings: deque[tuple[int, float]] = deque(maxlen=SIGHTINGS)

    @property
    def progress(self) -> SourceProgress:
        return SourceProgress(self.position, self.history, self.ledger.summary())

    def note_end(self, end: int) -> None:
        if not self._sightings or end > self._sightings[-1][0]:
            self._sightings.append((end, time.time()))

    def first_seen(self, end: int) -> float:
        """Since when the records before this offset are known to have been there.

        Their lateness runs from then, so the end of a long backlog has no further wait.
        """
        place = bisect_left(self._sightings, end, key=lambda sighting: sighting[0])
        return self._sightings[place][1] if place < len(self._sightings) else time.time()

    def truncate(self, offset: int) -> None:
        """New records will reuse the offsets from here on."""
        self.history, self.ledger = self.history.until(offset), Ledger(self.ledger.summary())
        self._sightings.clear()

    @property
    def report(self) -> SourceReport:
        return SourceReport(
            source=self.partition.partition,
            released=self.ledger.released.end,
            held=self.ledger.held,
            read=self.ledger.sent.read,
            watermark=self.ledger.sent.watermark,
            falling=self.ledger.falling,
            caught_up=max(self.caught_up, self.complete),
            complete=self.complete,
        )


class Router:
    def __init__(self, context: Context, homes: Homes, count: int) -> None:
        self.sources: dict[TopicPartition, Source] = {}
        self.count = count  # of the input's partitions
        # The latest report of each source, which the worker points at those of one of its homes.
        self.reports: Mapping[int, SourceReport] = {}
        self._context, self._homes = context, homes
        self._unsent: list[Batch] = []
        self._stretches: list[tuple[int, int, bool, int]] = []  # of those, as in a `Packet`
        self._unsent_bytes = 0
        self._reported, self._moved = 0.0, 0  # the time and the bytes, as of the last bulletin
        self._addresses = Addresses(homes, context.topics.partitions)

    @property
    def positions(self) -> dict[TopicPartition, Position]:
        return {partition: source.position for partition, source in self.sources.items()}

    @property
    def paused(self) -> set[TopicPartition]:
        """The sources that must wait for others to catch up."""
        held = {number: report.held for number, report in self.reports.items()}
        held |= {p.partition: source.ledger.held for p, source in self.sources.items()}
        sharers = 1 if sum(held.values()) < SPARE_BYTES else self.count
        window = min(WINDOW_BYTES, ALL_WINDOWS_BYTES / sharers)
        return {p for p, source in self.sources.items() if source.ledger.is_full(window)}

    def release(self, number: int) -> None:
        """Leave the sources that go with this partition to its next owner."""
        homes = self._context.topics.partitions
        self.sources = {p: s for p, s in self.sources.items() if p.partition % homes != number}

    def take(self, piece: Piece, into: Transaction) -> None:
        source = self.sources[piece.partition]
        if piece.end.offset < source.position.offset:
            source.truncate(piece.end.offset)
        source.note_end(self._context.ends.stable.get(piece.partition, 0))
        history, news = piece.records.split(source.history.end)
        for records in filter(None, (history, news)):
            self._read(source, records, records is history, into)
        source.position = piece.end
        if self._unsent_bytes >= UNSENT_BYTES:
            self._send(into)

    def finish(self, into: Transaction) -> None:
        """End the round. The positions also go to the state topic, as the group's can expire."""
        self._send(into)
        store = self._context.topics.router_state
        for partition, source in self.sources.items():
            into.offsets[partition] = Committed(source.position, ROUTED)
            if (progress := source.progress) != source.saved:
                key = entries.SOURCE + b"%d" % partition.partition
                into.add([record(store, key, seal(progress))])
                source.saved = progress

    def _read(
        self, source: Source, records: RecordColumns, history: bool, into: Transaction
    ) -> None:
        context = self._context
        decoded = context.decoder.read(context.schemas.found, records)
        if not (history and source.history.repeated):
            context.count(len(records), decoded, into)
            into.add(dead_letters(context.topics, records, decoded.rejects).values())
        if not len(batch := decoded.batch):
            return
        plain = not (batch.labels or batch.features or batch.histograms)
        least = len(batch) * (PLAIN_EVENT_BYTES if plain else LABELLED_EVENT_BYTES)
        size, end = STRETCH_BYTES + max(len(records.data), least), int(records.offsets[-1]) + 1
        shares = records.offsets / max(end, context.ends.stable.get(source.partition, 0))
        times = np.stack([batch.times, records.times_ms[batch.origins], shares[batch.origins]])
        start = source.ledger.sent.end
        for stop in source.ledger.add(times, size, end, source.first_seen(end), self._block):
            self._stretches.append((source.partition.partition, stop, history, stop - start))
            start = stop
        self._unsent.append(replace(batch, keys=self._addresses.numbering.of(batch.keys)))
        self._unsent_bytes += size

    def _send(self, into: Transaction) -> None:
        """Write all that has been read, and then the reports, if it is time for them."""
        if self._unsent:
            self._send_events(into)
        if not self.sources:
            return
        self._settle()
        topics, now = self._context.topics, self._context.ends.time
        moved = sum(s.ledger.sent.size + s.ledger.released.size for s in self.sources.values())
        if self._is_report_due(abs(now - self._reported), abs(moved - self._moved)):
            self._reported, self._moved = now, moved
            reports = [source.report for source in self.sources.values()]
            topic_id = topics.found[topics.settings.input_topic].id
            bulletin = seal(Bulletin(reports, topic_id, self.count, self._packet_events))
            inboxes = map(topics.routed, range(topics.partitions))
            into.add(record(inbox, entries.BULLETIN, bulletin) for inbox in inboxes)

    def _is_report_due(self, seconds: float, moved: int) -> bool:
        """`moved` is the bytes that were sent or released in those seconds since the last."""
        cost = REPORT_BYTES * self._context.topics.partitions  # of one source's report
        awaited = moved or any(report.held for report in self.reports.values())
        gap = cost * self.count / REPORT_BYTES_PER_SECOND if awaited else TICK_SECONDS
        return seconds >= min(gap, TICK_SECONDS) or moved >= 4 * cost * len(self.sources)

    def _send_events(self, into: Transaction) -> None:
        topics = self._context.topics
        whole = Packet(np.array(self._stretches, np.int64), Batch.join(self._unsent))
        for home, events in enumerate(self._addresses.by_home(Keys.of(whole.batch.keys))):
            packets, inbox = whole.split(events, self._packet_events), topics.routed(home)
            into.add(record(inbox, entries.PACKET, packet) for packet in packets)
        self._unsent, self._stretches, self._unsent_bytes = [], [], 0
        if self._addresses.size > ADDRESSES_BYTES:
            self._addresses = Addresses(self._homes, topics.partitions)

    def _settle(self) -> None:
        """Release what can be, and note how far each source has got on the clock."""
        ends, lateness = self._context.ends, self._context.settings.route_lateness
        known = {n: self.reports.get(n) or SourceReport(n) for n in range(self.count)}
        for partition, source in self.sources.items():
            if ends.reached(partition, source.position.offset):
                source.caught_up = ends.time
            known[partition.partition] = source.report
        frontier = Frontier(known.values())
        for partition, source in self.sources.items():
            ledger = source.ledger
            ledger.release(frontier, lateness)
            offset = ledger.released.offset if ledger.held else source.position.offset
            source.complete = max(source.complete, ends.read_until(partition, offset))

    @property
    def _block(self) -> BlockSize:
        """Half of a buffer, since one block waits until the next is complete."""
        events, share = self._context.settings.route_buffer, min(1, FULL_BUFFERS / self.count) / 2
        return BlockSize(events * share, max(BUFFER_BYTES, events * LABELLED_EVENT_BYTES) * share)

    @property
    def _packet_events(self) -> int:
        if not (settings := self._context.settings).counting:
            return PACKET_EVENTS
        return COUNTED_AND_PUBLISHED_EVENTS if settings.publish == "all" else COUNTED_EVENTS
