"""Every private name of kafka-python that streamer relies on, each with the reason for it.

A new release of kafka-python may change any of them. A test in tests/bus/client says which.
"""

import contextlib
import time
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from kafka import TopicPartition
from kafka.consumer.fetcher import Fetcher
from kafka.errors import KafkaConnectionError
from kafka.net.compat import KafkaNetClient
from kafka.producer.future import FutureRecordMetadata
from kafka.producer.producer_batch import ProducerBatch

if TYPE_CHECKING:  # Importing it would load numba, which commands such as `tail` have no use for.
    from streamer.bus.client.assembly import OutgoingBatch

RECEIVE_BYTES = 1 << 20


class Fetched(NamedTuple):
    """One partition's part of a fetch response."""

    data: bytes  # record batches, still compressed, of which the last may be cut off
    aborted: list[tuple[int, int]]  # the first offset and the producer of aborted transactions


def fetch_raw(consumer: Any, next_offset: Callable[[bytes], int | None]) -> None:
    """Make `poll` return a `Fetched` for each partition, in place of its records.

    kafka-python spends more time on making an object of each record than the detector does on
    scoring it, and it decompresses a whole fetch at once, however large that gets. `next_offset`
    finds where the following fetch starts, or gives None if the data holds no whole batch.
    """

    class RawRecords(Fetcher.PartitionRecords):  # type: ignore[misc]
        def _unpack_records(self, partition: TopicPartition, records: Any, *_: Any) -> Any:
            if (offset := next_offset(records._buffer)) is not None:
                self.next_fetch_offset = offset
                self.bytes_read = len(records._buffer)  # which sends it to the back of the queue
                aborted = [(t.first_offset, t.producer_id) for t in self.aborted_transactions]
                yield Fetched(records._buffer, aborted)
            self.drain()

        def _maybe_skip_record(self, record: Any) -> bool:
            return False

    consumer._fetcher.PartitionRecords = RawRecords


def fetch_ahead(consumer: Any) -> None:
    """Ask for the next records now, so that the broker reads them while these are scored.

    `poll` does that only if it did not have to wait, and having waited once it always does.
    """
    consumer._fetcher.send_fetches()


def receive_in_bulk(consumer: Any) -> None:
    """Take a response from a plain socket in large parts.

    kafka-python asks for 4 KiB at a time, and must win back the interpreter's lock after each.
    """
    manager = consumer._manager
    build = manager._build_transport

    async def build_transport(*arguments: Any, **options: Any) -> Any:
        transport = await build(*arguments, **options)
        sock, usual = transport._sock, transport._sock_recv

        def receive() -> Any:
            with contextlib.suppress(OSError):
                if data := sock.recv(RECEIVE_BYTES):
                    return data, None
            return usual()  # It deals with errors, and with the end of the connection.

        transport._sock_recv = receive
        return transport

    if not manager.ssl_enabled:  # TLS gives no more than one of its own records at a time.
        manager._build_transport = build_transport


def mend_fetching(consumer: Any) -> None:
    """Mend two faults of a consumer that parses records itself.

    It forgets its leader epoch after an empty fetch, and then cannot tell where a truncated log
    diverges. And it raises on the empty control batches that compaction leaves behind.
    """
    states = consumer._subscription

    class MendedRecords(Fetcher.PartitionRecords):  # type: ignore[misc]
        def __init__(self, offset: int, partition: TopicPartition, *rest: Any, **options: Any):
            super().__init__(offset, partition, *rest, **options)
            self.leader_epoch = states.assignment[partition].position.leader_epoch

        def _contains_abort_marker(self, batch: Any) -> bool:
            return bool(batch.records_count and super()._contains_abort_marker(batch))

    consumer._fetcher.PartitionRecords = MendedRecords


def known_topic(consumer: Any, topic: str) -> tuple[Any, int]:
    """The topic's id and its count of partitions (0 if absent), from the consumer's metadata.

    No public call gives the id, and `partitions_for_topic` blocks while the topic is absent.
    """
    cluster = consumer._cluster
    return cluster.topic_id(topic), len(cluster.partitions_for_topic(topic) or ())


def metadata_age(consumer: Any) -> float:
    """The seconds since a broker last sent metadata. No public call tells that it is cut off."""
    return time.monotonic() - float(consumer._cluster._last_successful_refresh_ms) / 1000


def set_password(consumer: Any, password: str | None) -> None:
    """Use this for further connections. The client takes a password only when it is made."""
    consumer._manager.config["sasl_plain_password"] = password


