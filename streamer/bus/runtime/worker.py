"""A worker's life in its group, from joining to the first failure or a clean stop."""

import contextlib
import logging
import threading
import time
from collections.abc import Generator
from functools import partial
from typing import Any

from kafka import TopicPartition
from kafka.errors import KafkaError

from streamer.bus.client.cluster import PASSING, Cluster, TopicChanged
from streamer.bus.client.ends import Ends
from streamer.bus.client.member import Member
from streamer.bus.client.positions import Committed, Position
from streamer.bus.client.reader import PartitionReader
from streamer.bus.client.records import ReadLimits
from streamer.bus.client.transaction import RECORD_BYTES, Committer, Transaction
from streamer.bus.routing.directory import Directory
from streamer.bus.routing.placement import Placement
from streamer.bus.routing.router import Router
from streamer.bus.runtime.context import SEAMLESS, Context, Latest
from streamer.bus.runtime.decoding import LiveDecoder
from streamer.bus.runtime.health import Health
from streamer.bus.runtime.memory import MemoryBudget, NoRoom, return_freed_memory
from streamer.bus.runtime.recovery import Recovery
from streamer.bus.runtime.schemas import SchemaLookup
from streamer.bus.runtime.scorer import Scorer
from streamer.bus.state.checkpointer import STEP_BYTES
from streamer.bus.topics.preparation import prepare
from streamer.config.fields import changed
from streamer.config.settings import RunSettings
from streamer.metrics import Metrics

log = logging.getLogger(__name__)
BACKLOG_INTERVALS = 5
RESTORE_SECONDS = 0.2  # of each round
SURVEY_SECONDS = 1.0
SOURCES = -2  # stands for the router's sources, among the numbers of partitions to take up
FETCH_BYTES, ALL_FETCHES_BYTES = 512 << 10, 32 << 20  # for each partition, and for all together
LIVE = {"fetch_max_wait_ms": 50, "fetch_max_bytes": 2 << 20}
RESTORE = {"fetch_max_wait_ms": 10, "max_partition_fetch_bytes": 2 << 20}


class Grown(KafkaError):  # type: ignore[misc]
    """The round may have scored a series in the wrong partition, so it must not be committed."""

    def __str__(self) -> str:
        return f"The topic {self.args[0]!r} has gained partitions"


def read_limits(settings: RunSettings) -> ReadLimits:
    # A record that is cut short must still be too large for the decoder.
    return ReadLimits(record_bytes=max(RECORD_BYTES, settings.max_record_bytes) + 1)


