"""One round's output, and how it is committed: all of it, or none."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from kafka import TopicPartition
from kafka.errors import KafkaError, KafkaTimeoutError, MessageSizeTooLargeError, UnknownError

from streamer.bus.client import connection, internals
from streamer.bus.client.positions import Committed
from streamer.config.service import ServiceSettings
from streamer.errors import StreamerError

RECORD_BYTES = 8 << 20  # the most that one record of the service's own topics holds
REQUEST_BYTES = 1_000_000  # Azure Event Hubs hangs up on a request that is 5% larger
BATCH_BYTES = 256 << 10
ROUND_BYTES = 64 << 20  # of output in memory, after which a round ends early
ROUND_POINTS = 2_000_000  # one event can close thousands of buckets
OBJECT_BYTES = 250  # that Python needs for a record, beside its value
FLUSH_BYTES = 16 << 20  # the client's send buffer has no bound of its own
STEP_SECONDS = 20.0


class WriteRefused(KafkaError):  # type: ignore[misc]
    """A broker has answered a write with an error."""


class Outgoing(NamedTuple):
    """A record to be written. In a compacted topic, a value of None deletes the key."""

    topic: str
    partition: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes]] | None = None


@dataclass
class Transaction:
    """Gathered in memory, so that Kafka holds it open only while it is being written."""

    records: list[Outgoing] = field(default_factory=list)
    offsets: dict[TopicPartition, Committed] = field(default_factory=dict)
    afterwards: list[Callable[[], object]] = field(default_factory=list)  # run once committed
    size: int = 0  # the bytes that it holds, or will hold once urgent checkpoints are added
    points: int = 0  # that were scored for it

    def add(self, records: Iterable[Outgoing]) -> None:
        added = list(records)
        self.records += added
        self.size += sum([_size(record) for record in added])

    @property
    def full(self) -> bool:
        """True if the round should end, so that its memory and its time stay bounded."""
        return self.size >= ROUND_BYTES or self.points >= ROUND_POINTS


class Committer:
    """Writes transactions. Replace it after any failure, or the client would reuse old offsets."""

    def __init__(
        self,
        settings: ServiceSettings,
        name: str,
        batch_bytes: int = BATCH_BYTES,
        request_bytes: int = REQUEST_BYTES,
    ) -> None:
        self._seconds = min(STEP_SECONDS, settings.transaction_timeout)
        self._producer = connection.producer(
            settings,
            transactional_id=name,
            transaction_timeout_ms=int(settings.transaction_timeout * 1000),
            batch_size=min(batch_bytes, BATCH_BYTES),
            max_request_size=RECORD_BYTES,
            max_block_ms=int(STEP_SECONDS * 1000),
            linger_ms=1000,  # `flush` ends the wait
            retry_backoff_ms=10,  # the broker often needs a moment to finish the last transaction
        )
        internals.limit_requests(self._producer, request_bytes)

    def start(self) -> None:
        """This also aborts whatever an earlier producer of the same name left open."""
        self._producer.init_transactions()

    def commit(self, transaction: Transaction, generation: Any) -> None:
        """Steps 2 to 4 of docs/guarantees.md. The worker takes steps 1 and 5."""
        producer = self._producer
        offsets = {partition: each.stored() for partition, each in transaction.offsets.items()}
        # 2. Write alerts, dead letters, routed events and state, and see each acknowledged.
        producer.begin_transaction()
        self._write(transaction.records)
        # 3. Add the offsets. The broker refuses them from a worker that has lost its partitions.
        self._limit(producer.send_offsets_to_transaction, offsets, generation)
        # 4. Commit.
        self._limit(producer.commit_transaction)

    def close(self) -> None:
        with contextlib.suppress(KafkaError):
            self._producer.close(timeout=0)
        internals.abandon(self._producer)

    def _write(self, records: list[Outgoing]) -> None:
        send, size = self._producer.send, 0
        sent: list[tuple[Any, Outgoing]] = []
        try:
            for record in records:
                topic, partition, key, value, headers = record
                sent.append((send(topic, value, key, headers, partition), record))
                size += len(value or b"") + OBJECT_BYTES
                if size > FLUSH_BYTES:
                    waiting, sent, size = sent, [], 0
                    self._confirm(waiting)
        finally:  # `send` raises once an earlier record has failed, and that one knows the cause
            self._confirm(sent)

    def _confirm(self, sent: list[tuple[Any, Outgoing]]) -> None:
        """See that each record was written, since the client would commit even if one failed."""
        deadline = time.monotonic() + self._seconds
        while sent and time.monotonic() < deadline:
            # The client raises UnknownError when it has split a batch that was too large.
            with contextlib.suppress(UnknownError, KafkaTimeoutError):
                self._producer.flush(self._seconds)
                break
        if unsent := [pair for pair in sent if not pair[0].succeeded()]:
            # Once a record has failed, so do all later ones, with an error that says less.
            causes = [pair for pair in unsent if _too_large(pair[0])]
            causes += [pair for pair in unsent if pair[0].failed()]
            raise _failure(*(causes or unsent)[0])

    def _limit(self, call: Callable[..., object], *arguments: Any) -> None:
        """Make one of the client's transactional calls, which have no timeout of their own."""
        result: Future[object] = Future()

        def attempt() -> None:
            try:
                result.set_result(call(*arguments))
            except Exception as error:
                result.set_exception(error)

        threading.Thread(target=attempt, daemon=True).start()
        try:
            result.result(self._seconds)
        except TimeoutError:
            raise KafkaTimeoutError(f"no answer to a commit in {self._seconds:g} s") from None


def _size(record: Outgoing) -> int:
    size = OBJECT_BYTES + len(record.key or b"") + len(record.value or b"")
    for name, text in record.headers or ():
        size += OBJECT_BYTES + len(name) + len(text)
    return size


def _too_large(future: Any) -> bool:
    return isinstance(future.exception, MessageSizeTooLargeError)


def _failure(future: Any, record: Outgoing) -> Exception:
    if _too_large(future):
        size = len(record.key or b"") + len(record.value or b"")
        return StreamerError(
            f"The topic {record.topic!r} refuses a record of {size:,} bytes as too large. "
            "Raise its max.message.bytes. The service then goes on from where it stopped."
        )
    where = f"{record.topic}[{record.partition}]"
    if future.failed() and not isinstance(future.exception, KafkaTimeoutError):
        return WriteRefused(f"a write to {where} failed with {future.exception}")
    cause = future.exception or "no acknowledgement"
    return KafkaTimeoutError(f"a write to {where} failed with {cause}")  # type: ignore[no-any-return]
