"""A worker's life in its group, from joining to the first failure or a clean stop."""

import contextlib
import logging
import threading
import time
from collections.abc import Generator
from typing import Any

from kafka import TopicPartition
from kafka.errors import KafkaError

from streamer.bus.client import connection
from streamer.bus.client.member import Member
from streamer.bus.client.reader import Ends, Reader
from streamer.bus.client.topics import prepare
from streamer.bus.routing.router import Router
from streamer.bus.runtime.context import Context
from streamer.bus.runtime.intake import Intake
from streamer.bus.runtime.recovery import Recovery
from streamer.bus.runtime.scorer import Scorer
from streamer.bus.runtime.transaction import Committer, Transaction
from streamer.config.settings import Settings
from streamer.metrics import Metrics

log = logging.getLogger(__name__)
BACKLOG_INTERVALS = 5
RESTORE_SECONDS = 0.2  # of each round
SURVEY_SECONDS = 1.0
PATIENCE_SECONDS = 5.0
LIVE = {"fetch_max_wait_ms": 50, "fetch_max_bytes": 2 << 20, "max_partition_fetch_bytes": 1 << 19}
RESTORE = {"fetch_max_wait_ms": 10, "max_partition_fetch_bytes": 2 << 20}


class Grown(KafkaError):  # type: ignore[misc]
    """The round may have scored a series in the wrong partition, so it must not be committed."""


