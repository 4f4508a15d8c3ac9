"""Framed records from a real broker to alerts, while the registry comes and goes."""

import threading

import pytest
from kafka import TopicPartition

from streamer.bus.client import connection
from streamer.bus.runtime import schemas
from streamer.bus.state.checkpointer import Checkpointer
from tests.bus.site import by_key, fleet, scored, total
from tests.formats.producers import to_json
from tests.programs import eventually
from tests.registry.producers import READING, avro, field, frame, record
from tests.registry.server import register

RENAMED = record(note="string", timestamp="long", key="string")
RENAMED["fields"].append(field("load", ["null", "double"], aliases=["value"]))
EVERY = {"publish": "all", "silence": 0}


def first_version(number):
    return lambda event: avro(number, READING, event | {"timestamp": event["timestamp"] * 1000})


def second_version(number):
    return lambda event: avro(number, RENAMED, event | {"note": "", "load": event["value"]})


def send(site, events, write, key=str.encode):
    producer = connection.producer(site.settings)
    sent = [producer.send(site.input, write(event), key(event["key"])) for event in events]
    producer.close()
    assert all(future.succeeded() for future in sent)


def reasons(site):
    letters = site.records(site.settings.dead_letters)
    return [dict(letter.headers)["streamer.reason"].decode() for letter in letters]


@pytest.mark.parametrize("framed_keys", [False, True])
def test_the_stream_waits_for_the_registry(sites, registry, caplog, framed_keys):
    """Framed keys differ from their series' keys, so in that case the router does the reading."""
    site, url, hang = sites(partitions=2), registry.url, threading.Event()
    writers = [first_version(register(url, READING)), second_version(register(url, RENAMED))]
    in_json, in_key = register(url, {"type": "object"}, "JSON"), register(url, "string")
    writers.append(lambda event: frame(in_json, to_json(event)))
    key = (lambda name: avro(in_key, "string", name)) if framed_keys else str.encode
    parts = [fleet(6, 40, start) for start in (0, 40, 80)]
    registry.authorization = "Bearer hunter2"
    sign_in = {"schema_registry_url": url, "schema_registry_token": "hunter2"}
    send(site, parts[0], writers[0], key)
    with site.worker(**sign_in, **EVERY) as metrics:
        site.drain()
        before, members = site.committed(), site.cluster.group(site.group)["members"]
        registry.fault = lambda: (401, {})
        send(site, parts[1], writers[1], key)
        eventually(lambda: "refuses access (401)" in caplog.text and not metrics.ready)
        asked, registry.fault = len(registry.asked), lambda: hang.wait() and None
        send(site, parts[2], writers[2], key)
        # The worker goes on with its rounds while a request hangs, and so sees the lag grow.
        eventually(lambda: len(registry.asked) > asked)
        eventually(lambda: total(metrics, "lag", topic=site.input) == 2 * len(parts[1]))
        assert not metrics.ready and not metrics.failing
        inputs = [TopicPartition(site.input, number) for number in (0, 1)]
        assert [site.committed()[p] for p in inputs] == [before[p] for p in inputs]
        registry.fault = None
        hang.set()
        eventually(lambda: metrics.ready and "answers again" in caplog.text)
        assert site.cluster.group(site.group)["members"] == members
    assert by_key(site.alerts()) == scored([e for part in parts for e in part], **EVERY)
    assert not reasons(site) and not total(metrics, "recoveries_total")
    assert ("events now go through" in caplog.text) == framed_keys
    state = b"".join(each.value or b"" for each in site.records(site.settings.state_topic))
    assert b"hunter" not in state and "hunter" not in caplog.text


def test_a_replay_reads_what_was_read_whatever_the_registry_says_by_then(
    sites, registry, monkeypatch
):
    monkeypatch.setattr(Checkpointer, "due", False)
    monkeypatch.setattr(schemas, "REPLICA_SECONDS", 0.1)
    monkeypatch.setattr(schemas, "UNKNOWN_SECONDS", 0)
    site, url = sites(partitions=1), registry.url
    first, second = first_version(register(url, READING)), second_version(2)
    parts = [fleet(3, 20, start) for start in range(0, 120, 20)]
    with site.worker(crash=True, schema_registry_url=url, **EVERY):
        send(site, parts[0], first)
        site.drain()
        send(site, parts[1], first)
        send(site, parts[2], second)  # Its schema is not registered yet.
        site.drain()
    assert register(url, RENAMED) == 2
    with site.worker(crash=True, schema_registry_url=url, **EVERY):
        send(site, parts[3], second)
        site.drain()
        send(site, parts[4], second)
    registry.fault = lambda: None
    with site.worker(schema_registry_url=url, **EVERY):  # It restores without the registry.
        registry.listings.clear()
        registry.fault = None
        send(site, parts[5], second)
    del parts[2]
    assert by_key(site.alerts()) == scored([e for part in parts for e in part], **EVERY)
    assert reasons(site) == ["unknown_schema"] * 60


def test_a_replica_gets_time_to_learn_a_new_schema(sites, registry, monkeypatch):
    monkeypatch.setattr(schemas, "REPLICA_SECONDS", 0.1)
    site = sites(partitions=1)
    send(site, fleet(1, 5), first_version(register(registry.url, READING)))

    def behind():
        registry.fault = None
        return 404, {"error_code": 40403}

    registry.fault = behind
    assert total(site.run(schema_registry_url=registry.url), "events_total") == 5


def test_check_tries_the_registry_and_the_records(sites, registry, command):
    site = sites(partitions=1)
    send(site, fleet(2, 5), first_version(register(registry.url, READING)))
    flags = site.flags(schema_registry_url=registry.url, model="normal")
    ending, printed = command("check", *flags)
    assert ending == 0 and "10 events of 2 series" in printed
    assert "Set schema_registry_url" in command("check", *site.flags(model="normal"))[0]
    registry.authorization = "Bearer hunter2"
    assert "refuses access" in command("check", *flags)[0]
