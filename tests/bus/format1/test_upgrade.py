"""A group whose topics release 0.1.0 wrote. `benchmarks/upgrade.py` runs the two side by side."""

import contextlib
import lzma

import msgpack
import pytest
from kafka import OffsetAndMetadata, TopicPartition

from streamer.bus.client import connection
from streamer.bus.runtime.service import check
from streamer.bus.state import checkpointer, entries
from streamer.detector import snapshots
from tests.bus.format1.scene import AUTO, PLAIN, SAVED, SETTINGS, UNSAVED, events, path, stage
from tests.bus.site import START, by_key, scored, total
from tests.programs import eventually, require

LATER = events(PLAIN + AUTO, range(320, 420))


def restore(site, recorded):
    """Fill the group's topics and offsets as they were recorded."""
    state, routed = site.settings.state_topic, site.settings.routed_topic
    check(site.settings)
    site.send(SAVED + UNSAVED)
    inbox = {(number, offset): record for number, offset, *record in recorded["routed"]}
    with contextlib.closing(connection.producer(site.settings)) as producer:
        for number, key, value in recorded["state"]:
            producer.send(state, value, key, partition=number)
        for number, end in enumerate(recorded["routed_ends"]):
            for offset in range(end):  # a record without effect stands in for each marker
                key, value = inbox.get((number, offset), (entries.ROUTE, b""))
                producer.send(routed, value, key, partition=number)
    offsets = {
        TopicPartition(site.input if is_input else routed, number): OffsetAndMetadata(at, "", -1)
        for is_input, number, at in recorded["offsets"]
    }
    with connection.consumer(site.settings, group_id=site.group) as consumer:
        consumer.commit(offsets)


@pytest.mark.parametrize("route", ["auto", "always"])
def test_the_group_goes_on_where_it_was(kafka, tmp_path, route):
    require("kcat")
    recorded = msgpack.unpackb(lzma.decompress(path(route).read_bytes()))
    with stage(kafka.bootstrap, tmp_path, route) as site:
        restore(site, recorded)
        site.send(LATER)
        assert total(site.run(crash=True, **SETTINGS), "disruptions_total") == 0
        alerts = by_key(site.alerts())
        state = {(r.partition, r.key): r.value for r in site.records(site.settings.state_topic)}
    points = {key: [a for a in own if a["kind"] == "event"] for key, own in alerts.items()}
    expected = scored(SAVED + UNSAVED + LATER, publish="all")
    for key in PLAIN + AUTO:
        assert [a["value"] for a in points[key]] == [e["value"] for e in LATER if e["key"] == key]
    for key in PLAIN:
        undisturbed = [a["p_value"] for a in expected[key] if a["kind"] == "event"][-100:]
        assert [a["p_value"] for a in points[key]] == pytest.approx(undisturbed)
    # The default model may score differently from release to release, but it starts warm and calm.
    assert all(a["p_value"] is not None for key in AUTO for a in points[key])
    assert sum(a["opens"] for key in AUTO for a in points[key]) <= 1
    resolved = [a["incident"] for a in alerts["auto0"] if a["kind"] == "resolved"]
    assert resolved[:1] == [recorded["incident"]]
    # Even without a clean stop, an old worker would now refuse these partitions as too new, rather
    # than replay what the new one has scored.
    assert [msgpack.unpackb(state[n, entries.MANIFEST])[0] for n in range(2)] == [2, 2]


def test_incidents_stay_whole_when_a_replay_judges_otherwise(sites, monkeypatch):
    site, finish, healthy = sites(partitions=1), snapshots.Loader.finish, [99, 101] * 30
    faults = {"only old": [200], "only new": [0]}
    faults["ended by old"] = [200, *healthy[:8], 0, *healthy[:10]]

    def send(values, start=0):
        site.send(
            {"key": key, "timestamp": START + 60 * step, "value": value}
            for key in faults
            for step, value in enumerate(values(key), start)
        )

    def load_into_another_model(loader, stored):
        yield from finish(loader, stored)
        rules = [{"match": "only old", "direction": "down"}]
        loader.detector.reconfigure(direction="both", rules=rules)

    with monkeypatch.context() as old:
        old.setattr(checkpointer, "RELEASE", "an earlier one")
        old.setattr(checkpointer.Checkpointer, "due", False)
        with site.worker(crash=True, direction="up", model="z"):
            eventually(site.committed)  # The only checkpoint comes before these events.
            send(lambda key: healthy + faults[key])
    assert [a["key"] for a in site.alerts() if a["kind"] == "resolved"] == ["ended by old"]
    with monkeypatch.context() as new:
        new.setattr(snapshots.Loader, "finish", load_into_another_model)
        site.run(crash=True, model="z")
    send(lambda key: healthy, 100)
    site.run(model="z")
    alerts = site.alerts()
    opened = [alert["incident"] for alert in alerts if alert["opens"]]
    resolved = {alert["incident"]: alert for alert in alerts if alert["kind"] == "resolved"}
    assert sorted(opened) == sorted(a["incident"] for a in alerts if a["kind"] == "resolved")
    assert {resolved[each]["key"] for each in opened} == faults.keys()
    assert {a["key"] for a in resolved.values() if a["reason"] == "retired"} == {"only old"}


def test_what_old_workers_read_during_an_upgrade_keeps_format_1():
    """They read the router's clock, requests to forget, and the handovers of other partitions."""
    handover = entries.Handover(7, 9, True, "id")
    for entry in (1.5, "key", b"residents", handover):
        assert msgpack.unpackb(entries.seal(entry))[0] == 1
    fields = msgpack.unpackb(msgpack.unpackb(entries.seal(handover))[2])
    assert fields.items() >= {"offset": 7, "history_end": 9}.items()