class Worker:
    """After a failure its memory may be ahead of Kafka, so it is discarded whole."""

    def __init__(self, settings: Settings, metrics: Metrics, name: str, again: bool) -> None:
        self.settings, self.metrics = settings, metrics
        self.scorers: dict[int, Scorer] = {}
        self.router: Router | None = None
        self._restoring: Generator[None, None, None] | None = None
        self._restored = -1  # the partition that this is for
        self._committed: dict[TopicPartition, int] = {}
        self._lags: set[TopicPartition] = set()
        self._surveyed, self._began, self._patience = 0.0, time.time(), PATIENCE_SECONDS
        self._transaction = Transaction()
        with contextlib.ExitStack() as clients:

            def opened(client: Any) -> Any:
                return clients.enter_context(contextlib.closing(client))

            admin = opened(connection.admin(settings))
            topics, ends = prepare(admin, settings), opened(Ends(settings, again))
            self.context = Context(settings, topics, metrics, Intake(settings), ends, admin)
            self._committer: Committer = opened(Committer(settings, name))
            self._committer.start()
            self._reader: Reader = opened(Reader(settings, metrics, **LIVE))
            restorer = opened(Reader(settings, metrics, **RESTORE))
            self._member: Member = opened(Member(settings, name))
            self._recovery = Recovery(self.context, self._member, restorer)
            self._clients = clients.pop_all()

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            self.metrics.beat()
            for number in self._member.poll():
                self._release(number)
            if self._member.generation:
                self._round()
            else:
                self.metrics.ready = False
            self._report_outage()
        self.metrics.ready = False
        # It keeps its last generation: the group cannot form a new one until this worker answers.
        if self._member.generation and self.context.ends.update(list(self._reader.positions)):
            for task in self._tasks():
                if task.stale:
                    task.checkpoint(self._transaction)
                    self._commit()

    def close(self) -> None:
        self.metrics.ready = False
        for number in [*self.scorers, self._restored]:
            self._release(number)
        self._show_lag()
        self._clients.close()

    def _round(self) -> None:
        started = time.monotonic()
        self._follow()
        self._restore(started + RESTORE_SECONDS)
        answered = self.context.ends.update(list(self._follow()))
        self.metrics.ready = answered and not self._missing()
        # 1. Read and score.
        interval = self.settings.commit_interval
        busy = self._read(started + interval)
        while self._behind() and time.monotonic() < started + BACKLOG_INTERVALS * interval:
            busy |= self._read(time.monotonic() + interval / 10)
        surveying = started >= self._surveyed + SURVEY_SECONDS
        if answered and (busy or surveying):
            self._count_partitions()
        for task in self._tasks():
            task.finish(self._transaction)
        scorers = self.scorers.values()
        # One at a time, to keep transactions short.
        for scorer in [s for s in scorers if s.urgent] or [s for s in scorers if s.due][:1]:
            scorer.checkpoint(self._transaction)
        self._commit()
        self._show_lag()
        if surveying:
            self._surveyed = started
            for number, scorer in self.scorers.items():
                self.metrics.survey(number, scorer.detector)

    def _read(self, deadline: float) -> bool:
        """Whether any record came."""
        reader, busy = self._reader, False
        if not reader.positions:
            time.sleep(max(0, deadline - time.monotonic()))
            return False
        while True:
            sources = self._follow()
            polled = reader.poll(deadline - time.monotonic())
            started = time.perf_counter()
            for source, task in sources.items():
                task.take(source, polled.get(source), reader.positions[source], self._transaction)
                task.urgent |= source in reader.jumped
            reader.jumped.clear()
            if self.router:
                self.router.relieve(self._transaction)
            if polled:
                self.metrics.batch_seconds.observe(time.perf_counter() - started)
                busy = True
            if time.monotonic() >= deadline:
                return busy

    def _commit(self) -> None:
        transaction, self._transaction = self._transaction, Transaction()
        if transaction.messages or not transaction.offsets.items() <= self._committed.items():
            with self.metrics.commit_seconds.time():
                self._committer.commit(transaction, self._member.generation)
            self._committed = transaction.offsets
        # 5. Count what was done, and delete the routed records that a checkpoint has passed.
        for action in transaction.afterwards:
            action()

    def _tasks(self) -> list[Scorer | Router]:
        return [*self.scorers.values(), *filter(None, [self.router])]

    def _follow(self) -> dict[TopicPartition, Scorer | Router]:
        """Read what the tasks want now, and say which wants each partition."""
        offsets = {task: task.offsets for task in self._tasks()}
        self._reader.follow({p: offset for each in offsets.values() for p, offset in each.items()})
        if self.router:
            for partition, source in self.router.sources.items():
                self._reader.hold(partition, self.router.full(source))
        return {partition: task for task, each in offsets.items() for partition in each}

    def _behind(self) -> bool:
        positions, ends = self._reader.positions, self.context.ends.offsets
        return any(offset < ends.get(partition, 0) for partition, offset in positions.items())

    def _missing(self) -> list[int]:
        """Partitions that are owned but not yet at work. The router counts as part of 0."""
        owned = self._member.owned & set(range(self.context.topics.partitions))
        unrouted = 0 in self.scorers and self.scorers[0].at.routed and not self.router
        return sorted(owned - self.scorers.keys()) + [0] * unrouted

    def _restore(self, deadline: float) -> None:
        while self._restoring or self._missing():
            if not self._restoring:
                self._restored = self._missing()[0]
                self._restoring = self._recover(self._restored)
            for _ in self._restoring:
                if time.monotonic() >= deadline:
                    return
            self._restoring = None
            if self._missing() == [self._restored]:  # the router awaits other workers
                return

    def _recover(self, number: int) -> Generator[None, None, None]:
        self._member.fence_departed(self.context.admin)
        if number in self.scorers:
            self.router = yield from self._recovery.router()
        else:
            scorer = self.scorers[number] = yield from self._recovery.scorer(number)
            scorer.adopt_settings(self._transaction)
            if not scorer.at.routed and (cause := self._recovery.cause_to_route()):
                scorer.start_routing(cause, self._transaction)
        if self.router:
            self._count_partitions()

    def _count_partitions(self) -> None:
        """Producers move keys as soon as the input grows, so this precedes each commit."""
        settings, topics = self.settings, self.context.topics
        try:
            count = connection.partition_count(
                self.context.admin, settings.input_topic, "input_topic"
            )
        except KafkaError:
            return
        while self.router and (number := len(self.router.sources)) < count:
            log.info("Partition %d of %s is new, and is routed.", number, settings.input_topic)
            self.router.sources[topics.input(number)] = self._recovery.source(number)
        direct = [scorer for scorer in self.scorers.values() if not scorer.at.routed]
        if count > topics.partitions and direct:
            raise Grown(f"{settings.input_topic} has gained partitions")

    def _release(self, number: int) -> None:
        if self.scorers.pop(number, None):
            log.info("Partition %d is released.", number)
        if number == 0:
            self.router = None
        if number == self._restored:
            self._restoring = None
        self.metrics.release(number)

    def _report_outage(self) -> None:
        """The clients reconnect by themselves, with backoff. Each line waits twice as long."""
        waited = time.time() - max(self.context.ends.time, self._began)
        if waited >= self._patience:
            log.warning("Waiting for Kafka or for the group, for %d s so far.", waited)
            self._patience = 2 * waited
        elif waited < PATIENCE_SECONDS < self._patience:
            log.info("Kafka answers again.")
            self._patience = PATIENCE_SECONDS

    def _show_lag(self) -> None:
        ends = self.context.ends.offsets
        offsets = {p: offset for task in self._tasks() for p, offset in task.offsets.items()}
        for partition in self._lags | offsets.keys():
            offset = offsets.get(partition)
            lag = None if offset is None else max(0, ends.get(partition, 0) - offset)
            self.metrics.lag(partition.topic, partition.partition, lag)
        self._lags = set(offsets)
