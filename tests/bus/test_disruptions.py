"""Ordinary operations around a group: topics that are deleted, producers that change, and more."""

import contextlib
import time
from collections import Counter
from types import SimpleNamespace

import pytest
from kafka import KafkaAdminClient
from kafka.errors import KafkaConnectionError

from streamer.bus.client import assembly, connection, transaction
from streamer.bus.client.records import ReadLimits
from streamer.bus.runtime import health, worker
from streamer.bus.runtime.decoding import LiveDecoder
from streamer.bus.runtime.supervisor import LONGEST_PAUSE, Restarts
from streamer.config.service import MonitoringSettings
from streamer.errors import StreamerError
from streamer.monitor import Monitor
from tests.bus.site import START, by_key, fleet, scored, total
from tests.programs import eventually
from tests.servers import get

EITHER_PATH = pytest.mark.parametrize("route", ["auto", "always"])
FIRST, SECOND = fleet(10, 100), fleet(10, 150, start=100)
ALL = {"publish": "all"}


def series_key(event):
    return event["key"]


@EITHER_PATH
def test_a_recreated_input_is_read_from_its_start(sites, caplog, route):
    """Once under a running worker, and once while none runs."""
    site, third = sites(partitions=1), fleet(10, 200, start=250)

    site.send(FIRST)
    with site.worker(route=route, **ALL) as running:
        site.drain()
        site.delete(site.input)
        eventually(lambda: "does not exist" in caplog.text)
        site.create(site.input)
        site.send(SECOND)
    site.delete(site.input)
    site.create(site.input)
    site.send(third)
    for metrics in (running, site.run(**ALL)):
        assert total(metrics, "disruptions_total") == 1
        assert total(metrics, "disruptions_total", cause="topic_recreated") == 1
        assert total(metrics, "lost_records_total") == 0
    assert "deleted and created again" in caplog.text
    assert by_key(site.alerts()) == scored(FIRST + SECOND + third, **ALL)


def test_an_input_that_is_replaced_within_a_round_is_scored_whole(sites, monkeypatch):
    """The fetch at the old offset succeeds, and brings records of the new topic."""
    site, read, replacing = sites(partitions=1), worker.Worker._read, []

    def replace_first(self, deadline):
        if replacing:
            site.delete(site.input)
            site.create(site.input)
            site.send(SECOND)
            deadline = time.monotonic() + 1
            replacing.clear()
        read(self, deadline)

    monkeypatch.setattr(worker.Worker, "_read", replace_first)
    site.send(FIRST)
    with site.worker(checkpoint_interval=0.001, **ALL) as metrics:
        site.drain()
        replacing.append(True)
        eventually(lambda: total(metrics, "recoveries_total"))
    assert by_key(site.alerts()) == scored(FIRST + SECOND, **ALL)


@EITHER_PATH
def test_lost_state_is_learned_again_without_output(sites, caplog, route):
    site = sites(partitions=2)
    site.send_lines(b"bad\tnot an event\n")
    site.send(FIRST)
    with site.worker(route=route, **ALL) as metrics:
        site.drain()
        site.delete(site.settings.state_topic)
        eventually(lambda: total(metrics, "disruptions_total", cause="state_lost") == 2)
        site.send(SECOND)
    assert total(metrics, "relearned_records_total") == len(FIRST) + 1
    assert total(metrics, "events_total") == len(FIRST + SECOND)
    assert "its state is lost" in caplog.text
    assert len(site.records(site.settings.dead_letters)) == 1
    assert by_key(site.alerts()) == scored(FIRST + SECOND, **ALL)


def test_the_services_other_topics_are_created_again(sites):
    site = sites(partitions=1)
    site.send(FIRST)
    with site.worker(route="always", checkpoint_interval=0.001, **ALL) as metrics:
        site.drain()
        before = site.alerts()
        site.admin.delete_topics([site.alerts_topic, site.settings.routed_topic])
        eventually(lambda: total(metrics, "disruptions_total", cause="topic_recreated"))
        site.send(SECOND)
    assert by_key(before + site.alerts()) == scored(FIRST + SECOND, **ALL)


@EITHER_PATH
def test_a_crash_and_then_expired_offsets_repeat_nothing(sites, route):
    site = sites(partitions=2)
    site.send(FIRST)
    site.send_lines(b"bad\tnot an event\n")
    site.run(route=route, crash=True, **ALL)
    site.admin.delete_groups([site.group])
    site.send(SECOND)
    assert total(site.run(**ALL), "disruptions_total", cause="offsets_lost") == 2
    assert len(site.records(site.settings.dead_letters)) == 1
    assert by_key(site.alerts()) == scored(FIRST + SECOND, **ALL)


