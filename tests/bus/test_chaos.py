"""A short run of the chaos harness. `python -m benchmarks.chaos` is the long one."""

import contextlib
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from kafka import TopicPartition
from kafka.errors import KafkaTimeoutError

from streamer.bus.client import connection
from streamer.bus.client.positions import Committed, Position
from streamer.bus.client.transaction import Committer, Transaction
from tests.broker import Broker
from tests.bus.chaos import Chaos
from tests.bus.site import Site, by_key, fleet, ready, scored
from tests.programs import eventually, require
from tests.servers import get


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    require("java", "mvn", "kcat")
    with Broker(tmp_path_factory.mktemp("broker")) as broker:
        yield broker


@pytest.fixture
def site(broker, tmp_path):
    with contextlib.closing(Site(broker.bootstrap, tmp_path)) as site:
        yield site


def test_faults_change_no_record(broker, site):
    faults = ["kill offsets", "freeze scored", "kill checkpoint", "kill restore", "leave"]
    faults.insert(2, "kill draft")
    assert Chaos([broker], site, keyed=True, seed=1).run(faults, 20_000, 20) == {}


def test_faults_leave_each_event_scored_once_and_in_order_when_keys_stop(broker, site):
    faults = ["kill written", "freeze offsets", "kill committed"]
    assert Chaos([broker], site, keyed=0.1, seed=2).run(faults, 20_000, 20) == {}


def test_the_harness_notices_a_broken_guarantee(broker, site):
    chaos = Chaos([broker], site, keyed=True, seed=3, defect="no-fence")
    assert "repeated" in chaos.run(["freeze scored"], 2000, 20)


def test_an_outage_is_waited_out(broker, site):
    first, second = fleet(8, 100), fleet(8, 100, start=100)
    site.send(first)
    with site.process() as process, site.process() as leaver:
        eventually(lambda: ready(process) and ready(leaver))
        site.drain()
        broker.stop(kill=True)
        try:
            eventually(lambda: not ready(process))
            assert get(f"{process.url}/healthz")[0] == 200
            leaver.terminate()
            assert leaver.wait(90) == 0
        finally:
            broker.start()
            site.reconnect()
        site.send(second)
        site.drain()
    assert by_key(site.alerts()) == scored(first + second)
    # Which one depends on whether the outage met a request under way.
    assert re.search("Waiting for Kafka|Cannot reach Kafka", site.log.read_text())


def test_a_commit_to_a_hung_broker_has_no_timeout_but_ours(broker, site):
    settings = replace(site.settings, transaction_timeout=1)
    partition = TopicPartition(site.input, 0)
    producer = connection.producer(settings, transactional_id="bare", transaction_timeout_ms=1000)
    producer.init_transactions()
    producer.begin_transaction()
    producer.send(site.input, b"").get(30)
    with contextlib.closing(Committer(settings, "ours")) as ours, ThreadPoolExecutor(1) as thread:
        ours.start()
        broker.process.send_signal(signal.SIGSTOP)
        try:
            bare = thread.submit(producer.commit_transaction)
            with pytest.raises(KafkaTimeoutError, match="no answer"):
                ours.commit(Transaction(offsets={partition: Committed(Position(1))}), site.group)
            assert not bare.done()
        finally:
            broker.process.send_signal(signal.SIGCONT)
    producer.close()
