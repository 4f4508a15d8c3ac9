"""Scoring, commands and crashes in the midst of a checkpoint that takes many rounds."""

import math
from dataclasses import replace

import pytest
from kafka import TopicPartition

from streamer import Detector
from streamer.bus.client.positions import Committed
from streamer.bus.commands.inboxes import Inboxes
from streamer.bus.commands.replicas import Replicas
from streamer.bus.runtime.context import Latest
from streamer.bus.state import checkpointer, entries
from streamer.config.fields import build
from streamer.config.settings import Settings
from streamer.detector import snapshots
from streamer.detector.snapshots.contents import JOURNAL, MODELS
from tests.bus.site import QUICK, Crash, alerts_of, as_batch, by_key, fleet, scored, total
from tests.programs import eventually

PARTS = [fleet(24, 40, start) for start in range(0, 240, 40)]


@pytest.fixture
def small_steps(monkeypatch):
    """Each step of a checkpoint writes one model."""
    monkeypatch.setattr(snapshots.writing, "BLOCK_BYTES", 4096)
    monkeypatch.setattr(checkpointer, "STEP_BYTES", 1)


@pytest.fixture
def allowed(small_steps, monkeypatch):
    """Checkpoints write only as many more models as `allowed["models"]` says, and then wait."""
    allowed, advance = {"models": math.inf}, snapshots.Draft.advance

    def held_back(draft, most_bytes):
        if most_bytes < math.inf and allowed["models"] <= 0:
            return advance(draft, 0)
        allowed["models"] -= 1
        return advance(draft, most_bytes)

    monkeypatch.setattr(snapshots.Draft, "advance", held_back)
    return allowed


def stored(site):
    latest = {(r.partition, r.key): r.value for r in site.records(site.settings.state_topic)}
    return {key: value for key, value in latest.items() if value is not None}


def manifests(site):
    return [value for (_, key), value in sorted(stored(site).items()) if key == entries.MANIFEST]


def has_chunk(site, kind):
    chunks = [key for _, key in stored(site) if key.startswith(entries.CHUNK)]
    return any(kind.encode() in key.removeprefix(entries.CHUNK) for key in chunks)


def notes(site):
    offsets = site.cluster.group_offsets(site.group)
    inboxes = [offsets[p] for p in offsets if p.topic == site.settings.routed_topic]
    return [entries.InboxNote.of(Committed.read(each)) for each in inboxes]


def test_nothing_waits_for_a_checkpoint_and_a_crash_within_one_changes_nothing(
    sites, allowed, monkeypatch
):
    monkeypatch.setattr(checkpointer.Checkpointer, "due", False)
    site, twin, expected = sites(partitions=2), Detector(model="normal", publish="all"), []
    later = {"publish": "all", "alpha": 0.5, "value": "v"}

    def send(part, *key, name="v"):
        site.send([{**event, "value": None, name: event["value"]} for event in part], *key)
        expected.extend(alerts_of(twin.feed(as_batch(part))))
        site.drain()

    def unkeyed(event):
        return "host"

    with site.worker(publish="all"):
        send(PARTS[0], name="value")
    first, allowed["models"] = manifests(site), 3
    latest = Latest(build(Settings, site.names | QUICK | {"publish": "all"}))
    inboxes = Inboxes(site.cluster, site.settings)
    # A reload, a request to forget and a handover come, and no checkpoint gets to its end.
    with site.worker(crash=True, latest=latest):
        send(PARTS[1], name="value")
        latest.settings = replace(latest.settings, **later)
        twin.reconfigure(alpha=0.5)
        eventually(lambda: sum(key.startswith(entries.TURN) for _, key in stored(site)) == 2)
        eventually(lambda: allowed["models"] <= 0)
        send(PARTS[2])
        inboxes.broadcast(entries.FORGET, ["s3"])
        expected += alerts_of(twin.forget("s3"))
        eventually(lambda: all(note.unerased >= 0 for note in notes(site)))
        send(PARTS[3], unkeyed)
        eventually(lambda: len(site.alerts()) == len(expected))
    assert manifests(site) == first and has_chunk(site, JOURNAL) and not inboxes.confirmed(0)
    with Replicas(site.cluster, site.settings) as replicas:
        copies = [replicas.restore(number).detector for number in range(2)]
    sizes = {key: len(copy.points(key).points) for copy in copies for key in copy.table.slots}
    assert sizes == {key: len(twin.points(key).points) for key in twin.table.slots}
    # The next owner replays all that. Its checkpoint gets a journal, and then it crashes.
    allowed["models"] = 3
    with site.worker(crash=True, **later) as metrics:
        eventually(lambda: allowed["models"] <= 0)
        send(PARTS[4], unkeyed)
        eventually(lambda: len(site.alerts()) == len(expected))
        allowed["models"] = math.inf
        assert inboxes.confirmed(60) and has_chunk(site, JOURNAL)
        assert total(metrics, "events_total") == len(PARTS[4])
    with site.worker(**later):
        send(PARTS[5], unkeyed)
        eventually(lambda: len(site.alerts()) >= len(expected))
    assert by_key(site.alerts()) == by_key(expected)
    # No chunk of the checkpoint that was cut short is left.
    heads = [entries.unseal(each, entries.Manifest, b"").head for each in manifests(site)]
    wanted = {(n, name) for n, head in enumerate(heads) for name in snapshots.Loader(head).wanted}
    keys = [(n, key.decode().partition("chunk/")[2]) for n, key in stored(site)]
    assert {key for key in keys if key[1]} == wanted


def test_a_checkpoint_that_cannot_wait_is_written_in_steps_too(sites, small_steps, monkeypatch):
    """An upgrade needs one. The first attempt ends when all but its last step are committed."""
    site = sites(partitions=1)
    with monkeypatch.context() as old:
        old.setattr(checkpointer, "RELEASE", "an earlier one")
        old.setattr(checkpointer.Checkpointer, "due", False)
        site.send(PARTS[0])
        site.run(publish="all", crash=True)
    before = manifests(site), site.committed()

    def crash(draft):
        raise Crash

    with monkeypatch.context() as new, pytest.raises(Crash):
        new.setattr(snapshots.Draft, "finish", crash)
        site.run(publish="all")
    assert (manifests(site), site.committed()) == before and has_chunk(site, MODELS)
    site.run(publish="all", crash=True)
    site.admin.delete_records({TopicPartition(site.input, 0): len(PARTS[0])})
    site.send(PARTS[1])
    site.run(publish="all")
    assert by_key(site.alerts()) == scored(PARTS[0] + PARTS[1], publish="all")