def test_an_open_transaction_is_lag_and_no_silence(sites):
    """Two groups read one input. A series that really stops is reported all the same."""
    site = sites(partitions=1)
    routed = sites(input_topic=site.input)
    beats = [
        {"key": k, "timestamp": START + n / 10, "value": n % 3} for n in range(40) for k in "ab"
    ]

    def silent(site):
        return [alert["key"] for alert in site.alerts() if alert["kind"] == "silence"]

    def begin():
        holder.begin_transaction()
        holder.send(site.input, b'{"value": 1}', b"other").get(30)

    holder = connection.producer(site.settings, transactional_id=site.group)
    holder.init_transactions()
    site.send(beats[:60])
    begin()
    site.send(beats[60:])
    with (
        contextlib.closing(holder),
        site.worker(min_silence=0.5) as first,
        routed.worker(min_silence=0.5, route="always") as second,
    ):
        for metrics in (first, second):
            eventually(lambda m=metrics: total(m, "lag", topic=site.input) == 21)
        time.sleep(3)  # which is long enough for a silence
        assert silent(site) == silent(routed) == []

        def reported():
            """One transaction follows another, so that the input is never read to its end."""
            holder.commit_transaction()
            begin()
            time.sleep(0.3)
            return {"a", "b"} <= set(silent(site)) & set(silent(routed))

        eventually(reported)
        holder.commit_transaction()


@pytest.mark.parametrize(("series", "workers"), [(12, 1), (2, 2), (100, 2)])
def test_series_keep_their_models_when_the_partitioner_changes(site, caplog, series, workers):
    before, after = fleet(series, 50), fleet(series, 50, start=50)
    settings = ALL | {"route_lateness": 1}
    with contextlib.ExitStack() as stack:
        running = [stack.enter_context(site.worker(**settings)) for _ in range(workers)]
        eventually(lambda: all(total(m, "restore_progress") == 4 / workers for m in running))
        site.send(before)
        site.drain()
        assert "go through" not in caplog.text
        site.send(after, series_key, "-Xpartitioner=murmur2")
    assert "to other partitions" in caplog.text
    assert by_key(site.alerts()) == scored(before + after, **ALL)


def test_any_steady_partitioner_is_scored_in_place(sites, caplog):
    events = fleet(80, 3)
    known, custom = sites(), sites()
    known.send(events, series_key, "-Xpartitioner=fnv1a")
    for number in range(4):
        custom.send(
            [e for e in events if int(e["key"][1:]) % 4 == number], series_key, f"-p{number}"
        )
    with known.worker(), custom.worker():
        known.drain()
        # This shows that the partitioner was recognised, and not taken for an unknown one.
        notes = known.cluster.group_offsets(known.group)
        assert all("fnv1a" in n.metadata for p, n in notes.items() if p.topic == known.input)
    assert "go through" not in caplog.text


def test_one_series_that_a_custom_partitioner_moves_keeps_its_model(sites, caplog, monkeypatch):
    monkeypatch.setattr("streamer.bus.routing.directory.RECENT", 1)  # Each key fills a supplement.
    site, old, new = sites(partitions=2), fleet(80, 2), fleet(1, 40, prefix="late")
    moved = fleet(1, 10, 40, "late")
    with site.worker(crash=True, **ALL):
        for number in range(2):
            site.send(old[number::2], series_key, f"-p{number}")
        site.drain()
        site.send(new, series_key, "-p0")
        site.drain()
        site.send(later := fleet(1, 2, prefix="later"), series_key, "-p0")
    assert "go through" not in caplog.text
    site.send(moved, series_key, "-p1")
    site.run(**ALL)
    assert "to other partitions" in caplog.text
    assert by_key(site.alerts()) == scored(old + new + later + moved, **ALL)


def test_a_dropped_connection_costs_no_state(sites, monkeypatch, caplog):
    site, describe, drops = sites(partitions=1), KafkaAdminClient.describe_topics, Counter()

    def flaky(admin, topics):
        if admin is not site.admin:
            drops["calls"] += 1
            if drops["calls"] % 2:
                raise KafkaConnectionError("socket disconnected")
        return describe(admin, topics)

    with site.worker(**ALL) as metrics:
        monkeypatch.setattr(KafkaAdminClient, "describe_topics", flaky)
        site.send(FIRST)
        eventually(lambda: drops["calls"] > 6)
    assert total(metrics, "recoveries_total") == 0 and "advertised" not in caplog.text
    assert by_key(site.alerts()) == scored(FIRST, **ALL)


