"""The compiled reading of batches, against kafka-python's own."""

from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kafka import TopicPartition
from kafka.consumer.fetcher import Fetcher
from kafka.record import MemoryRecords
from kafka.record.memory_records import MemoryRecordsBuilder

from streamer.bus.client import connection
from streamer.bus.client.records import Record, WholeBatches, columns
from streamer.errors import StreamerError
from tests.bus.site import START

SOURCE = TopicPartition("events", 3)
FIELDS = st.none() | st.binary(max_size=20) | st.integers(0, 20_000).map(bytes)
HEADERS = st.lists(st.tuples(st.text(max_size=5), st.binary(max_size=200)), max_size=3)
RECORDS = st.lists(st.tuples(st.integers(0, 2**62), FIELDS, FIELDS, HEADERS), min_size=1)


def fetched(batches, magic=2):
    data, offset = b"", 0
    for codec, records in batches:
        builder = MemoryRecordsBuilder(magic, codec, 1 << 30)
        for record in records:
            builder.append(*record)
        builder.close()
        data += offset.to_bytes(8) + bytes(builder.buffer())[8:]
        offset += len(records) + 5
    return MemoryRecords(data)


@given(st.lists(st.tuples(st.integers(0, 4), RECORDS), max_size=4))
def test_every_field_is_as_the_client_reads_it(batches):
    theirs = Fetcher.PartitionRecords(0, SOURCE, fetched(batches)).take()
    ours = columns(SOURCE, WholeBatches(0, SOURCE, fetched(batches)).take())
    expected = [Record(*(getattr(record, name) for name in Record._fields)) for record in theirs]
    assert [ours.record(place) for place in range(len(ours))] == expected


def test_an_ancient_format_is_refused():
    ancient = fetched([(0, [(0, b"key", b"value", [])])], magic=1)
    with pytest.raises(StreamerError, match=r"before Kafka 0\.11"):
        WholeBatches(0, SOURCE, ancient).take()


def test_the_time_of_appending_replaces_the_producers(sites):

    site = sites(partitions=1, configs={"message.timestamp.type": "LogAppendTime"})
    producer = connection.producer(site.settings)
    stamp = producer.send(site.input, b'{"value": 1}', b"k", timestamp_ms=START).get(30).timestamp
    producer.close()
    site.run(publish="all")
    (alert,) = site.alerts()
    assert round(datetime.fromisoformat(alert["timestamp"]).timestamp() * 1000) == stamp != START
