"""One round's output, and how it is committed: all of it, or none."""

import contextlib
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from kafka import TopicPartition
from kafka.errors import KafkaError, KafkaTimeoutError, MessageSizeTooLargeError

from streamer.bus.client import assembly, connection, internals
from streamer.bus.client.assembly import Outgoing as Outgoing
from streamer.bus.client.assembly import OutgoingBatch, Parcel
from streamer.bus.client.positions import Committed
from streamer.config.service import ServiceSettings
from streamer.errors import StreamerError

RECORD_BYTES = 8 << 20  # the most that one record of the service's own topics holds
REQUEST_BYTES = 1_000_000  # Azure Event Hubs hangs up on a request that is 5% larger
BATCH_BYTES = 490_000  # so that two fit in a request, and one in a worker's fetch
ROUND_BYTES = 64 << 20  # of output in memory, after which a round ends early
ROUND_POINTS = 2_000_000  # one event can close thousands of buckets
OBJECT_BYTES = 250  # that Python needs for a record, beside its value
FLUSH_BYTES = 16 << 20  # that may await acknowledgement: the client has no bound of its own
STEP_SECONDS = 20.0


class WriteRefused(KafkaError):  # type: ignore[misc]
    """A broker has answered a write with an error."""


@dataclass
class Transaction:
    """Gathered in memory, so that Kafka holds it open only while it is being written."""

    records: list[Outgoing | Parcel] = field(default_factory=list)
    offsets: dict[TopicPartition, Committed] = field(default_factory=dict)
    afterwards: list[Callable[[], object]] = field(default_factory=list)  # run once committed
    size: int = 0  # the bytes that it holds, or will hold once urgent checkpoints are added
    points: int = 0  # that were scored for it

    def add(self, records: Iterable[Outgoing | Parcel]) -> None:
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
        self._batch_bytes = min(batch_bytes, request_bytes)
        self._producer = connection.producer(
            settings,
            transactional_id=name,
            transaction_timeout_ms=int(settings.transaction_timeout * 1000),
            batch_size=self._batch_bytes,
            max_request_size=request_bytes,  # A single batch that is larger is still sent.
            max_block_ms=int(STEP_SECONDS * 1000),
            retry_backoff_ms=10,  # the broker often needs a moment to finish the last transaction
        )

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

    def _write(self, records: list[Outgoing | Parcel]) -> None:
        sent: deque[internals.SentBatch] = deque()
        size = 0
        for batch in _in_turn(records, self._batch_bytes):
            try:
                sent.append(internals.SentBatch(self._producer, batch))
            except KafkaError:  # It takes no batch once one has failed, and that one has the cause.
                while sent:
                    self._confirm_oldest(sent)
                raise
            size += batch.size_in_bytes()
            while size > FLUSH_BYTES:
                size -= self._confirm_oldest(sent)
        while sent:
            self._confirm_oldest(sent)

    def _confirm_oldest(self, sent: deque[internals.SentBatch]) -> int:
        """Wait until the first batch is written, and return its size.

        Each must be seen to succeed, since the client would commit even if one had failed.
        """
        deadline = time.monotonic() + self._seconds
        oldest = sent.popleft()
        if unwritten := oldest.first_unwritten(deadline):
            others = filter(None, [each.first_unwritten(deadline) for each in sent])
            raise _failure([unwritten, *others])
        return int(oldest.records.size_in_bytes())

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


def _in_turn(records: list[Outgoing | Parcel], batch_bytes: int) -> Iterator[OutgoingBatch]:
    """A batch for each partition in turn, since a partition has only one on its way at a time."""
    queues = defaultdict(list)
    for record in records:
        queues[record.topic, record.partition].append(record)
    turns = deque(assembly.batches(queue, batch_bytes) for queue in queues.values())
    while turns:
        if batch := next(turn := turns.popleft(), None):
            turns.append(turn)
            yield batch


def _size(record: Outgoing | Parcel) -> int:
    if isinstance(record, Parcel):
        return OBJECT_BYTES + record.size
    size = OBJECT_BYTES + len(record.key or b"") + len(record.value or b"")
    for name, text in record.headers or ():
        size += OBJECT_BYTES + len(name) + len(text)
    return size


def _failure(unwritten: list[internals.Unwritten]) -> Exception:
    """Once a record has failed, so do all that wait to be sent. This finds the one at fault."""
    tried = [each for each in unwritten if each.was_sent and each.error]
    if too_large := [each for each in tried if isinstance(each.error, MessageSizeTooLargeError)]:
        size, topic = max((each.size, each.partition.topic) for each in too_large)
        return StreamerError(
            f"The topic {topic!r} refuses a record of {size:,} bytes as too large. "
            "Raise its max.message.bytes. The service then goes on from where it stopped."
        )
    first = (tried or [each for each in unwritten if each.error] or unwritten)[0]
    where = f"{first.partition.topic}[{first.partition.partition}]"
    if first.error and not isinstance(first.error, KafkaTimeoutError):
        return WriteRefused(f"a write to {where} failed with {first.error}")
    cause = first.error or "no acknowledgement"
    return KafkaTimeoutError(f"a write to {where} failed with {cause}")  # type: ignore[no-any-return]