@pytest.mark.parametrize("visible", [True, False], ids=["known limit", "hidden limit"])
def test_an_alert_that_is_too_large_names_the_cure_and_is_not_lost(sites, monkeypatch, visible):
    site = sites(partitions=1)
    site.create(site.alerts_topic, 1, {"max.message.bytes": "2000"})
    if not visible:  # the service needs no right to see the settings of that topic
        configs = worker.Cluster.topic_configs

        def hidden(cluster, topic):
            return {} if topic == site.alerts_topic else configs(cluster, topic)

        monkeypatch.setattr(worker.Cluster, "topic_configs", hidden)
    events = [*fleet(2, 20), *fleet(1, 1, prefix="long" * 500), *fleet(2, 20, start=20)]
    site.send(events)
    with pytest.raises(StreamerError, match=rf"{site.alerts_topic}.*Raise its max.message.bytes"):
        site.run(**ALL)
    site.configure(site.alerts_topic, {"max.message.bytes": "6000"})
    site.run(**ALL)
    assert by_key(site.alerts()) == scored(events, **ALL)


def test_a_compacted_dead_letter_topic_is_refused_at_the_start(site):
    site.create(site.settings.dead_letters, 1, {"cleanup.policy": "compact"})
    with pytest.raises(StreamerError, match=r"dead-letters' is compacted.*policy to delete"):
        site.run()


def test_a_worker_that_cannot_commit_is_unhealthy_and_says_so_once(sites, monkeypatch, caplog):
    site = sites(partitions=1)
    # The worker's records seem ten minutes old, and this topic takes none older than five. A limit
    # of 0 would now and then refuse the broker's own abort marker, which hangs the transaction.
    monkeypatch.setattr(assembly, "time", SimpleNamespace(time=lambda: time.time() - 600))
    site.create(site.alerts_topic, 1, {"message.timestamp.before.max.ms": "300000"})
    site.send(FIRST)
    monkeypatch.setattr(health, "STREAK_SECONDS", 0.5)
    with (
        Monitor(MonitoringSettings(metrics_port=0)) as monitor,
        site.worker(wait=False, **ALL) as metrics,
    ):
        monitor.watch(metrics)
        url = f"http://127.0.0.1:{monitor.port}/healthz"
        eventually(lambda: get(url)[0] == 503 and total(metrics, "recoveries_total") >= 3)
        site.configure(site.alerts_topic, {"message.timestamp.before.max.ms": "3600000"})
        eventually(lambda: get(url)[0] == 200)
    said = [r for r in caplog.records if r.name == health.__name__ and r.levelname != "INFO"]
    assert [r.levelname for r in said] == ["WARNING", "ERROR"]
    assert site.alerts_topic in said[1].message and "Check the settings" in said[1].message
    assert by_key(site.alerts()) == scored(FIRST, **ALL)


def test_a_busy_worker_commits_in_bounded_rounds_and_is_not_waiting(sites, monkeypatch, caplog):
    site, read, commit, sizes = (
        sites(partitions=1),
        LiveDecoder.read,
        transaction.Committer.commit,
        [],
    )

    def slowly(*arguments):
        time.sleep(0.1)
        return read(*arguments)

    def measured(committer, written, generation):
        sizes.append(sum(record.topic == site.alerts_topic for record in written.records))
        commit(committer, written, generation)

    monkeypatch.setattr(LiveDecoder, "read", slowly)
    monkeypatch.setattr(transaction.Committer, "commit", measured)
    monkeypatch.setattr(transaction, "ROUND_BYTES", 100_000)
    monkeypatch.setattr(worker, "read_limits", lambda _: ReadLimits(piece_records=100))
    monkeypatch.setattr(health, "PATIENCE_SECONDS", 0.05)
    with site.worker(commit_interval=0.3, **ALL):
        caplog.clear()  # It may have had to wait for its group.
        site.send(FIRST)
    assert 0 < max(sizes) < 300 and "Waiting" not in caplog.text
    assert by_key(site.alerts()) == scored(FIRST, **ALL)


def test_a_worker_that_keeps_being_killed_is_restarted_ever_more_slowly():
    restarts = Restarts()
    assert [restarts.pause(lifetime=5) for _ in range(11)][::2] == [
        1,
        4,
        16,
        64,
        256,
        LONGEST_PAUSE,
    ]
    assert restarts.pause(lifetime=3600) == 1
