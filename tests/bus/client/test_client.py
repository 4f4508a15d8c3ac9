"""Traps in kafka-python: each is shown on the real broker, and then the guard against it."""

import contextlib
import functools
import threading
from dataclasses import replace

import pytest
from kafka import ConsumerRebalanceListener, OffsetAndMetadata, TopicPartition
from kafka.admin import MemberToRemove
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.errors import CommitFailedError, KafkaError, KafkaTimeoutError, MessageSizeTooLargeError
from kafka.record import util

from streamer.bus.client import connection
from streamer.bus.client.cluster import Cluster
from streamer.bus.client.member import Member, new_name
from streamer.bus.client.positions import Committed, Position
from streamer.bus.client.reader import PartitionReader
from streamer.bus.client.records import ReadLimits
from streamer.bus.client.transaction import Committer, Outgoing, Transaction
from streamer.metrics import Metrics
from tests.bus.site import by_key, fleet, scored
from tests.programs import eventually


@pytest.fixture
def opened(site):
    with contextlib.ExitStack() as stack:
        yield lambda client: stack.enter_context(contextlib.closing(client))


@pytest.fixture
def first(site):
    return TopicPartition(site.input, 0)


@pytest.fixture
def transactional(site, opened):
    def transactional(name=site.group, **options):
        producer = opened(connection.producer(site.settings, transactional_id=name, **options))
        producer.init_transactions()
        producer.begin_transaction()
        return producer

    return transactional


@pytest.fixture
def member(site, opened):
    member = opened(Member(site.settings, new_name(site.settings)))
    eventually(lambda: member.poll() or member.owned)
    return member


@pytest.fixture
def reader(site, opened):
    cluster = opened(Cluster(site.settings))
    return opened(PartitionReader(site.settings, cluster, Metrics(), ReadLimits()))


def moved(partition, offset, *records):
    return Transaction(list(records), {partition: Committed(Position(offset))})


def offset_of(member, partition):
    return member.committed(partition).position.offset


def committer(site, opened):
    committer = opened(Committer(site.settings, new_name(site.settings)))
    committer.start()
    return committer


def at(offset):
    return OffsetAndMetadata(offset, "", -1)


def joiner(site, opened, listener=None, **options):
    options |= {"group_id": site.group, "heartbeat_interval_ms": 100}
    consumer = opened(connection.consumer(site.settings, **options))
    consumer.subscribe([site.input], listener=listener)
    return consumer


def test_a_commit_succeeds_though_a_record_expired(site, opened, first, member, monkeypatch):
    def leaderless(producer):
        """A single node cannot lose a leader and live, so the client is told that it has."""
        producer.partitions_for(site.input)
        producer._metadata.leader_for_partition = lambda partition: -1
        return producer

    hasty = {"delivery_timeout_ms": 1500, "request_timeout_ms": 500}
    monkeypatch.setattr(connection, "producer", functools.partial(connection.producer, **hasty))
    producer = leaderless(opened(connection.producer(site.settings, transactional_id=site.group)))
    producer.init_transactions()
    producer.begin_transaction()
    lost = producer.send(site.input, b"lost", partition=0)
    producer.send_offsets_to_transaction({first: at(1)}, member.generation)
    producer.commit_transaction()
    assert lost.failed() and offset_of(member, first) == 1

    ours = committer(site, opened)
    leaderless(ours._producer)
    with pytest.raises(KafkaTimeoutError, match="Expiring"):
        ours.commit(moved(first, 2, Outgoing(*first, None, b"lost")), member.generation)
    assert offset_of(member, first) == 1


def test_aborted_offsets_join_the_next_transaction(site, opened, first, member, transactional):
    second, stale = first._replace(partition=1), member.generation._replace(generation_id=99)
    producer = transactional()
    with pytest.raises(CommitFailedError):
        producer.send_offsets_to_transaction({first: at(7)}, stale)
    producer.abort_transaction()
    producer.begin_transaction()
    producer.send_offsets_to_transaction({second: at(1)}, member.generation)
    producer.commit_transaction()
    assert offset_of(member, first) == 7

    with pytest.raises(CommitFailedError):
        committer(site, opened).commit(moved(first, 8), stale)
    committer(site, opened).commit(moved(second, 2), member.generation)
    assert offset_of(member, first) == 7


def test_compaction_leaves_a_batch_that_cannot_be_read(
    site, opened, reader, monkeypatch, transactional
):
    topic = f"{site.group}.compacted"
    eager = {"segment.ms": "1", "delete.retention.ms": "0", "min.cleanable.dirty.ratio": "0"}
    site.create(topic, 1, {"cleanup.policy": "compact", **eager})
    producer, plain = transactional(), opened(connection.producer(site.settings))
    producer.send(topic, b"old", b"key").get(30)
    transactional()  # which aborts that, as the successor of a dead worker does

    def trapped():
        plain.send(topic, b"new", b"key").get(30)
        try:
            site.records(topic)
        except RuntimeError as error:
            return "StopIteration" in str(error)

    with monkeypatch.context() as unmended:
        unmended.setattr(connection.internals, "mend_fetching", lambda consumer: None)
        eventually(trapped)
    assert {record.value for record in site.records(topic)} == {b"new"}
    ((partition, end),) = site.offsets(topic).items()
    span = reader.span(partition, Position(0), end)
    assert {value for piece in span for value in piece.records.values} == {b"new"}