class Worker:
    """After a failure its memory may be ahead of Kafka, so it is discarded whole."""

    def __init__(self, settings: RunSettings, metrics: Metrics, health: Health, name: str) -> None:
        self.settings, self.metrics, self._health = settings, metrics, health
        self.scorers: dict[int, Scorer] = {}
        self.router: Router | None = None
        self._restoring: Generator[None, None, None] | None = None
        self._restored = -1  # the partition that `_restoring` is for
        self._committed: dict[TopicPartition, Committed] = {}
        self._lags: set[TopicPartition] = set()
        self._surveyed = 0.0
        self._transaction = Transaction()
        self._topics_read: set[str] = set()  # in this round
        with contextlib.ExitStack() as clients:

            def opened(client: Any) -> Any:
                return clients.enter_context(contextlib.closing(client))

            cluster: Cluster = opened(Cluster(settings))
            topics = prepare(cluster, settings)
            limits = read_limits(settings)
            connect = partial(PartitionReader, settings, cluster, metrics, limits, **RESTORE)
            placement = Placement(topics, cluster, opened(Directory(topics, cluster, connect)))
            ends = Ends(cluster, health.has_failed)
            decoder, memory = LiveDecoder(settings), MemoryBudget(settings, metrics)
            self._schemas = SchemaLookup(settings)
            self.context = Context(
                settings, topics, metrics, cluster, ends, decoder, self._schemas, placement, memory
            )
            committer = Committer(settings, name, topics.batch_bytes, topics.request_bytes)
            self._committer: Committer = opened(committer)
            self._committer.start()
            self._inputs = topics.found[settings.input_topic].partitions
            fetch = min(FETCH_BYTES, ALL_FETCHES_BYTES // self._inputs)
            live = limits._replace(piece_bytes=2 * fetch)
            self._reader: PartitionReader = opened(
                PartitionReader(
                    settings, cluster, metrics, live, max_partition_fetch_bytes=fetch, **LIVE
                )
            )
            restorer = opened(connect())
            self._member: Member = opened(Member(settings, name))
            self._recovery = Recovery(self.context, self._member, restorer)
            self._clients = clients.pop_all()

    def run(self, stop: threading.Event, latest: Latest) -> None:
        """Returns when told to stop, or when the latest settings need other clients."""
        while not stop.is_set():
            settings = latest.settings
            if settings is not self.settings and not changed(self.settings, settings) <= SEAMLESS:
                log.info("Joining the group anew, for the new settings.")
                break
            self.metrics.beat()
            for number in self._member.poll():
                self._release(number)
            if not self._member.generation:
                self.metrics.ready = False
                self._health.waiting()
                continue
            try:
                if settings is not self.settings:
                    self._adopt(settings)
                self._round()
            except TopicChanged as change:
                self._save_before(change)
                raise
        self.metrics.ready = False
        # Its generation is still valid, since the group waits for this worker to form a new one.
        if self._member.generation and self.context.ends.update(list(self._reader.positions)):
            self._checkpoint_all()

    def close(self) -> None:
        self.metrics.ready = False
        for number in {*self.scorers, self._restored} - {SOURCES}:
            self._release(number)
        self.router = None
        self._show_lag()
        self._clients.close()

    def _adopt(self, settings: RunSettings) -> None:
        """Every partition logs the new settings before any of them reads on."""
        self.settings = self.context.settings = settings
        self.context.decoder.configure(settings)
        for number, scorer in self.scorers.items():
            self.metrics.beat()
            scorer.adopt_settings(self._transaction)
            self.context.memory.update(number, scorer.detector.memory())
            self._verify_topics(surveying=False, saving=True)
            scorer.finish(self._transaction)
            self._commit()
        log.info("The new settings are in force.")

    def _round(self) -> None:
        started = time.monotonic()
        self.context.placement.start_round()
        self._follow()
        self._restore(started + RESTORE_SECONDS)
        answered = self.context.ends.update(list(self._follow()))
        self.metrics.ready = answered and self._is_complete() and not self._schemas.stalled
        # 1. Read and score.
        interval = self.settings.commit_interval
        shortest, longest = interval, BACKLOG_INTERVALS * interval
        if any(scorer.checkpointer.under_way for scorer in self.scorers.values()):
            shortest, longest = interval / 10, interval  # The checkpoint's step needs time too.
        self._read(started + shortest)
        while self._behind() and time.monotonic() < started + longest:
            if self._must_pause():
                break
            self._read(time.monotonic() + interval / 10)
        for task in self._tasks():
            task.finish(self._transaction)
        surveying = started >= self._surveyed + SURVEY_SECONDS
        urgent = [scorer for scorer in self.scorers.values() if scorer.checkpointer.urgent]
        saving = [] if urgent else self._waiting_for_checkpoints()
        answered &= self._verify_topics(surveying, bool(urgent or saving))
        for scorer in urgent:
            self._checkpoint_now(scorer)
        for scorer in saving:
            if not scorer.checkpoint(self._transaction) or self._transaction.size >= STEP_BYTES:
                break
        self._commit()
        self._show_lag()
        if answered:
            self._health.working(caught_up=self._is_complete() and not self._behind())
        else:
            self._health.waiting()
        if surveying:
            self._surveyed = started
            for number, scorer in self.scorers.items():
                self.metrics.survey(number, scorer.detector)

    def _waiting_for_checkpoints(self) -> list[Scorer]:
        """In the order in which they get their turn. One checkpoint is finished before the next."""
        scorers = self.scorers.values()
        waiting = [scorer for scorer in scorers if scorer.checkpointer.under_way]
        waiting += [each for each in scorers if each.checkpointer.wanted and each not in waiting]
        due = (scorer for scorer in scorers if scorer.checkpointer.due)
        return waiting or sorted(due, key=lambda scorer: scorer.checkpointer.saved)[:1]

    def _checkpoint_now(self, scorer: Scorer) -> None:
        """Write a whole checkpoint, whose last step joins the round's transaction.

        The steps before are committed here, one by one. They must move no offset, but need one for
        the broker to refuse them from an evicted worker. So they repeat the inbox's.
        """
        inbox, offsets = self.context.topics.routed(scorer.number), None
        while not scorer.checkpoint(self._transaction, earlier := Transaction()):
            offsets = offsets or {inbox: self._member.committed(inbox) or Committed(Position(0))}
            earlier.offsets = offsets
            self._send(earlier)
            self.metrics.beat()

    def _read(self, deadline: float) -> None:
        """Read and score until the deadline, or until the transaction is full."""
        transaction = self._transaction
        if not self._reader.positions:
            time.sleep(max(0, deadline - time.monotonic()))
            return
        while not self._must_pause():
            tasks, seconds = self._follow(), 0.0
            for piece in self._reader.poll(deadline - time.monotonic()):
                started = time.perf_counter()
                self._topics_read.add(piece.partition.topic)
                if not self._schemas.can_read(piece.records):
                    self._reader.put_back(piece)
                elif rest := tasks[piece.partition].take(piece, transaction):
                    self._reader.put_back(rest)
                seconds += (time.perf_counter() - started) * bool(piece.records)
                if self._must_pause():
                    break
            if seconds:
                self.metrics.batch_seconds.observe(seconds)
            if time.monotonic() >= deadline:
                return

    def _must_pause(self) -> bool:
        return self._transaction.full or self.context.memory.reserved

    def _verify_topics(self, surveying: bool, saving: bool) -> bool:
        """Raise if the round rests on a topic that has changed. False if Kafka does not answer.

        A fetch or a write names a topic only by its name. And producers move keys as soon as the
        input gains partitions. So this comes after reading, and before each commit.
        """
        topics, source = self.context.topics, self.settings.input_topic
        used = self._topics_read | {record.topic for record in self._transaction.records}
        names = topics.found.keys() if surveying or saving else used | {source}
        if used or saving:
            found = self.context.cluster.topics(names)
        else:  # nothing is at stake, so an outage need not cost the worker its state
            try:
                found = self.context.cluster.topics_once(names)
            except PASSING:
                return False
        topics.expect(names, found)
        count = found[source].partitions
        if count > topics.partitions and any(s.reads_input for s in self.scorers.values()):
            raise Grown(source)
        for number in range(self._inputs, count):
            log.info("Partition %d of %s is new, and is routed.", number, source)
        self._inputs = max(self._inputs, count)
        self._topics_read.clear()
        return True

    def _save_before(self, change: TopicChanged) -> None:
        """A deleted input cannot be replayed, so store what was learned from it while possible."""
        source = self.settings.input_topic
        # The records of this round may be from the new topic, and then nothing of it may count.
        if change.topic != source or (change.replaced and source in self._topics_read):
            return
        for task in self._tasks():
            task.finish(self._transaction)
        unread = [(p, at.offset) for p, at in self._reader.positions.items() if p.topic == source]
        if lost := sum(self.context.ends.lag(*each) for each in unread):
            self.metrics.gaps.inc(lost)
            log.warning("%d offsets of %s were deleted before they were read.", lost, source)
        self._checkpoint_all(without=source)

    def _checkpoint_all(self, without: str | None = None) -> None:
        """Commit what is left of the round, and then a checkpoint of each partition.

        `without` is a deleted topic, for which Kafka takes no offsets.
        """
        written = self.context.topics.found.keys() - {self.settings.input_topic}
        self.context.topics.expect(written, self.context.cluster.topics(written))
        for scorer in self.scorers.values():
            if scorer.checkpointer.urgent:
                self._checkpoint_now(scorer)
        self._commit(without)
        for scorer in self.scorers.values():
            if scorer.checkpointer.stale:
                self._checkpoint_now(scorer)
                self._commit(without)

    def _commit(self, without: str | None = None) -> None:
        transaction, self._transaction = self._transaction, Transaction()
        transaction.offsets = {p: at for p, at in transaction.offsets.items() if p.topic != without}
        self._send(transaction)

    def _send(self, transaction: Transaction) -> None:
        if transaction.records or not transaction.offsets.items() <= self._committed.items():
            with self.metrics.commit_seconds.time():
                self._committer.commit(transaction, self._member.generation)
            self._committed = transaction.offsets
        # 5. Count what was done, and delete the routed records that a checkpoint has passed.
        for action in transaction.afterwards:
            action()
        if transaction.full:
            transaction.records.clear()
            return_freed_memory()

    def _tasks(self) -> list[Scorer | Router]:
        return [*self.scorers.values(), *filter(None, [self.router])]

    def _follow(self) -> dict[TopicPartition, Scorer | Router]:
        """Read the partitions that the tasks want now. Returns the task that wants each."""
        wanted = {task: task.positions for task in self._tasks()}
        self._reader.follow({p: at for each in wanted.values() for p, at in each.items()})
        held = self._schemas.waiting(self._reader.positions)
        if router := self.router:
            held |= router.paused
            router.count = self._inputs
            # Every home gets the same reports, so any of them can tell how far the others are.
            homes = (scorer.checkpointer.merge for scorer in self.scorers.values() if scorer.routed)
            router.reports = next((merge.reports for merge in homes), {})
        self._reader.hold(held)
        return {partition: task for task, each in wanted.items() for partition in each}

    def _behind(self) -> bool:
        """True if there is more to read at once. A paused source can go on only after a commit."""
        paused, ends = self.router.paused if self.router else (), self.context.ends.stable
        positions = self._reader.positions.items()
        return any(at.offset < ends.get(p, 0) and p not in paused for p, at in positions)

    def _missing(self) -> list[int]:
        """What is owned but not yet at work. The sources come first, as others wait for them."""
        owned = self._member.owned & set(range(self.context.topics.partitions))
        return [SOURCES] * bool(self._unread_sources()) + sorted(owned - self.scorers.keys())

    def _unread_sources(self) -> list[int]:
        """The partitions of the input that this worker should be routing, and is not."""
        if not any(scorer.routed for scorer in self.scorers.values()):
            return []
        topics, read = self.context.topics, self.router.sources if self.router else ()
        own = (n for n in range(self._inputs) if n % topics.partitions in self._member.owned)
        return [number for number in own if topics.input(number) not in read]

    def _is_complete(self) -> bool:
        """A worker that only waits for others to be upgraded counts, or they never would be."""
        return self._missing() in ([], [SOURCES] * self._recovery.awaits_upgrade)

    def _restorable(self) -> list[int]:
        memory = self.context.memory
        return [n for n in self._missing() if n == SOURCES or memory.may_restore(n)]

    def _restore(self, deadline: float) -> None:
        """Go on with taking up partitions, one after another, until the deadline."""
        # The sources may have to wait for other workers, so they get one try in each round.
        tried = set()
        while not self._transaction.full:
            if not self._restoring:
                if not (untried := [n for n in self._restorable() if n not in tried]):
                    break
                self._restored = untried[0]
                self._restoring = self._recover(self._restored)
            tried.add(self._restored)
            try:
                if any(time.monotonic() >= deadline for _ in self._restoring):
                    break
            except NoRoom as error:
                self.context.memory.postpone(self._restored, *error.args)
            self._restoring = None
        if self._transaction.offsets:  # A checkpoint must be stored before the next one begins.
            self._verify_topics(surveying=False, saving=True)
            self._commit()
        self.context.memory.restoring(any(number != SOURCES for number in self._restorable()))

    def _recover(self, number: int) -> Generator[None, None, None]:
        self._member.fence_departed(self.context.cluster)
        if number == SOURCES:
            if found := (yield from self._recovery.sources(self._unread_sources())):
                self.router = self.router or Router(self.context, found[0], self._inputs)
                self.router.sources |= {source.partition: source for source in found[1]}
        else:
            scorer = self.scorers[number] = yield from self._recovery.scorer(number)
            self._recovery.start(scorer, self._transaction)
            self.context.memory.restored(number, scorer.detector.memory())
            if scorer.checkpointer.urgent:  # A new detector is still empty, so this is quick.
                self._checkpoint_now(scorer)

    def _release(self, number: int) -> None:
        if self.scorers.pop(number, None):
            log.info("Partition %d is released.", number)
        if self.router:
            self.router.release(number)
        if self._restored in (number, SOURCES):
            self._restoring = None
        self.context.placement.release(number)
        self.context.memory.release(number)
        self.metrics.release(number)

    def _show_lag(self) -> None:
        positions = self.router.positions if self.router else {}
        positions |= {p: at for each in self.scorers.values() for p, at in each.unscored.items()}
        for partition in self._lags | positions.keys():
            at = positions.get(partition)
            lag = self.context.ends.lag(partition, at.offset) if at else None
            self.metrics.lag(partition.topic, partition.partition, lag)
        self._lags = set(positions)
