"""One round's output, and how it is committed: all of it, or none."""

import contextlib
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from kafka import OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaError, KafkaTimeoutError

from streamer.bus.client import connection
from streamer.bus.client.topics import RECORD_BYTES
from streamer.config.service import ServiceSettings

FLUSH_BYTES = 16 << 20  # the client's send buffer has no bound of its own
STEP_SECONDS = 20.0


class Message(NamedTuple):
    topic: str
    partition: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes]] | None = None


@dataclass
class Transaction:
    """Gathered in memory, so that Kafka holds it open only while it is being written."""

    messages: list[Message] = field(default_factory=list)
    offsets: dict[TopicPartition, int] = field(default_factory=dict)
    afterwards: list[Callable[[], object]] = field(default_factory=list)


class Committer:
    """After any failure it is of no further use: the client would carry stale offsets over."""

    def __init__(self, settings: ServiceSettings, name: str) -> None:
        self._seconds = min(STEP_SECONDS, settings.transaction_timeout)
        self._producer = connection.producer(
            settings,
            transactional_id=name,
            transaction_timeout_ms=int(settings.transaction_timeout * 1000),
            max_request_size=RECORD_BYTES,
            max_block_ms=int(STEP_SECONDS * 1000),
            linger_ms=1000,  # `flush` ends the wait
            retry_backoff_ms=10,  # the broker often needs a moment to finish the last transaction
        )

    def start(self) -> None:
        """This also aborts whatever an earlier producer of the same name left open."""
        self._producer.init_transactions()

    def commit(self, transaction: Transaction, generation: Any) -> None:
        """Steps 2 to 4 of docs/guarantees.md. The worker takes steps 1 and 5."""
        producer = self._producer
        offsets = {
            p: OffsetAndMetadata(offset, "", -1) for p, offset in transaction.offsets.items()
        }
        # 2. Write alerts, dead letters, routed events and state, and see each acknowledged.
        producer.begin_transaction()
        self._write(transaction.messages)
        # 3. Add the offsets. The broker refuses them from a worker that has lost its partitions.
        self._limit(producer.send_offsets_to_transaction, offsets, generation)
        # 4. Commit.
        self._limit(producer.commit_transaction)

    def close(self) -> None:
        with contextlib.suppress(KafkaError):
            self._producer.close(timeout=0)
        self._producer._sender.force_close()  # `close` gives up early if anything is unsent

    def _write(self, messages: Iterable[Message]) -> None:
        send, sent, size = self._producer.send, [], 0
        for topic, partition, key, value, headers in messages:
            sent.append(send(topic, value, key, headers, partition))
            size += len(value or b"")
            if size > FLUSH_BYTES:
                self._confirm(sent)
                sent, size = [], 0
        self._confirm(sent)

    def _confirm(self, sent: list[Any]) -> None:
        """The client would commit even though a record had failed."""
        self._producer.flush(self._seconds)
        for future in sent:
            if not future.succeeded():
                future.get(self._seconds)

    def _limit(self, call: Callable[..., object], *arguments: Any) -> None:
        """The client's transactional calls have no timeout."""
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