def join_group(consumer: Any, seconds: float) -> bool:
    """Take part in a rebalance, if there is one. False means that it is still going on.

    The public `poll` would also fetch, and it sends a join again if the first one ended between
    two short polls, so that a group never settles.
    """
    return bool(consumer._coordinator.poll(timeout_ms=seconds * 1000))


def request_rejoin(consumer: Any) -> None:
    """Start a rebalance, for which there is no public call."""
    consumer._coordinator.request_rejoin()


def send(admin: Any, requests: dict[int, Any], seconds: float) -> list[Any]:
    """Send each broker its request, all at once, and return the responses.

    The admin client has no call for the end of a leader epoch. Its call for offsets fetches
    metadata every time, and the consumer's never learns that a leader has moved.
    """
    manager = admin._manager

    async def exchange() -> list[Any]:
        sent = [manager.send(request, node_id=broker) for broker, request in requests.items()]
        return [await manager.wait_for(future, seconds * 1000) for future in sent]

    return list(manager.run(exchange))


class Unwritten(NamedTuple):
    """A record that the broker has not acknowledged."""

    partition: TopicPartition
    size: int  # of its key and value
    error: Exception | None  # None if the time ran out first
    was_sent: bool  # False if its batch never left the client


class SentBatch(ProducerBatch):  # type: ignore[misc]
    """Puts a finished batch in the queue of a transactional producer, as `send` does for a record.

    `send` costs many times as much for each record as all the rest of its way to the broker. From
    the queue on, the client treats this batch as one of its own. It adds the partition to the
    transaction, numbers the batch, sends it again to a new leader, and splits it if too large.
    """

    def __init__(self, producer: Any, batch: "OutgoingBatch") -> None:
        super().__init__(partition := TopicPartition(batch.topic, batch.partition), batch)
        del self._record_futures  # The property below takes its place.
        self._first = self._future(0)
        producer.partitions_for(batch.topic)  # which waits for the topic's metadata
        producer._transaction_manager.maybe_add_partition_to_transaction(partition)
        queues = producer._accumulator
        with queues._tp_lock(partition):
            queues._batches[partition].append(self)
            queues._incomplete.add(self)
        producer._sender.wakeup()

    def first_unwritten(self, deadline: float) -> Unwritten | None:
        """Wait for the broker's answers. None means that it has acknowledged every record."""
        for place, future in enumerate(self._awaited()):
            with contextlib.suppress(Exception):  # The future keeps its error.
                future.get(max(0, deadline - time.monotonic()))
            if not future.succeeded():
                size, was_sent = self.records.record_bytes(place), self.drained is not None
                return Unwritten(self.topic_partition, size, future.exception, was_sent)
        return None

    def _awaited(self) -> Iterator[Any]:
        """The first record stands for all, unless the batch was split before that was done."""
        yield self._first
        yield from vars(self).get("_record_futures", [])[1:]

    @cached_property
    def _record_futures(self) -> list[Any]:
        """The client asks for these only when it splits the batch, to hand them to the parts."""
        return [self._first, *map(self._future, range(1, self.record_count))]

    def _future(self, place: int) -> Any:
        return FutureRecordMetadata(self.produce_future, place, None, None, -1, -1, -1)


def abandon(producer: Any) -> None:
    """Stop the producer's thread. `close` raises before it does that, if anything is unsent."""
    producer._sender.force_close()


class _MendedNetClient(KafkaNetClient):  # type: ignore[misc]
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        # The clients' own `allow_auto_create_topics` never gets this far. Most brokers would then
        # bring back a deleted topic for them, with one partition and the wrong settings.
        self.cluster.config["allow_auto_create_topics"] = False

    def await_ready(self, node_id: Any, timeout_ms: int = 30_000) -> bool:
        """Answer False rather than raise, when a broker has gone away.

        The producer handles both, but after an exception it drops the request that it was about to
        send. A commit would then hang whenever its coordinator is restarted.
        """
        try:
            return bool(super().await_ready(node_id, timeout_ms))
        except KafkaConnectionError:
            return False


class NetworkHandle:
    """Given to a client as `kafka_client`, it keeps hold of the client's network thread.

    A client that cannot connect raises from its constructor, and leaves that thread running.
    """

    def __call__(self, **options: Any) -> Any:
        self._network = _MendedNetClient(**options)
        return self._network

    def close(self) -> None:
        self._network.close()
