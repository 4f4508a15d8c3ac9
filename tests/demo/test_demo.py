import json
import os
import re
import subprocess
import sys
import uuid
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from itertools import islice
from urllib.request import urlopen

import numpy as np
import pytest

from streamer.bus.client import connection
from streamer.config.kafka import KafkaSettings
from streamer.demo import shop, stream
from streamer.demo.scorecard import scorecard
from streamer.events import Alert
from tests.programs import eventually

DEMO = [sys.executable, "-m", "streamer", "demo"]


def demo(folder, *flags, **variables):
    options = {"cwd": folder, "env": os.environ | variables, "capture_output": True, "text": True}
    return subprocess.run([*DEMO, *flags], **options)


@contextmanager
def running(*flags):
    """The live demo, which must stop cleanly when asked."""
    with subprocess.Popen([*DEMO, "--live", *flags], stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()
    assert process.returncode == 0


def read(kafka, topic, count):
    records = []
    with closing(connection.consumer(KafkaSettings(bootstrap_servers=kafka.bootstrap))) as consumer:
        eventually(lambda: topic in consumer.topics())
        consumer.subscribe([topic])

        def enough():
            for polled in consumer.poll(timeout_ms=200).values():
                records.extend((record.key, record.value) for record in polled)
            return len(records) >= count

        eventually(enough)
    return records


def test_the_demo_finds_every_fault_and_never_reaches_for_a_broker_unasked(tmp_path):
    variables = {"STREAMER_BOOTSTRAP_SERVERS": "127.0.0.1:1", "STREAMER_FORMAT": "telegraf"}
    result = demo(tmp_path, **variables)
    assert result.returncode == 0, result.stderr
    found, alarms = re.search(r"Found (\d) of 9 .* with (\d+) false", result.stdout).groups()
    assert int(found) == 9 and int(alarms) <= 3
    assert re.search(r"page +shop.freezer_c +went silent", result.stdout)
    assert not re.search(r"2025-03-12 06:.*shop.orders_total", result.stdout), (
        "a restart is no fault"
    )
    assert (tmp_path / "streamer-demo.html").as_uri() in result.stdout
    assert (tmp_path / "streamer-demo.html").read_bytes().startswith(b"<!doctype html>")


def test_a_weaker_model_is_shown_to_be_weaker(tmp_path):
    printed = demo(tmp_path, "--model", "normal").stdout
    assert re.search(r"between hit and miss +shop.cache_read_ms +missed", printed)
    assert re.search(r"nothing +shop.search_ms +\d+ false alarms", printed)


def test_only_an_opening_within_a_fault_finds_it():
    spike = shop.FAULTS[0]

    def alert(key, steps, opens=True):
        time = datetime.fromtimestamp(stream.RECORDED.time(shop.HEALTHY + spike.start + steps), UTC)
        return Alert(id="", kind="event", key=key, timestamp=time.isoformat(), opens=opens)

    wrong = [alert(spike.key, -1), alert("shop.signups", 0), alert(spike.key, spike.length)]
    right, again = alert(spike.key, 1), alert(spike.key, 2)
    card = scorecard([*wrong, alert(spike.key, 0, opens=False), right, again])
    assert [finding.openings for finding in card.findings] == [[right, again], *[[]] * 8]
    assert (card.findings[0].delay, card.false_alarms) == (300, wrong)


def test_the_series_differ_from_healthy_ones_only_where_faults_are_declared(monkeypatch):
    faults = shop.FAULTS
    troubled, _ = shop.simulate(np.random.default_rng(0), troubled=True)
    monkeypatch.setattr(shop, "FAULTS", ())
    healthy, _ = shop.simulate(np.random.default_rng(0), troubled=True)
    for series in (troubled, healthy):
        series["shop.orders_total"] = np.diff(series["shop.orders_total"], prepend=0).clip(0)
    changed = {key: np.flatnonzero(troubled[key] != healthy[key]).tolist() for key in healthy}
    planted = {each.key: list(range(each.start, each.start + each.length)) for each in faults}
    assert {key: (steps[0], steps[-1]) for key, steps in changed.items() if steps} == {
        key: (steps[0], steps[-1]) for key, steps in planted.items()
    }


def test_the_seed_decides_the_events():
    first, again, other = (next(stream.recorded(seed)) for seed in (1, 1, 2))
    assert first == again != other


def test_a_live_feed_keeps_its_beat_past_the_end_of_the_story(monkeypatch):
    monkeypatch.setattr(stream.time, "time", lambda: 1.8e9)
    monkeypatch.setattr(stream.time, "sleep", (waits := []).append)
    history, *polls = islice(stream.live(0), shop.TROUBLED + 3)
    assert history.time == 1.8e9 - 5
    assert waits == [poll.time - 1.8e9 for poll in polls] == list(range(0, 5 * len(polls), 5))


def test_a_live_demo_serves_its_watched_series():
    with running("--model", "normal", "--metrics-port", "0") as process:
        address = next(filter(None, (re.search(r"http://\S+", line) for line in process.stderr)))[0]
        pattern = r'streamer_watched_upper\{key="(shop\.\w+)"'
        watched = eventually(lambda: re.findall(pattern, urlopen(address).read().decode()))
    assert len(watched) == 11


def test_it_creates_a_topic_and_feeds_it_the_same_story(kafka, tmp_path):
    topic = f"demo-{uuid.uuid4().hex}"
    result = demo(tmp_path, "--bootstrap-servers", kafka.bootstrap, "--input-topic", topic)
    story = stream.joined(stream.recorded(0)).messages
    assert f"Sent {len(story):,} events to {topic}" in result.stdout, result.stderr

    def by_key(records):
        return sorted(records, key=lambda record: record[0])

    assert by_key(read(kafka, topic, len(story))) == by_key(story)
    assert not list(tmp_path.iterdir())


def test_it_goes_on_live_in_a_topic_that_exists(kafka):
    topic = f"demo-{uuid.uuid4().hex}"
    with closing(connection.admin(KafkaSettings(bootstrap_servers=kafka.bootstrap))) as admin:
        admin.create_topics([topic], wait_for_metadata=True)
    started = int(datetime.now(UTC).timestamp())
    with running("--bootstrap-servers", kafka.bootstrap, "--input-topic", topic):
        records = read(kafka, topic, 11 * (shop.HEALTHY + 1))
    latest = max(json.loads(value)["timestamp"] for _, value in records)
    assert started <= latest <= datetime.now(UTC).timestamp()


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--seed", "-1"], "Give 0 or more"), (["--report", "missing/a.html"], "Cannot write")],
)
def test_a_wrong_flag_gets_one_line_before_any_work(tmp_path, flags, message):
    result = demo(tmp_path, *flags)
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr and result.stderr.count("\n") == 1
