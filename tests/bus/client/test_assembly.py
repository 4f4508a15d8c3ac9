"""The compiled writing of batches, against kafka-python's own, and then on the real broker."""

import contextlib
from itertools import accumulate, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kafka import TopicPartition
from kafka.partitioner import murmur2
from kafka.record import MemoryRecords
from kafka.record.memory_records import MemoryRecordsBuilder

from streamer.bus.client import transaction
from streamer.bus.client.assembly import Outgoing, batches, by_key
from streamer.bus.client.member import Member, new_name
from streamer.bus.client.positions import Committed, Position
from streamer.bus.client.transaction import Committer, Transaction
from streamer.errors import StreamerError
from tests.programs import eventually

PRODUCER = 1 << 40, 7, 123_456  # its id, its epoch and the sequence number
TEXTS = st.binary(max_size=20) | st.sampled_from([63, 64, 8191, 8192, 70_000]).map(bytes)
HEADERS = st.lists(st.tuples(st.text(max_size=5), st.binary(max_size=200)), max_size=3)
SINGLE = st.tuples(st.none() | TEXTS, st.none() | TEXTS, HEADERS)
PAIRS = st.lists(st.tuples(TEXTS, TEXTS), min_size=1, max_size=8)


def keyed(topic, partitions, pairs):
    keys, values = zip(*pairs, strict=True)
    ends = list(accumulate(map(len, values)))
    return by_key(topic, partitions, keys, bytearray().join(values), ends)


def read(batch):
    """The records, once kafka-python has been seen to build the same bytes from them."""
    batch.set_producer_state(*PRODUCER, True)
    (parsed,) = MemoryRecords(bytes(batch.buffer()))
    assert parsed.validate_crc()
    records, theirs = list(parsed), MemoryRecordsBuilder(2, 0, 1 << 30)
    for record in records:
        theirs.append(record.timestamp, record.key, record.value, record.headers)
    theirs.set_producer_state(*PRODUCER, True)
    theirs.close()
    assert batch.buffer() == theirs.buffer() and batch.next_offset() == len(records)
    assert batch.record_bytes(0) == len(records[0].key or b"") + len(records[0].value or b"")
    return [(record.key, record.value, record.headers) for record in records]


@given(st.lists(SINGLE | PAIRS, max_size=8), st.integers(0, 300) | st.integers(0, 200_000))
def test_batches_hold_the_records_in_order_and_are_as_full_as_the_limit_allows(parts, limit):
    records, expected = [], []
    for part in parts:
        many = isinstance(part, list)
        records += keyed("topic", 1, part) if many else [Outgoing("topic", 0, *part)]
        expected += [(*pair, []) for pair in part] if many else [part]
    assembled = list(batches(records, limit))
    contents = list(map(read, assembled))
    assert [record for content in contents for record in content] == expected
    assert all(each.size_in_bytes() <= limit or each.next_offset() == 1 for each in assembled)
    for content, following in pairwise(contents):
        (longer,) = batches([Outgoing("topic", 0, *r) for r in [*content, following[0]]], 1 << 30)
        assert longer.size_in_bytes() > limit


def test_offsets_of_several_bytes():
    pairs = [(b"%d" % number, b"v") for number in range(9000)]
    (batch,) = batches(keyed("topic", 1, pairs), 1 << 20)
    assert read(batch) == [(*pair, []) for pair in pairs]


@given(st.lists(st.binary(max_size=40), min_size=1), st.integers(1, 200))
def test_each_key_goes_where_kafkas_partitioner_sends_it(keys, partitions):
    pairs, expected = [(key, b"%d" % place) for place, key in enumerate(keys)], {}
    for key, value in pairs:
        expected.setdefault((murmur2(key) & 0x7FFFFFFF) % partitions, []).append((key, value, []))
    parcels = keyed("topic", partitions, pairs)
    assert {each.partition: read(*batches([each], 1 << 30)) for each in parcels} == expected


def test_batches_that_the_broker_finds_too_large_are_split_and_each_record_confirmed(
    site, monkeypatch
):
    monkeypatch.setattr(transaction, "FLUSH_BYTES", 20_000)
    small, source = site.alerts_topic, TopicPartition(site.input, 0)
    site.create(small, 2, {"max.message.bytes": "2000"})
    pairs = [(b"key%d" % (number % 7), b"%0100d" % number) for number in range(600)]
    with contextlib.ExitStack() as stack:
        member = Member(site.settings, name := new_name(site.settings))
        stack.callback(member.close)
        eventually(lambda: member.poll() or member.owned)

        def commit(offset, *records):
            with contextlib.closing(Committer(site.settings, name, 8000)) as committer:
                committer.start()
                offsets = {source: Committed(Position(offset))}
                committer.commit(Transaction(list(records), offsets), member.generation)

        # The refused record is not the first of its batch, and larger ones wait for another topic.
        refused = keyed(small, 2, [*pairs[:20], (b"key0", bytes(2996)), *pairs[20:]])
        with pytest.raises(StreamerError, match=rf"'{small}' refuses a record of 3,000 bytes"):
            commit(1, *[Outgoing(*source, None, bytes(5000))] * 30, *refused)
        assert source not in site.committed()
        commit(2, *keyed(small, 2, pairs), Outgoing(*source, None, None, [("é", b"header")]))

    def by_its_key(pair):
        return pair[0]

    checked = "-X", "check.crcs=true"
    written = [tuple(line.split()) for line in site.lines(small, "-K ", *checked)]
    assert sorted(written, key=by_its_key) == sorted(pairs, key=by_its_key)
    assert list(site.lines(site.input, "-f%K %S %h", *checked)) == ["-1 -1 é=header".encode()]
    assert site.committed()[source] == 2
