"""Taking up a partition: load its checkpoint, then replay in silence to where it last committed.

Each recovery is a generator that yields often, so that the worker can stay in its group and score
its other partitions meanwhile.
"""

import logging
import time
from collections.abc import Generator, Iterator
from typing import TypeVar

from kafka import TopicPartition

from streamer.bus.client.cluster import END, FIRST, STABLE_END, Bound, label
from streamer.bus.client.member import Member
from streamer.bus.client.positions import Committed, Position
from streamer.bus.client.reader import PartitionReader
from streamer.bus.client.records import RecordColumns
from streamer.bus.client.transaction import Transaction
from streamer.bus.routing.decision import StartCheck
from streamer.bus.routing.homes import Homes
from streamer.bus.routing.merge import Merge
from streamer.bus.routing.placement import ROUTED
from streamer.bus.routing.router import Source
from streamer.bus.runtime.context import Context
from streamer.bus.runtime.scorer import Scorer
from streamer.bus.runtime.steps import Events, InboxSource, replay_source, replayed, take_step
from streamer.bus.state import entries
from streamer.bus.state.checkpointer import RELEASE, Checkpointer
from streamer.bus.state.entries import (
    Handover,
    History,
    InboxNote,
    Manifest,
    SourceProgress,
    Stored,
)
from streamer.bus.state.loading import Checkpoint, Loaded, load_checkpoint
from streamer.bus.state.reconciliation import Reconciliation
from streamer.detector import Detector, Outcome
from streamer.errors import StreamerError
from streamer.events import Alert

log = logging.getLogger(__name__)
PROGRESS_SECONDS = 5.0
CLOCK_SKEW_MS = 300_000  # between the workers that wrote a checkpoint and the alerts after it
Offsets = dict[TopicPartition, Committed | None]
Result = TypeVar("Result")


