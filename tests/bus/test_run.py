"""`streamer run`, from records to alerts."""

import json
import os
import signal
import subprocess

import msgpack
import psutil
import pytest

from streamer.bus.client import connection
from streamer.errors import StreamerError
from streamer.formats.encoder import read_alert
from tests.bus.site import START, by_key, fleet, ready, scored, total
from tests.programs import eventually
from tests.servers import STREAMER, get


def send_raw(site, values, key=b"k", headers=None, **options):
    producer = connection.producer(site.settings, **options)
    for future in [producer.send(site.input, value, key, headers) for value in values]:
        future.get(30)
    producer.close()


def test_alerts_equal_those_of_score_and_sigterm_stops_cleanly(site, tmp_path):
    events = fleet(20, 300)
    (tmp_path / "events.jsonl").write_text("\n".join(map(json.dumps, events)))
    score = [*STREAMER, "score", tmp_path / "events.jsonl", "--model=normal"]
    expected = subprocess.run(score, capture_output=True, check=True).stdout.splitlines()
    site.send(events)
    with site.process() as process:
        eventually(lambda: total(process, "events_total") == len(events))
        eventually(lambda: total(process, "series", state="ready") == 20)
        eventually(lambda: total(process, "lag") == 0)
        assert ready(process) and get(f"{process.url}/healthz")[0] == 200
        assert total(process, "alerts_total") == len(expected) > 50
        process.terminate()
        assert process.wait(60) == 0
    assert by_key(site.alerts()) == by_key(map(json.loads, expected))
    assert not any(site.offsets(site.settings.routed_topic).values())
    assert "Traceback" not in site.log.read_text()


def test_workers_share_the_partitions_and_a_killed_one_is_replaced(site):
    first, second = fleet(20, 100), fleet(20, 100, start=100)
    with site.process(workers=2, session_timeout=2) as process:
        site.send(first)
        eventually(lambda: all(total(process, "series", worker=n) for n in "01"))
        site.drain()
        children = psutil.Process(process.pid).children()
        workers = [child for child in children if "spawn_main" in " ".join(child.cmdline())]
        os.kill(workers[0].pid, signal.SIGKILL)
        site.send(second)
        site.drain()
        eventually(lambda: "is started again" in site.log.read_text() and ready(process))
        process.terminate()
        assert process.wait(60) == 0
    assert not any(worker.is_running() for worker in workers)
    assert by_key(site.alerts()) == scored(first + second)


def test_every_codec_and_encoding_is_read(sites):
    site, events = sites(partitions=1), fleet(1, 400)
    for number, codec in enumerate(["gzip", "snappy", "lz4", "zstd"]):
        encode = msgpack.packb if number % 2 else lambda event: json.dumps(event).encode()
        send_raw(site, map(encode, events[100 * number :][:100]), compression_type=codec)
    site.run(publish="all", output_format="msgpack")
    alerts = [(r.key, read_alert(r.value)) for r in site.records(site.alerts_topic)]
    values = [(key, alert.value) for key, alert in alerts if alert.kind == "event"]
    assert values == [(b"s0", event["value"]) for event in events]


@pytest.mark.parametrize("route", ["never", "always"])
def test_bad_records_become_dead_letters_and_touch_no_model(sites, route):
    site, events = sites(partitions=1), fleet(1, 100)
    bad = [b"\xc1 no", b'[{"key": "s0", "value": "NaN"}, {"key": "s0"}]', b"[" * 999]
    bad.append(b'{"key": "\\ud800", "value": 1, "lenient": NaN}')
    outside = {"key": "s0", "timestamp": START, "value": -1}
    site.send(events[:50])
    send_raw(site, [*bad, json.dumps(outside).encode()], headers=[("trace", b"7")])
    site.send(events[50:])
    metrics = site.run(publish="all", transform="log", route=route)
    *letters, last = site.records(site.settings.dead_letters)
    assert [(letter.key, letter.value) for letter in letters] == [(b"k", value) for value in bad]
    assert json.loads(last.value) == outside
    for offset, letter in enumerate(letters, 50):
        headers = dict(letter.headers)
        assert headers["trace"] == b"7" and headers["streamer.detail"]
        assert headers["streamer.topic"].decode() == site.input
        assert (headers["streamer.partition"], headers["streamer.offset"]) == (b"0", b"%d" % offset)
        assert total(metrics, "rejects_total", reason=headers["streamer.reason"].decode())
    assert by_key(site.alerts()) == scored(events, publish="all", transform="log")


def test_a_huge_record_does_not_stop_the_stream(sites):
    site, sizes = sites(partitions=1), [5 << 20, 9 << 20]
    large = {"compression_type": "zstd", "max_request_size": 16 << 20}
    send_raw(site, [b" " * size for size in sizes], **large)
    site.send(fleet(1, 5))
    assert total(site.run(), "events_total") == 5
    whole, cut = site.records(site.settings.dead_letters)
    assert len(whole.value) == sizes[0] and "streamer.truncated" not in dict(whole.headers)
    assert dict(cut.headers)["streamer.truncated"] == b"%d" % sizes[1]


def test_wholesale_rejection_is_loud_and_names_the_setting(site, caplog):
    send_raw(site, [b"cpu,host=a idle=%d 1700000000000000000" % n for n in range(30)])
    site.run()
    (line,) = [record.message for record in caplog.records if record.levelname == "ERROR"]
    assert "NEARLY EVERY RECORD IS REJECTED" in line and 'format = "influx"' in line


@pytest.mark.parametrize("key", [lambda event: event["key"], None], ids=["keyed", "unkeyed"])
def test_history_is_learned_but_not_published(site, key):
    history, later = fleet(10, 200), fleet(10, 20, start=200)
    site.send(history, key)
    site.run(learn_history=True, publish="all", crash=True)
    assert site.alerts() == []
    site.send(later, key)
    site.run(learn_history=True, publish="all")
    expected, before = scored(history + later, publish="all"), scored(history, publish="all")
    assert by_key(site.alerts()) == {name: expected[name][len(before[name]) :] for name in expected}


def test_an_upstream_abort_is_never_scored(sites):
    site = sites(partitions=1)
    producer = connection.producer(site.settings, transactional_id=site.group)
    producer.init_transactions()
    for value, end in [(1, producer.abort_transaction), (2, producer.commit_transaction)]:
        producer.begin_transaction()
        producer.send(site.input, b'{"value": %d}' % value, b"k").get(30)
        end()
    producer.close()
    site.run(publish="all")
    assert [alert["value"] for alert in site.alerts()] == [2]


def test_a_missing_input_or_broker_gets_one_line(site):
    nowhere = {"bootstrap_servers": "127.0.0.1:1", "connect_timeout": 0.5}
    for wrong, cause in [({"input_topic": "absent"}, "does not exist"), (nowhere, "127.0.0.1:1")]:
        command = [*STREAMER, "run", *site.flags(metrics_port=0, **wrong)]
        result = subprocess.run(command, capture_output=True, text=True)
        (line,) = result.stderr.splitlines()
        assert result.returncode == 1 and cause in line


def test_what_would_break_the_guarantee_is_refused(sites):
    site = sites()
    with pytest.raises(StreamerError, match="two jobs"):
        site.run(dead_letter_topic=site.input)
    with pytest.raises(StreamerError, match="Lower transaction_timeout"):
        site.run(transaction_timeout=3600)
    site.run()
    with pytest.raises(StreamerError, match="holds the series of"):
        site.run(input_topic=sites().input)
    site = sites()
    site.create(site.settings.state_topic, 5)
    with pytest.raises(StreamerError, match=r"cleanup\.policy to compact"):
        site.run()
