"""Each series gets one window, however its records are keyed."""

import time

import pytest
from kafka import TopicPartition

from streamer.bus.client.records import ReadLimits
from streamer.bus.routing import router
from streamer.bus.routing.router import Router
from streamer.bus.runtime import worker
from streamer.bus.state.entries import MERGE
from streamer.errors import StreamerError
from tests.bus.site import START, Crash, by_key, fleet, scored, total
from tests.programs import eventually

KEYS = {
    "none": None,
    "mixed": lambda event: event["key"] if event["value"] > 100 else None,
    "host": lambda event: f"host{event['timestamp'] // 60 % 7}",
}


@pytest.mark.parametrize("keys", KEYS)
def test_a_backlog_gives_the_alerts_of_the_ordered_stream(site, keys):
    events = fleet(20, 500)
    site.send(events, KEYS[keys])
    site.run(publish="all", route_buffer=500, route_lateness=1)
    assert by_key(site.alerts()) == scored(events, publish="all")
    assert sum(site.offsets(site.settings.routed_topic).values()) < len(events) / 10


def test_several_workers_keep_the_order_of_a_live_stream(site):
    parts = [fleet(20, 30, start) for start in range(0, 300, 30)]
    settings = {"publish": "all", "route_lateness": 1}
    with site.worker(**settings) as first, site.worker(**settings) as second:
        for part in parts:
            site.send(part, None)
        eventually(lambda: total(first, "events_total") and total(second, "events_total"))
    events = [event for part in parts for event in part]
    assert by_key(site.alerts()) == scored(events, publish="all")


def test_workers_share_a_backlog_and_wait_for_a_reader_that_is_stuck(site, monkeypatch):
    """They crash with events in their checkpoints. The series are overdue all the while."""
    events = [e | {"timestamp": START + (e["timestamp"] - START) / 6000} for e in fleet(20, 300)]
    settings = {"publish": "all", "route": "always", "route_buffer": 200, "min_silence": 0}
    settings |= {"crash": True, "wait": False, "checkpoint_interval": 0.2}
    site.send(events, None, "-Xbatch.num.messages=100")
    stuck, paused = {TopicPartition(site.input, 3)}, Router.paused.fget
    monkeypatch.setattr(Router, "paused", property(lambda r: paused(r) | stuck & r.sources.keys()))
    monkeypatch.setattr(router, "WINDOW_BYTES", 0)
    monkeypatch.setattr(router, "PACKET_EVENTS", 30)
    monkeypatch.setattr(worker, "read_limits", lambda _: ReadLimits(piece_records=100))

    def partitions_held():
        state = {(r.partition, r.key): r.value for r in site.records(site.settings.state_topic)}
        return sum(len(v or b"") > 1000 for (_, key), v in state.items() if key == MERGE + b"0")

    with pytest.raises(Crash), site.worker(**settings) as alone:
        eventually(lambda: total(alone, "records_total") >= 600 and partitions_held() == 4)
        raise Crash
    assert site.alerts() == []
    sent = {p: offset for p, offset in site.committed().items() if p.topic == site.input}
    assert max(sent.values()) <= 300
    with site.worker(**settings) as first, site.worker(**settings) as second:
        eventually(
            lambda: total(first, "restore_progress") == total(second, "restore_progress") == 2
        )
        stuck.clear()
    rest = len(events) - sum(sent.values())
    assert all(0.4 < total(each, "records_total") / rest < 0.6 for each in (first, second))
    # A series may fall silent only after its last event.
    expected, alerts = scored(events, publish="all"), by_key(site.alerts())
    assert {key: own[: len(expected[key])] for key, own in alerts.items()} == expected


def test_a_straggler_within_the_lateness_takes_its_place(site):
    events = fleet(1, 3)
    with site.worker(publish="all", route="always", route_lateness=5) as metrics:
        site.send(events[1:], None, "-p0")
        eventually(lambda: total(metrics, "records_total") == 2)
        site.send(events[:1], None, "-p1")
    assert by_key(site.alerts()) == scored(events, publish="all")


def test_partitions_that_contradict_each_other_do_not_block(site):
    events = fleet(1, 6)
    with site.worker(route="always") as metrics:
        site.send(events[::-2], None, "-p0")
        site.send(events[-2::-2], None, "-p1")
    assert total(metrics, "events_total") == 6


def test_windows_stay_when_keys_stop(site):
    """kcat's partitioner is not the router's, so this holds only if series keep their homes."""
    keyed, unkeyed, later = (fleet(20, 100, start) for start in (0, 100, 200))
    site.send(keyed)
    with site.worker(publish="all", crash=True, route_lateness=1):
        site.drain()
        assert not any(site.offsets(site.settings.routed_topic).values())
        site.send(unkeyed, None)
    site.send(later, None)
    site.run(publish="all")
    assert by_key(site.alerts()) == scored(keyed + unkeyed + later, publish="all")


def test_windows_stay_when_the_input_gains_partitions(site):
    parts = [fleet(20, 100, start) for start in (0, 100, 200)]
    site.send(parts[0])
    with site.worker(publish="all", route_lateness=1):
        for count, part in zip((6, 7), parts[1:], strict=True):
            site.drain()
            site.admin.create_partitions({site.input: count})
            eventually(lambda count=count: len(site.offsets(site.input)) == count)
            site.send(part)
    assert by_key(site.alerts()) == scored(parts[0] + parts[1] + parts[2], publish="all")


def test_never_routing_trusts_the_producers_and_reports_growth(site):
    events = fleet(8, 100)
    site.send(events, lambda event: f"host-of-{event['key']}")
    site.run(route="never")
    assert not any(site.offsets(site.settings.routed_topic).values())
    assert by_key(site.alerts()) == scored(events)
    site.admin.create_partitions({site.input: 5})
    with pytest.raises(StreamerError, match="has gained partitions"):
        site.run(route="never")


def test_a_compacted_input_loses_nothing_in_a_crash(sites):
    compact = {"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"}
    site = sites(partitions=1, configs=compact)
    with pytest.raises(StreamerError, match="is compacted"):
        site.run(route="never")
    before, after = fleet(2, 100), fleet(2, 1, start=100)
    site.send(before)
    site.run(publish="all", crash=True)
    time.sleep(0.01)  # so that the next record starts a segment, and the last can be cleaned
    site.send(after)
    eventually(lambda: len(list(site.lines(site.input))) < 100)
    site.run(publish="all")
    assert by_key(site.alerts()) == scored(before + after, publish="all")


def test_routed_events_are_deleted_once_a_checkpoint_has_them(site):
    site.send(fleet(20, 50), None)
    site.run()
    assert b"events" not in {record.key for record in site.records(site.settings.routed_topic)}
