"""The compiled reading of batches, against kafka-python's own."""

import tracemalloc
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer.bus.client import connection
from streamer.bus.client.batches import Malformed, committed_batches, next_offset
from streamer.bus.client.records import ReadLimits, pieces
from tests.bus.client.fuzz import SOURCE, built, fuzz, ours, theirs, try_batches, try_entries
from tests.bus.site import START

FIELDS = st.none() | st.binary(max_size=20) | st.integers(0, 20_000).map(bytes)
HEADERS = st.lists(st.tuples(st.text(max_size=5), st.binary(max_size=200)), max_size=3)
RECORDS = st.lists(st.tuples(st.integers(0, 2**62), FIELDS, FIELDS, HEADERS), min_size=1)
LIMITS = st.builds(
    ReadLimits, st.sampled_from([1, 50, 5000, 1 << 20]), st.integers(1, 9), st.just(1 << 20)
)


@given(st.lists(st.tuples(st.integers(0, 4), RECORDS), max_size=4), LIMITS, st.integers(0, 70))
def test_every_field_is_as_the_client_reads_it(batches, limits, cut_off):
    data = b"".join(built(batches))
    data = data[: len(data) - cut_off]
    expected = theirs(data)
    assert ours(data, limits) == expected
    assert next_offset(data) == (expected[-1].offset + 1 if expected else None)


@pytest.mark.parametrize("codec", [1, 3, 4], ids=["gzip", "lz4", "zstd"])
def test_one_batch_is_decompressed_a_piece_at_a_time(codec):
    values = [bytes(200_000)] * 100 + [bytes(20_000_000), b"last"]
    (data,) = built([(codec, [(0, b"key", value, [("a", b"b")]) for value in values])])
    limits, seen = ReadLimits(record_bytes=500_000), []
    ours(data, limits)  # which compiles
    tracemalloc.start()
    for records, end, _ in pieces(SOURCE, committed_batches(data, []), limits):
        seen += [(records.whole_size, len(value)) for value in records.values]
        assert end == len(seen) and set(records.keys) == {b"key"}
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert seen == [(None, 200_000)] * 100 + [(20_000_000, 500_000), (None, 4)]
    assert peak < 10_000_000


@pytest.mark.parametrize("attempt", [try_batches, try_entries])
def test_damage_is_refused_or_harmless(attempt):
    assert fuzz(attempt, range(1000)).keys() == {"read", "refused"}


def test_an_ancient_format_is_refused():
    with pytest.raises(Malformed, match=r"before Kafka 0\.11"):
        ours(*built([(0, [(0, b"key", b"value", [])])], magic=1))


def test_the_time_of_appending_replaces_the_producers(sites):

    site = sites(partitions=1, configs={"message.timestamp.type": "LogAppendTime"})
    producer = connection.producer(site.settings)
    stamp = producer.send(site.input, b'{"value": 1}', b"k", timestamp_ms=START).get(30).timestamp
    producer.close()
    site.run(publish="all")
    (alert,) = site.alerts()
    assert round(datetime.fromisoformat(alert["timestamp"]).timestamp() * 1000) == stamp != START