class Recovery:
    def __init__(self, context: Context, member: Member, reader: PartitionReader) -> None:
        self._context, self._member, self._reader = context, member, reader
        self._topics, self._cluster = context.topics, context.cluster
        self._metrics = context.metrics
        self._routing = StartCheck(context, reader)
        # These two are about the partition that is being taken up.
        self._saved_ms = 0  # when its checkpoint was written
        self._corrections: list[Alert] = []
        self.awaits_upgrade = False  # True while routing waits for workers of release 0.1.0 to go

    def scorer(self, number: int) -> Generator[None, None, Scorer]:
        topics, started = self._topics, time.monotonic()
        # Once the offsets are stable, so is all else that the last owner wrote.
        partitions = topics.input(number), topics.routed(number)
        committed = {partition: self._member.committed(partition) for partition in partitions}
        note = InboxNote.of(committed[topics.routed(number)])
        self._corrections = []
        checkpointer = Checkpointer(topics, number, self._cluster, self._metrics)
        if loaded := (yield from self._load(number, note.hint)):
            checkpointer.resume(loaded, note)
            self._saved_ms, detector = loaded.saved_ms, loaded.checkpoint.detector
            replay = self._replay(loaded.checkpoint, checkpointer, committed)
            manifest = yield from self._show(number, replay, start=0.5)
            series, seconds = len(detector.keys()), time.monotonic() - started
            log.info("Partition %d is restored: %d series in %.2f s.", number, series, seconds)
        else:
            manifest = self._first_manifest(committed)
            detector = Detector(self._context.settings, partitions=topics.partitions)
            checkpointer.urgent = True  # or a restart would not know where to replay from
            log.info("Partition %d starts at offset %d.", number, manifest.input.offset)
        self._metrics.restoring(number, 1)
        self._metrics.survey(number, detector)  # Evictions are counted from this first survey.
        return Scorer(self._context, number, detector, manifest, checkpointer)

    def start(self, scorer: Scorer, into: Transaction) -> None:
        """Bring a restored scorer in line with today's settings and today's input."""
        scorer.correct(self._corrections, into)
        scorer.adopt_settings(into)
        if not scorer.routed:
            inbox_end = self._cluster.offset(self._topics.routed(scorer.number), STABLE_END)
            scorer.start(inbox_end, self._routing.cause(), into)

    def sources(
        self, numbers: list[int]
    ) -> Generator[None, None, tuple[Homes, list[Source]] | None]:
        """Take up these partitions of the input for routing. None if the group is not ready."""
        topics = self._topics
        if not self._is_upgraded():
            return None
        # Once the offsets are stable, so is all else that the last readers wrote.
        committed = {number: self._member.committed(topics.input(number)) for number in numbers}
        stored: Stored = {}
        yield from self._read(topics.router_state, stored)
        handovers = {int(n): each for n, each in entries.under(stored, entries.HANDOVER, Handover)}
        if len(handovers) < topics.partitions:
            return None
        saved = {int(n): each for n, each in entries.under(stored, entries.SOURCE, SourceProgress)}
        old = dict(entries.under(stored, entries.PROGRESS, dict[int, int])).get(b"", {})
        relearning = any(each.history_repeated for each in handovers.values())
        sources = []
        for number, given in committed.items():
            progress = saved.get(number) or _handed_over(handovers.get(number), old.get(number, 0))
            forgotten = relearning and number not in saved and number not in handovers
            sources.append(self._source(topics.input(number), progress, given, forgotten))
            yield
        return Homes(topics.partitions, stored), sources

    def _is_upgraded(self) -> bool:
        """True once a worker of this release has committed the offset of every inbox.

        Release 0.1.0 would pass over a packet, and its one router reads all the input. It cannot
        take a partition back, since that commit also stored a checkpoint that it refuses.
        """
        topics = self._topics
        offsets = self._cluster.group_offsets(topics.settings.group)
        found = [offsets[p] for p in map(topics.routed, range(topics.partitions)) if p in offsets]
        unsigned = not all(Committed.read(offset).position.topic_id for offset in found)
        if unsigned and not self.awaits_upgrade:
            log.info("This worker routes no input until every worker of the group is upgraded.")
        self.awaits_upgrade = unsigned
        return len(found) == topics.partitions and not unsigned

    def _load(self, number: int, hint: int) -> Generator[None, None, Loaded | None]:
        store, topic = self._topics.state(number), self._topics.settings.input_topic

        def read(start: int, end: int) -> Iterator[RecordColumns]:
            return self._records(store, self._topics.position(store, start), end)

        loading = load_checkpoint(read, self._offsets(store), hint, self._context.memory.require)
        try:
            loaded = yield from self._show(number, loading, start=0)
            if loaded and (other := loaded.checkpoint.manifest.input_topic) != topic:
                raise StreamerError(f"It holds the series of {other!r}. Use another group.")
        except StreamerError as error:
            raise StreamerError(f"Cannot restore {label(store)}. {error}") from None
        return loaded

    def _first_manifest(self, committed: Offsets) -> Manifest:
        """Where a partition without a checkpoint starts."""
        topics, cluster = self._topics, self._cluster
        (source, given), (inbox, given_inbox) = committed.items()
        if given and self._replaced(source, given.position):
            given = None
        start, inbox_start = cluster.offset(source, FIRST), cluster.offset(inbox, FIRST)
        history = History(cluster.offset(source, END) if topics.settings.learn_history else 0)
        # An operator may set offsets for the input, but only workers sign them or read the inbox.
        if given and (given.position.topic_id or given_inbox):
            history = self._relearn(source, start, given.position.offset)
            self._routing.was_routed |= given.note == ROUTED
            inbox_start = self._skip_inbox(inbox, inbox_start, given_inbox)
        elif given:
            start = given.position.offset
        positions = topics.position(source, start), topics.position(inbox, inbox_start)
        return Manifest(source.topic, *positions, False, history, reading={}, head=b"")

    def _relearn(self, source: TopicPartition, first: int, committed: int) -> History:
        committed = min(committed, self._cluster.offset(source, END))
        held = max(0, committed - first)
        self._metrics.disrupted("state_lost", relearned=held)
        log.warning(
            "The group has read %s up to offset %d, but its state is lost: %s was deleted or "
            "emptied. Learning again, without alerts, from the %d offsets that the input holds.",
            *(label(source), committed, self._topics.settings.state_topic, held),
        )
        return History(committed, repeated=True)

    def _skip_inbox(self, inbox: TopicPartition, first: int, committed: Committed | None) -> int:
        """Pass over routed events that would reach a blank detector ahead of its history."""
        start = max(first, committed.position.offset - committed.unfinished if committed else 0)
        end, skipped, merge = max(start, self._cluster.offset(inbox, END)), 0, Merge()
        for records in self._records(inbox, self._topics.position(inbox, start), end):
            self._routing.was_routed |= any(key not in entries.COMMANDS for key in records.keys)
            steps = [step for step in InboxSource(merge).steps(records) if isinstance(step, Events)]
            skipped += sum(len(step.decoded.batch) for step in steps if not step.history)
        if skipped := skipped + merge.unscored:
            self._metrics.gaps.inc(skipped)
            log.warning("About %d events in %s are learned, but not scored.", skipped, label(inbox))
        return end

    def _replay(
        self, checkpoint: Checkpoint, checkpointer: Checkpointer, committed: Offsets
    ) -> Generator[float, None, Manifest]:
        """Yields the share that is done, and returns where the detector then stands."""
        source, inbox = committed
        checkpointer.urgent = upgraded = checkpoint.manifest.release != RELEASE
        accounts = Reconciliation(checkpoint.detector) if upgraded else None
        moved = False
        for leg, until in checkpoint.legs():
            ends: Offsets = committed
            if until:
                ends = {source: Committed(until.input), inbox: Committed(until.inbox)}
            moved |= yield from self._replay_leg(leg, checkpointer, ends, accounts)
        if accounts and (moved or checkpoint.turns):
            yield from self._reconcile(accounts)
        return leg.manifest

    def _replay_leg(
        self,
        checkpoint: Checkpoint,
        checkpointer: Checkpointer,
        committed: Offsets,
        accounts: Reconciliation | None,
    ) -> Generator[float, None, bool]:
        """It moves the manifest's positions on, and returns True if there was anything to do."""
        at, detector, logged, *_ = checkpoint
        source, inbox = committed
        partition, start = (inbox, at.inbox) if at.routed else (source, at.input)
        reached = self._last_position(partition, start, checkpoint, committed[partition])
        end = self._resume(partition, reached, committed[partition], unsaved_from=start.offset)
        # If the topic has changed, or its id was unknown, the checkpoint must say so from now on.
        checkpointer.urgent |= end != reached

        def records() -> Iterator[RecordColumns]:
            for piece in self._reader.span(partition, start, end.offset):
                checkpointer.note_read(len(piece.records.data))
                checkpointer.urgent |= piece.jumped
                if piece.jumped:  # The lost records may have released what the merge holds.
                    checkpoint.merge.make_history()
                yield piece.records

        for step in replayed(replay_source(checkpoint), records(), logged):
            for outcome in (
                [Outcome()] if step is None else take_step(detector, step, quiet=not accounts)
            ):
                if accounts:
                    accounts.replayed(outcome.alerts)
                self._context.memory.require(detector.memory())
                yield self._share(partition, start.offset, end.offset)
        self._context.memory.require(detector.memory())
        if at.routed:
            at.inbox = end
            if reached.offset > max(start.offset, end.offset):
                checkpoint.merge.make_history()
        else:
            commands = self._resume(inbox, checkpoint.inbox, committed[inbox])
            checkpointer.urgent |= commands != checkpoint.inbox
            at.input, at.inbox, at.history = end, commands, _history_left(at.history, reached, end)
        return bool(logged) or end.offset > start.offset

    def _reconcile(self, reconciliation: Reconciliation) -> Iterator[float]:
        topic = self._topics.settings.alerts_topic
        found = self._topics.found[topic]
        if found.rights and "READ" not in found.rights:
            log.warning(
                "An incident that the earlier release opened in its last minutes may stay open, "
                "because %s cannot be read. Grant Read on it for an upgrade.",
                topic,
            )
            return
        since = Bound(max(0, self._saved_ms - CLOCK_SKEW_MS), 0)
        for partition in (TopicPartition(topic, number) for number in range(found.partitions)):
            start, end = (self._cluster.offset(partition, bound) for bound in (since, END))
            if start >= 0:  # Kafka answers -1 if there is no record since then.
                for records in self._records(partition, Position(start), end):
                    reconciliation.published(records)
                    yield 1
        self._corrections = reconciliation.settle()

    def _last_position(
        self,
        partition: TopicPartition,
        start: Position,
        checkpoint: Checkpoint,
        committed: Committed | None,
    ) -> Position:
        """The furthest that the last owner is known to have got, in the checkpoint's topic."""
        known = [start, *filter(None, [checkpoint.published])]
        known += [start.at(step.offset) for step in checkpoint.logged]
        stored = _furthest(known, None)
        replaced = self._replaced(partition, start)
        if not replaced and (not committed or committed.position.offset < stored.offset):
            self._metrics.disrupted("offsets_lost")
            log.warning(
                "The group's offset in %s has expired or was moved back. Going on from %d, "
                "where the stored state ends.",
                *(label(partition), stored.offset),
            )
        signed = committed and committed.position.topic_id
        return _furthest(known, committed if signed or not replaced else None)

    def _resume(
        self,
        partition: TopicPartition,
        position: Position,
        committed: Committed | None,
        unsaved_from: int | None = None,
    ) -> Position:
        """Where to go on from this position, in the topic as it is today."""
        topics = self._topics
        replaced = self._replaced(partition, position)
        if not position.topic_id and not committed:
            # State from before topic ids were stored. Kafka drops the offsets of a deleted topic.
            replaced = self._cluster.offset(partition, END) < position.offset
        if not replaced:
            today = Position(position.offset, topics.found[partition.topic].id, position.epoch)
            return self._reader.undo_truncation(partition, today) if today.offset else today
        lost = 0 if unsaved_from is None else position.offset - unsaved_from
        self._metrics.disrupted("topic_recreated", lost=lost)
        log.warning(
            "%s was deleted and created again, so it is read from its start. The series keep "
            "their models%s.",
            label(partition),
            f", without the {lost} offsets that they had read since the last checkpoint"
            * (lost > 0),
        )
        return topics.position(partition, 0)

    def _replaced(self, partition: TopicPartition, position: Position) -> bool:
        return position.topic_id not in ("", self._topics.found[partition.topic].id)

    def _source(
        self,
        partition: TopicPartition,
        progress: SourceProgress,
        committed: Committed | None,
        forgotten: bool,
    ) -> Source:
        """`forgotten` says that the group has lost its state, and no handover stands in for it."""
        if forgotten and committed:
            first = self._cluster.offset(partition, FIRST)
            history = self._relearn(partition, first, committed.position.offset)
            return Source(
                partition, SourceProgress(self._topics.position(partition, first), history)
            )
        replaced = self._replaced(partition, progress.position)
        reached = _furthest([progress.position], None if replaced else committed)
        start = self._resume(partition, reached, committed)
        history = _history_left(progress.history, reached, start)
        return Source(partition, SourceProgress(start, history, progress.ledger))

    def _records(
        self, partition: TopicPartition, start: Position, end: int
    ) -> Iterator[RecordColumns]:
        return (piece.records for piece in self._reader.span(partition, start, end))

    def _offsets(self, partition: TopicPartition) -> range:
        """Up to the high watermark, since what lies behind an open transaction may count."""
        return range(*(self._cluster.offset(partition, bound) for bound in (FIRST, END)))

    def _read(self, partition: TopicPartition, stored: Stored) -> Iterator[None]:
        offsets = self._offsets(partition)
        start = self._topics.position(partition, offsets.start)
        for records in self._records(partition, start, offsets.stop):
            entries.compact(stored, records)
            yield

    def _show(
        self, number: int, shares: Generator[float, None, Result], start: float
    ) -> Generator[None, None, Result]:
        """Report the progress of one half of a restore, and return what that half returns."""
        said = time.monotonic()
        while True:
            try:
                share = start + next(shares) / 2
            except StopIteration as done:
                return done.value  # type: ignore[no-any-return]
            self._metrics.restoring(number, share)
            if time.monotonic() - said >= PROGRESS_SECONDS:
                log.info("Partition %d is %d%% restored.", number, 100 * share)
                said = time.monotonic()
            yield

    def _share(self, partition: TopicPartition, start: int, end: int) -> float:
        at = self._reader.positions.get(partition)
        return (at.offset - start) / (end - start) if at and start <= at.offset < end else 1


def _furthest(known: list[Position], committed: Committed | None) -> Position:
    """The group's offset counts too, unless it is known to be of another topic."""
    topic_id = known[0].topic_id
    if committed and not (topic_id and committed.position.topic_id not in ("", topic_id)):
        known = [*known, committed.position]
    best = max(known, key=lambda position: (position.offset, position.epoch))
    return Position(best.offset, topic_id, best.epoch)


def _history_left(history: History, reached: Position, resumed: Position) -> History:
    """Records that have replaced those of the history are new, and may raise alerts."""
    same = resumed.offset == reached.offset and reached.topic_id in ("", resumed.topic_id)
    return history if same else history.until(resumed.offset)


def _handed_over(handover: Handover | None, routed_before: int) -> SourceProgress:
    """Where the first reader of a source starts. Release 0.1.0 may have routed some of it."""
    handover = handover or Handover(0, 0)
    start = Position(max(handover.offset, routed_before), handover.topic_id)
    return SourceProgress(start, History(handover.history_end, handover.history_repeated))
