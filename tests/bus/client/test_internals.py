"""The private names of kafka-python that `bus/client/internals.py` relies on are still there."""

import contextlib
import inspect
import re
from operator import attrgetter
from types import SimpleNamespace

import pytest
from kafka.consumer.fetcher import Fetcher
from kafka.net.transport import KafkaTCPTransport
from kafka.producer.producer_batch import ProducerBatch
from kafka.record import MemoryRecords

from streamer.bus.client import connection, internals
from streamer.config.kafka import KafkaSettings
from tests.servers import ROOT

NAMES = [
    "admin._manager.run",
    "admin._manager.send",
    "admin._manager.wait_for",
    "batch._record_futures",
    "batch.drained",
    "batch.produce_future",
    "consumer._cluster._last_successful_refresh_ms",
    "consumer._cluster.config",
    "consumer._cluster.partitions_for_topic",
    "consumer._cluster.topic_id",
    "consumer._coordinator.poll",
    "consumer._coordinator.request_rejoin",
    "consumer._fetcher.PartitionRecords",
    "consumer._fetcher.send_fetches",
    "consumer._manager._build_transport",
    "consumer._manager.config",
    "consumer._manager.ssl_enabled",
    "consumer._subscription.assignment",
    "fetched._contains_abort_marker",
    "fetched._maybe_skip_record",
    "fetched._unpack_records",
    "fetched.aborted_transactions",
    "fetched.bytes_read",
    "fetched.drain",
    "fetched.leader_epoch",
    "fetched.next_fetch_offset",
    "producer._accumulator._batches",
    "producer._accumulator._incomplete.add",
    "producer._accumulator._tp_lock",
    "producer._sender._client.await_ready",
    "producer._sender.force_close",
    "producer._sender.wakeup",
    "producer._transaction_manager.maybe_add_partition_to_transaction",
    "records._buffer",
    "transport._sock",
    "transport._sock_recv",
]
PRIVATE = re.compile(r"(?<!\bself)\.(_[a-z]\w*)")


@pytest.fixture(scope="module")
def clients(kafka):
    settings, records = KafkaSettings(bootstrap_servers=kafka.bootstrap), MemoryRecords(b"")
    with contextlib.ExitStack() as stack:
        opened = {
            connect.__name__: stack.enter_context(contextlib.closing(connect(settings)))
            for connect in (connection.admin, connection.consumer, connection.producer)
        }
        fetched = Fetcher.PartitionRecords(0, None, records)
        batch, transport = ProducerBatch(None, records), KafkaTCPTransport(None, None)
        yield SimpleNamespace(
            **opened, records=records, fetched=fetched, batch=batch, transport=transport
        )


@pytest.mark.parametrize("name", NAMES)
def test_the_name_exists(clients, name):
    try:
        attrgetter(name)(clients)
    except AttributeError:
        pytest.fail(f"kafka-python has dropped {name}. Adapt streamer/bus/client/internals.py.")


def test_each_private_name_is_listed_and_used_in_that_file_only():
    listed = {part for name in NAMES for part in name.split(".")}
    assert set(PRIVATE.findall(inspect.getsource(internals))) <= listed
    for path in (ROOT / "streamer/bus").rglob("*.py"):
        if path.name != "internals.py":
            assert set(PRIVATE.findall(path.read_text())) <= {"_replace"}, path
