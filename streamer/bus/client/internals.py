"""Every private name of kafka-python that streamer relies on, each with the reason for it.

A new release of kafka-python may change any of them. A test in tests/bus/client says which.
"""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

from kafka import TopicPartition
from kafka.consumer.fetcher import Fetcher
from kafka.errors import KafkaConnectionError
from kafka.net.compat import KafkaNetClient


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


def limit_requests(producer: Any, size: int) -> None:
    """Put at most so many bytes of batches in one request, unless a single batch is larger.

    The public `max_request_size` would also refuse any single record of that size.
    """
    producer._sender.config["max_request_size"] = size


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
