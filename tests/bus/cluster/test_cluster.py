"""Three brokers, with the topic policy and the request limit of a managed service."""

import contextlib
import logging
import os
import subprocess
from pathlib import Path

import pytest
from kafka import TopicPartition
from kafka.errors import KafkaError

from streamer.bus.client import connection
from streamer.bus.client.member import Member, new_name
from streamer.bus.runtime import service
from streamer.check import check_kafka
from streamer.errors import StreamerError
from tests.broker import Brokers, libraries
from tests.bus.site import Site, by_key, fleet, scored, total
from tests.programs import eventually, require

PROPERTIES = {"socket.request.max.bytes": 1_046_528, "auto.create.topics.enable": "true"}
ALL = {"publish": "all"}


@pytest.fixture(scope="module")
def brokers(tmp_path_factory):
    """Its `refusals` are what `check` and `run` said while only the first broker ran."""
    require("java", "mvn", "kcat")
    folder = tmp_path_factory.mktemp("brokers")
    with Brokers(folder, voters=1, properties=PROPERTIES) as brokers:
        javac = "java", "-m", "jdk.compiler/com.sun.tools.javac.Main", "-proc:none"
        source = Path(__file__).with_name("ManagedPolicy.java")
        classes = "-cp", f"{next(libraries().glob('kafka-clients-*.jar'))}", "-d", folder / "1"
        subprocess.run([*javac, *classes, source], check=True)
        brokers.nodes[1].properties["create.topic.policy.class.name"] = "ManagedPolicy"
        brokers.start(1)
        brokers.refusals = []
        lone = Site(brokers.nodes[1].bootstrap, folder, input_topic="lone")
        with contextlib.closing(lone):
            lone.admin.create_topics({"lone": {"replication_factor": 1}}, wait_for_metadata=True)
            for command in (check_kafka, service.check):
                try:
                    command(lone.settings)
                except StreamerError as error:
                    brokers.refusals.append(str(error))
        brokers.start(2, 3)
        yield brokers


@pytest.fixture
def sites(brokers, tmp_path, caplog):
    caplog.set_level(logging.INFO, "streamer")
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(
            contextlib.closing(Site(brokers.nodes[1].bootstrap, tmp_path, **options))
        )


def test_too_few_brokers_for_transactions_is_named(brokers):
    words = "transaction.state.log.replication.factor is 3"
    assert [words in line for line in brokers.refusals] == [True, True]


def test_refused_settings_are_left_out_and_requests_stay_small(sites, caplog):
    """All the partitions lead on one broker, so that their batches would share a request."""
    site = sites(partitions=1)
    site.admin.create_topics(
        {site.alerts_topic: {"assignments": dict.fromkeys(range(16), (1,))}}, wait_for_metadata=True
    )
    events, bad = fleet(200, 20), os.urandom(100).hex().encode() * 10_000
    site.send(events)
    large = {"compression_type": "zstd", "max_request_size": 4 << 20}
    with contextlib.closing(connection.producer(site.settings, **large)) as producer:
        producer.send(site.input, bad).get(30)
    assert total(site.run(route="always", **ALL), "recoveries_total") == 0
    assert "refuses min.cleanable.dirty.ratio, max.compaction.lag.ms, segment.bytes" in caplog.text
    assert site.cluster.topic_configs(site.settings.routed_topic)["retention.ms"] == "-1"
    assert by_key(site.alerts()) == scored(events, **ALL)
    (letter,) = site.records(site.settings.dead_letters)
    assert dict(letter.headers)["streamer.truncated"] == b"2000000"


def test_no_client_brings_a_deleted_topic_back(site):
    """These brokers, like most, create any topic that a client asks about and lets them."""
    absent = TopicPartition(f"{site.group}.absent", 0)
    with connection.consumer(site.settings) as consumer, pytest.raises(KafkaError):
        consumer.end_offsets([absent], timeout_ms=1000)
    assert not site.cluster.topics([absent.topic])


def test_a_moved_coordinator_fences_only_the_departed(site):
    def with_open_transaction(name):
        producer = stack.enter_context(
            contextlib.closing(connection.producer(site.settings, transactional_id=name))
        )
        producer.init_transactions()
        producer.begin_transaction()
        producer.send(site.input, b"", partition=0).get(30)
        return producer

    name = new_name(site.settings)
    with contextlib.ExitStack() as stack:
        member = stack.enter_context(contextlib.closing(Member(site.settings, name)))
        eventually(lambda: member.poll() or member.owned)
        assert site.cluster.group(site.group)["members"]  # now it knows the coordinator
        live, departed = map(with_open_transaction, [name, new_name(site.settings)])
        site.move_leaders("__consumer_offsets")
        eventually(lambda: site.admin.describe_groups([site.group])[site.group]["error"])
        member.fence_departed(site.cluster)
        live.commit_transaction()
        with pytest.raises(KafkaError):
            departed.commit_transaction()


def test_a_new_leader_changes_nothing(site):
    first, second = fleet(8, 50), fleet(8, 50, start=50)
    site.send(first)
    with site.worker(**ALL) as metrics:
        site.drain()
        site.move_leaders(site.input)
        site.send(second)
        eventually(lambda: metrics.ready)
    assert total(metrics, "disruptions_total") == total(metrics, "recoveries_total") == 0
    assert by_key(site.alerts()) == scored(first + second, **ALL)


def test_an_unclean_election_costs_only_what_was_truncated(brokers, sites, caplog):
    """One group runs through it, one routes, and one has crashed before. It leaves a broker off."""
    kept, lost, later = fleet(10, 100), fleet(10, 2, start=100), fleet(10, 10, start=102)
    live, routed, crashed = groups = [sites(input_topic="unclean") for _ in range(3)]
    live.admin.create_topics({"unclean": {"assignments": {0: [2, 3]}}}, wait_for_metadata=True)
    live.send(kept)
    # The broker that stops first also coordinates the groups, and that must fail no commit.
    live.cluster.group(live.group)
    while live.admin.describe_topics(["__consumer_offsets"])[0]["partitions"][0]["leader_id"] != 3:
        live.move_leaders("__consumer_offsets")

    def has_leader():
        live.cluster.ask(lambda: live.admin.elect_leaders(1, {"unclean": [0]}, raise_errors=False))
        return not live.cluster.topics(["unclean"])["unclean"].offline

    with live.worker(**ALL) as first, routed.worker(route="always", **ALL) as second:
        with crashed.worker(crash=True, **ALL):
            brokers.nodes[3].stop()
            live.send(lost)
        live.drain()
        routed.drain()
        assert total(first, "recoveries_total") == 0
        brokers.nodes[2].stop()
        brokers.start(3)
        eventually(has_leader)
        live.send(later)  # so that the log soon ends after the old position again
        third = crashed.run(**ALL)
    assert "was truncated at offset 1000" in caplog.text
    for site, metrics in zip(groups, (first, second, third), strict=True):
        assert total(metrics, "disruptions_total", cause="truncation") >= 1
        assert total(metrics, "lost_records_total") >= len(lost)
        published = [(a["key"], a["value"]) for a in site.alerts() if a["kind"] == "event"]
        assert sorted(published) == sorted((e["key"], e["value"]) for e in kept + lost + later)
