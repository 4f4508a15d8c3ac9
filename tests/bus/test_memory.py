"""Inputs that would exhaust a worker's memory, and the limits that hold it."""

import contextlib
import json
import re
import resource
from pathlib import Path

import pytest

from streamer.bus.client import connection, transaction
from streamer.bus.routing import router
from streamer.bus.runtime import memory
from tests.bus.site import START, by_key, fleet, scored, total
from tests.programs import eventually

CAP = 4_000_000_000


@contextlib.contextmanager
def capped(site, **settings):
    """A worker with a cap on its address space. It must also stay far below that."""
    with site.process(**settings) as process:

        def alive():
            assert process.poll() is None, site.log.read_text()

        resource.prlimit(process.pid, resource.RLIMIT_AS, (CAP, CAP))
        site.drain(300, alive)
        yield process
        peak = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{process.pid}/status").read_text())
        assert int(peak[1]) < 1_000_000


def test_gigabytes_that_compress_to_one_fetch(sites):
    site, padding = sites(partitions=1), b" " * 1_000_000
    options = {"compression_type": "zstd", "batch_size": 30 << 20, "max_request_size": 32 << 20}
    with contextlib.closing(connection.producer(site.settings, linger_ms=500, **options)) as sender:
        for number in range(2500):
            sent = sender.send(site.input, b'{"value": %d}%b' % (number % 7, padding), b"key")
            if number % 100 == 99:
                sender.flush()
        assert sent.get(60).offset == 2499
    with capped(site, counter=False) as process:  # These values climb and fall as a counter's do.
        eventually(lambda: total(process, "events_total") == 2500)


def test_keys_that_are_seen_once(site):
    site.send([{"key": f"once{n}", "timestamp": START, "value": 1} for n in range(300_000)])
    with capped(site, model="auto") as process:
        eventually(lambda: total(process, "series") == 300_000)
        assert total(process, "series_bytes") < 300_000 * 1500


def test_counted_keys_with_long_gaps(site):
    days = range(START, START + 8 * 86400, 86400)
    site.send([{"key": f"k{n}", "timestamp": day} for day in days for n in range(3000)])
    with capped(site, bucket=60, model="poisson") as process:
        eventually(lambda: total(process, "records_total") == 24_000)
        assert total(process, "events_total") > 3000 * 7 * 1400


@pytest.mark.parametrize("route", ["never", "always"])
def test_a_round_ends_within_a_piece_and_loses_nothing(sites, monkeypatch, route):
    """Each event closes many buckets. Records hold several events, some of them bad."""
    site, commit, points = sites(partitions=1), transaction.Committer.commit, []
    events = [
        {"key": f"k{n}", "timestamp": START + 60 * (step if step < 40 else 2000 * step), "value": 1}
        for step in range(43)
        for n in range(70)
    ]
    records = [[*events[at : at + 7], *[{}] * (at % 5 == 0)] for at in range(0, len(events), 7)]

    def measured(committer, written, generation):
        points.append(written.points)
        commit(committer, written, generation)

    site.send(records, None)
    monkeypatch.setattr(transaction, "ROUND_POINTS", 1000)
    monkeypatch.setattr(router, "COUNTED_EVENTS", 30)
    monkeypatch.setattr(transaction.Committer, "commit", measured)
    metrics = site.run(bucket=60, route=route, silence=0)
    assert max(points) < 100_000 < 250_000 < sum(points)
    assert total(metrics, "records_total") == len(records)
    assert len(site.records(site.settings.dead_letters)) == len(records) / 5
    expected, alerts = scored(events, bucket=60), by_key(site.alerts())
    assert {key: alerts.get(key, [])[: len(own)] for key, own in expected.items()} == expected


@pytest.fixture
def megabytes_are_series(monkeypatch):
    """With these settings, `max_memory = 750` leaves 10 MB, which about 100 series fill."""
    monkeypatch.setattr(memory, "WORKING_MEGABYTES", 740)
    return {"window": 10_000, "publish": "all", "max_memory": 750}


def published(site):
    return [(a["key"], a["timestamp"]) for a in site.alerts() if a["kind"] == "event"]


def test_the_limit_holds_for_all_partitions_together_and_in_a_replay(
    site, caplog, megabytes_are_series
):
    first, second = fleet(300, 4), fleet(300, 4, start=4)
    site.send(first)
    with site.worker(crash=True, **megabytes_are_series) as metrics:
        eventually(lambda: total(metrics, "memory_limited"))
    assert "fill their share of max_memory = 750" in caplog.text
    # The next owner has plenty of room, but must replay with the limits that applied at the time.
    with site.worker(**megabytes_are_series | {"max_memory": 4000}) as metrics:
        held = eventually(
            lambda: total(metrics, "restore_progress") == 4 and total(metrics, "series_bytes")
        )
        assert 1e6 < held <= 10e6
        site.send(second)
    letters = [json.loads(record.value) for record in site.records(site.settings.dead_letters)]
    assert letters and all(letter["timestamp"] < second[0]["timestamp"] for letter in letters)
    assert len(set(published(site))) == len(published(site)) == len(first + second) - len(letters)


def test_a_partition_that_does_not_fit_waits_and_loses_nothing(sites, caplog, megabytes_are_series):
    site, first, second = sites(partitions=2), fleet(90, 3), fleet(90, 3, start=3)
    site.send(first)
    site.run(**megabytes_are_series | {"max_memory": 4000})
    site.send(second)
    with site.worker(wait=False, **megabytes_are_series) as metrics:
        eventually(lambda: "Partition 1 is not scored" in caplog.text)
        eventually(lambda: total(metrics, "records_total"))
        assert not metrics.ready and total(metrics, "memory_limited")
        with site.worker(**megabytes_are_series):
            eventually(lambda: metrics.ready)
    assert by_key(site.alerts()) == scored(first + second, window=10_000, publish="all")
