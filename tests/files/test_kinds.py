"""Parquet, JSON and topic dumps."""

import gzip
import io
import json
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import msgpack
import pyarrow as pa
import pyarrow.parquet
import pytest

from streamer.errors import StreamerError
from streamer.formats.files import names

T = 1767225600
EVENTS = [("web", T + second, second + 0.5) for second in range(20)]
RECORDS = [dict(zip(("key", "timestamp", "value"), event, strict=True)) for event in EVENTS]
PACKED = list(map(msgpack.packb, RECORDS))


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def parquet(**columns):
    file = io.BytesIO()
    pyarrow.parquet.write_table(pa.table(columns), file, row_group_size=7)
    return file.getvalue()


SAME = {
    "json lines": lines(RECORDS),
    "windows": "\ufeff\r\n" + lines(RECORDS).replace("\n", "\r\n\r\n"),
    "gzip": gzip.compress(lines(RECORDS).encode()),
    "newest first": lines(reversed(RECORDS)),
    "arrays": lines([RECORDS[:5], RECORDS[5:]]),
    "one array": json.dumps(RECORDS),
    "one array, newest first": json.dumps(RECORDS[::-1]),
    "indented array": json.dumps(RECORDS, indent=2),
    "other names": lines({"Host": k, "ts": t, "load": v} for k, t, v in EVENTS),
    "msgpack": b"".join(PACKED),
    "msgpack from kcat": b"\n".join(PACKED),
    "lengths": b"".join(len(payload).to_bytes(4) + payload for payload in PACKED),
    "kcat's envelopes": lines(
        {"topic": "t", "offset": 0, "ts": t * 1000, "key": k, "payload": json.dumps({"value": v})}
        for k, t, v in EVENTS
    ),
    "parquet": parquet(**{name: [each[name] for each in RECORDS] for name in RECORDS[0]}),
    "typed parquet": parquet(
        at=pa.array(
            [datetime.fromtimestamp(t, UTC) for _, t, _ in EVENTS], pa.timestamp("ns", "CET")
        ),
        source=[{"host": key} for key, _, _ in EVENTS],
        host=pa.array([key for key, _, _ in EVENTS]).dictionary_encode(),
        load=[Decimal(value) for _, _, value in EVENTS],
        trace=[[1]] * len(EVENTS),
    ),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_each_kind_gives_the_same_events_whatever_its_ending(load, small_blocks, content):
    found = load(content, "saved.dat")
    assert (found.events, found.rejects) == (EVENTS, [])


def test_bad_lines_are_skipped_by_number(load):
    content = b'ue": 1}\n\n{"value": 2}\n{"value": null}\n{"value": NaN}\n'
    content += b'{"key": "\xff", "value": 1}\n{"value": 3}'
    found = load(content, "cpu.jsonl")
    assert (found.keys, found.values, found.lines) == (["cpu"] * 2, [2, 3], [3, 7])
    assert [line for line, _ in found.rejects] == [1, 4, 5, 6]


def test_an_event_without_a_time_among_those_with_one_is_skipped(load):
    found = load(lines([RECORDS[0], {"value": 1}]))
    assert (found.events, found.rejects) == (EVENTS[:1], [(2, "bad_timestamp")])


def test_features_and_labels_of_events_come_through(load):
    batch = load(lines([{"value": 1, "features": {"day": 2}, "labels": {"a": "b"}}])).batches[0]
    assert (batch.features.values.tolist(), batch.labels) == ([[2]], [{"a": "b"}])


def test_a_dump_in_a_producers_format(load, caplog):
    found = load(f"disk,host=a used=41.5 {T}000000000\n", format="influx")
    assert found.events == [('disk_used{host="a"}', T, 41.5)]
    telegraf = {"fields": {"used": 41.5}, "name": "disk", "tags": {"host": "a"}, "timestamp": T}
    assert load(lines([telegraf]), format="telegraf").events == found.events
    assert load(lines([telegraf])).events == []
    assert 'format = "telegraf"' in caplog.text


def test_parquet_nulls_are_skipped_and_naive_times_are_local(load):
    content = parquet(time=pa.array([T, T, None], pa.timestamp("s")), value=[1, None, 3])
    found = load(content, timezone="Asia/Tokyo")
    assert found.events == [("cpu", T - 9 * 3600, 1)]
    assert found.rejects == [(2, "not_a_number"), (3, "bad_timestamp")]


def test_damaged_parquet_is_refused(load):
    with pytest.raises(StreamerError, match="Parquet"):
        load(SAME["parquet"][:-20])


def test_files_of_one_name_stay_apart():
    paths = ["x/a/cpu.csv", "x/b/cpu.csv.gz", "x/b/io.csv", "x/b/io.tsv", "x/v1.2", "x/m.CSV", "-"]
    found = names([Path(path) for path in paths])
    assert found == ["a/cpu", "b/cpu", "io.csv", "io.tsv", "v1.2", "m", "stdin"]
