"""Restarts, and what may happen to Kafka between them."""

import contextlib
import subprocess
import threading
import time
from collections import Counter

import lz4.block
import msgpack
import pytest
from kafka import TopicPartition

from streamer.bus.client import connection
from streamer.bus.client.reader import PartitionReader
from streamer.bus.client.records import ReadLimits
from streamer.bus.commands.inboxes import forget
from streamer.bus.runtime import worker
from streamer.bus.runtime.decoding import LiveDecoder
from streamer.bus.state import entries
from streamer.errors import StreamerError
from tests.bus.site import START, by_key, fleet, scored, total
from tests.programs import eventually
from tests.servers import STREAMER

EITHER_PATH = pytest.mark.parametrize("route", ["auto", "always"])
FIRST, SECOND = fleet(8, 100), fleet(8, 100, start=100)


def stored(site):
    latest = {(r.partition, r.key): r.value for r in site.records(site.settings.state_topic)}
    return {key: value for key, value in latest.items() if value is not None}


def delete_consumed_input(site):
    site.admin.delete_records({p: n for p, n in site.committed().items() if p.topic == site.input})


@EITHER_PATH
@pytest.mark.parametrize("crash", [True, False])
def test_a_restart_changes_nothing(site, route, crash):
    site.send(FIRST)
    site.run(publish="all", route=route, crash=crash)
    site.send(SECOND)
    assert total(site.run(publish="all"), "events_total") == len(SECOND)
    assert by_key(site.alerts()) == scored(FIRST + SECOND, publish="all")