def test_an_evicted_member_escapes_fencing(site, opened, first, member, transactional):
    captured = member.generation
    site.admin.remove_group_members(site.group, [MemberToRemove(member_id=captured.member_id)])
    successor = opened(Member(site.settings, new_name(site.settings)))
    eventually(lambda: successor.poll() or successor.owned)
    eventually(lambda: member._consumer.group_metadata().generation_id == -1)
    for offset, unfenced in enumerate([member._consumer.group_metadata(), site.group]):
        producer = transactional()
        producer.send_offsets_to_transaction({first: at(offset)}, unfenced)
        producer.commit_transaction()
        assert offset_of(successor, first) == offset

    with pytest.raises(CommitFailedError):
        committer(site, opened).commit(moved(first, 9), captured)
    with pytest.raises(CommitFailedError):
        member.poll()
    assert member.generation is None


def test_a_join_that_ends_between_polls_is_sent_again(site, opened):
    consumer = joiner(site, opened)

    def rejoined():
        consumer.poll(0)
        return consumer.group_metadata().generation_id > 2

    eventually(rejoined)
    consumer.close()
    member = opened(Member(replace(site.settings, group=f"{site.group}-2"), "member"))
    eventually(lambda: member.poll() or member.owned)
    assert member.generation.generation_id == 1


def test_listeners_run_on_the_thread_that_sends_heartbeats(site, opened, first):
    """So `Member` has none, and compares assignments instead."""
    errors = []

    class Listener(ConsumerRebalanceListener):
        def on_partitions_revoked(self, revoked):
            pass

        def on_partitions_assigned(self, assigned):
            with pytest.raises(RuntimeError, match="IO thread") as caught:
                consumer.committed(first)
            errors.append((caught, threading.current_thread()))

    consumer = joiner(site, opened, Listener())
    eventually(lambda: consumer.poll(500) or errors)
    assert errors[0][1] is not threading.current_thread()


def test_a_kept_partition_keeps_its_position_and_pause(site, opened, reader, first):
    site.send(fleet(1, 10), None, "-p0")
    sticky = {"partition_assignment_strategy": [CooperativeStickyAssignor]}
    consumer = joiner(site, opened, **sticky)
    eventually(lambda: consumer.poll(500))
    consumer.pause(first)
    generation = consumer.group_metadata().generation_id
    site.admin.create_partitions({site.input: 5})
    consumer.topics()
    eventually(lambda: consumer.poll(500) or consumer.group_metadata().generation_id > generation)
    assert consumer.position(first) == 10 and consumer.paused() == {first}

    for _ in range(2):
        assert sum(len(piece.records) for piece in reader.span(first, Position(0), 10)) == 10
        reader.follow({first: Position(10)})
        reader.hold({first})


def test_a_member_that_does_not_poll_is_dropped(site, opened):
    """The guard is in test_workers_that_join_during_a_restore_settle."""
    consumer = joiner(site, opened, max_poll_interval_ms=1000, session_timeout_ms=1000)
    eventually(lambda: consumer.poll(500) or consumer.assignment())
    eventually(lambda: consumer.group_metadata().generation_id == -1)


def test_an_open_transaction_hides_later_state_until_it_is_fenced(site, opened, transactional):
    before, after = fleet(8, 100), fleet(8, 100, start=100)
    with site.worker(publish="all"):
        store = TopicPartition(site.settings.state_topic, 0)
        dead = transactional(new_name(site.settings), transaction_timeout_ms=600_000)
        hidden = dead.send(store.topic, b"damage", b"manifest", partition=0).get(30).offset
        site.send(before)
    consumer = opened(connection.consumer(site.settings))
    assert consumer.end_offsets([store])[store] == hidden < site.offsets(store.topic)[store] - 1

    site.admin.delete_records({p: n for p, n in site.committed().items() if p.topic == site.input})
    site.send(after)
    site.run(publish="all")
    assert by_key(site.alerts()) == scored(before + after, publish="all")
    with pytest.raises(KafkaError):
        dead.commit_transaction()


def test_a_record_over_a_megabyte_raises(site, opened):
    """The guard is in test_a_huge_record_does_not_stop_the_stream."""
    with pytest.raises(MessageSizeTooLargeError):
        opened(connection.producer(site.settings)).send(site.input, bytes(1 << 20))


def test_checksums_do_not_run_in_python():
    assert util.crc32c_c is not None