def test_a_restore_reads_a_compacted_state_topic(sites):
    site = sites(partitions=1)
    topic = site.settings.state_topic
    eager = {"segment.ms": "50", "delete.retention.ms": "0", "min.cleanable.dirty.ratio": "0"}
    site.create(topic, 2, {"cleanup.policy": "compact", **eager})
    sent = []

    def compacted():
        sent.extend(part := fleet(8, 5, start=len(sent) // 8))
        site.send(part)
        site.drain()
        offsets = [int(line) for line in site.lines(topic, "-p0", "-f%o\n")]
        return len(sent) > 400 and offsets[0] > 20

    with site.worker(publish="all", crash=True, checkpoint_interval=0.01):
        eventually(compacted)
    delete_consumed_input(site)
    site.send(later := fleet(8, 50, start=len(sent) // 8))
    site.run(publish="all")
    assert by_key(site.alerts()) == scored(sent + later, publish="all")


@pytest.mark.parametrize("crash", [True, False])
def test_a_slow_series_outlives_its_input(sites, crash):
    site = sites(partitions=1)
    daily = [{"key": "d", "timestamp": START + 86400 * n, "value": n % 5} for n in range(60)]
    site.send(daily[:50])
    with site.worker(publish="all", crash=crash):
        site.drain()
        if crash:  # by default, and with nothing more coming in
            eventually(lambda: any(key.startswith(entries.CHUNK) for _, key in stored(site)))
    delete_consumed_input(site)
    site.send(daily[50:])
    assert total(site.run(publish="all"), "lost_records_total") == 0
    assert by_key(site.alerts()) == scored(daily, publish="all")


def test_records_deleted_unread_are_logged_and_counted(sites, caplog):
    site = sites(partitions=1)
    site.send(FIRST)
    site.run(publish="all")
    site.send(SECOND)
    site.admin.delete_records({TopicPartition(site.input, 0): len(FIRST) + 80})
    assert total(site.run(publish="all", crash=True), "lost_records_total") == 80
    assert f"80 offsets from {len(FIRST)} were deleted" in caplog.text
    assert total(site.run(publish="all"), "lost_records_total") == 0
    assert by_key(site.alerts()) == scored(FIRST + SECOND[80:], publish="all")


@EITHER_PATH
def test_the_checkpoint_stands_in_for_expired_group_offsets(site, route):
    site.send(FIRST)
    site.run(publish="all", route=route)
    site.admin.delete_groups([site.group])
    assert site.committed() == {}
    site.send(SECOND)
    site.run(publish="all")
    assert by_key(site.alerts()) == scored(FIRST + SECOND, publish="all")


@pytest.mark.parametrize("change", [{"alpha": 0.5}, {"window": 50}, {"transform": "log"}], ids=str)
def test_changed_settings_keep_what_they_can(sites, caplog, change):
    site = sites(partitions=1)
    site.send(FIRST)
    site.run(crash=True)
    before = len(site.alerts())
    site.send(SECOND)
    site.run(publish="all", **change)
    alerts = [alert for alert in site.alerts()[before:] if alert["kind"] == "event"]
    warming = Counter(alert["key"] for alert in alerts if alert["p_value"] is None)
    reset = "transform" in change
    assert len(alerts) == len(SECOND) and set(warming.values()) == ({30} if reset else set())
    assert ("Reset 8 series" in caplog.text) == reset
    assert alerts[-1]["threshold"] == change.get("alpha", 0.05) / 1000


def test_a_replay_reads_records_as_they_were_first_read(sites):
    site = sites(partitions=1)
    site.send(FIRST)
    site.run(publish="all", crash=True)
    site.send([{"key": e["key"], "timestamp": e["timestamp"], "v": e["value"]} for e in SECOND])
    site.run(publish="all", value="v")
    assert by_key(site.alerts()) == scored(FIRST + SECOND, publish="all")


def test_damaged_and_newer_state_is_refused_by_name(sites):
    site = sites(partitions=1)
    site.send(FIRST)
    site.run()
    sound = {key: value for (_, key), value in stored(site).items()}
    chunk = next(key for key in sound if key.startswith(entries.CHUNK))
    newer = msgpack.packb([entries.Manifest.FORMAT + 1, 0, b""])
    producer = connection.producer(site.settings)
    for key, value, fault in [
        (chunk, sound[chunk][:-9] + b"123456789", "chunk .* fails its checksum"),
        (chunk, None, "chunk .* is missing"),
        (entries.MANIFEST, sound[entries.MANIFEST][:-1] + b"?", "'manifest' is damaged"),
        (entries.MANIFEST, None, "'manifest' is damaged"),
        (entries.MANIFEST, newer, "newer format 3"),
    ]:
        producer.send(site.settings.state_topic, value, key, partition=0).get(30)
        with pytest.raises(StreamerError, match=rf"Cannot restore .*state\[0\].*{fault}"):
            site.run()
        producer.send(site.settings.state_topic, sound[key], key, partition=0).get(30)
    producer.close()


@EITHER_PATH
def test_forgetting_erases_stored_state_and_is_done_once(site, route):
    def names():
        chunks = [
            value for (_, key), value in stored(site).items() if key.startswith(entries.CHUNK)
        ]
        return b"".join(lz4.block.decompress(msgpack.unpackb(chunk)[3]) for chunk in chunks)

    first, second = (fleet(8, 100, start, prefix="private") for start in (0, 100))
    site.send(first)
    site.run(route=route)
    assert b"private3" in names()
    assert not forget(site.settings, ["private3", "unknown"], 0)  # it waits for a worker
    with site.worker(crash=True):
        if route == "auto":
            flags = site.flags()
            subprocess.run([*STREAMER, "forget", "private4", *flags], check=True)
        else:
            assert forget(site.settings, ["private4"], 60)
        assert b"private3" not in names() and b"private4" not in names() and b"private5" in names()
        site.send(second)
    before = len(site.alerts())
    site.send(third := fleet(8, 10, 200, prefix="private"))
    site.run(publish="all")
    kept = [event for event in first if event["key"] not in ("private3", "private4")]
    expected = scored(kept + second + third, publish="all")
    assert len(site.alerts()) >= before + len(third)
    for key, alerts in by_key(site.alerts()).items():
        assert alerts[-10:] == expected[key][-10:]


@EITHER_PATH
def test_a_quiet_topic_gives_one_silence_and_one_page_across_a_crash(site, route):
    def silences():
        return [alert for alert in site.alerts() if alert["kind"] == "silence"]

    settings = {"route": route, "min_silence": 0.5}
    beats = [{**event, "timestamp": START + (event["timestamp"] - START) / 600} for event in FIRST]
    site.send(beats)
    with site.worker(crash=True, **settings):
        eventually(lambda: len(silences()) == 8)
    assert any(key.startswith(entries.TICK) for _, key in stored(site))
    with site.worker(**settings):
        site.send([{"key": "s0", "timestamp": START + 11, "value": 100}])
    # Without the ticks' replay nothing would be resolved, and the rest would fall silent again.
    alerts = by_key(site.alerts())
    silence, resolved = alerts["s0"][-2:]
    assert (silence["kind"], resolved["kind"]) == ("silence", "resolved")
    assert resolved["incident"] == silence["incident"]
    assert Counter(alert["severity"] for alert in silences()) == {"page": 1, "notice": 7}


@EITHER_PATH
def test_being_behind_is_no_silence(sites, monkeypatch, route):
    """The first series is heard, then a backlog takes far longer than its silence, then again."""
    site = sites(partitions=1)
    beat = [{"key": "beat", "timestamp": START + n / 100, "value": 1} for n in range(40)]
    site.send([*beat[:20], *fleet(50, 100), *beat[20:]], None, "-Xbatch.num.messages=120")
    take = LiveDecoder.read

    def slowly(*arguments):
        time.sleep(0.1)
        return take(*arguments)

    monkeypatch.setattr(worker, "read_limits", lambda _: ReadLimits(piece_records=120))
    monkeypatch.setattr(LiveDecoder, "read", slowly)
    site.run(route=route, min_silence=0, route_buffer=100, publish="all")
    kinds = [alert["kind"] for alert in by_key(site.alerts())["beat"]]
    assert kinds[:40] == ["event"] * 40


def test_workers_that_join_during_a_restore_settle(site, monkeypatch):
    site.send(FIRST)
    site.run(publish="all", crash=True)
    site.send(SECOND)
    span, restoring = PartitionReader.span, threading.Event()

    def slowly(reader, partition, *bounds):
        """Long enough for the next worker to arrive meanwhile."""
        for piece in span(reader, partition, *bounds):
            yield piece
            records = piece.records
            for _ in range(30 * (partition.topic == site.settings.state_topic and bool(records))):
                restoring.set()
                time.sleep(0.05)
                yield piece._replace(records=records[:0])

    monkeypatch.setattr(PartitionReader, "span", slowly)
    with contextlib.ExitStack() as stack:
        workers = []
        for _ in range(4):
            workers.append(stack.enter_context(site.worker(publish="all", wait=False)))
            if len(workers) == 1:
                assert restoring.wait(60) and not workers[0].ready
            time.sleep(1)
        eventually(lambda: all(m.ready and total(m, "restore_progress") == 1 for m in workers))
        assert not any(total(metrics, "recoveries_total") for metrics in workers)
    assert by_key(site.alerts()) == scored(FIRST + SECOND, publish="all")


def test_churn_is_evicted_from_memory_and_from_the_state_topic(sites):
    site, sizes = sites(partitions=1), []
    with site.worker(max_series=100, checkpoint_interval=0.01) as metrics:
        for turn in range(5):
            events = []
            for step in range(40 * turn, 40 * turn + 40):
                events += fleet(10, 1, step) + fleet(50, 1, step, prefix=f"once{step}-")
            site.send(events)
            site.drain()
            sizes.append(sum(map(len, stored(site).values())))
        site.send([e for step in range(200, 240) for e in fleet(11, 1, step)])
        eventually(lambda: total(metrics, "series", state="ready") == 11)
        assert total(metrics, "series") <= 100
        dropped = ("evictions_total", "skips_total", "rejects_total")
        assert total(metrics, dropped[0]) and sum(total(metrics, n) for n in dropped) >= 9900
    assert sizes[-1] < 2 * sizes[0]
