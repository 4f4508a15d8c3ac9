"""`mute`, `learn`, `explain` and a reload, with two workers and across their crash.

They share one scene for each kind of input, in which each has series of its own. The workers write
no routine checkpoints, so the crash forces a replay of all that follows the reload.
"""

import contextlib
import logging
import re
from dataclasses import replace
from types import SimpleNamespace

import pytest

from streamer import Detector
from streamer.bus.commands.lookup import unmatched
from streamer.bus.runtime.context import Latest
from streamer.bus.state.checkpointer import Checkpointer
from streamer.config.fields import build
from streamer.config.settings import Settings
from streamer.detector.series.patterns import matcher
from streamer.errors import StreamerError
from tests.bus.commands.group import by_host, by_series, calm, command, continued, is_routed, saved
from tests.bus.site import QUICK, START, Site, alerts_of, as_batch, by_key, fleet, scored, total
from tests.programs import eventually, require

RULES = [{"match": "reloaded*", "alpha": 0.5, "window": 40, "direction": "up"}]


def raised(events):
    return [event | {"value": event["value"] + 500} for event in events]


# Of the muted series: what they may learn, and what they must not.
BEFORE, BETWEEN = calm(fleet(6, 60, 0, "muted")), calm(fleet(6, 40, 70, "muted"))
AFTER = raised(fleet(6, 5, 120, "muted"))
DEPLOY = raised(fleet(7, 10, 60, "muted"))  # The seventh series is first seen in the mute.
STAMPED_EARLY = raised(fleet(6, 5, 110, "muted"))
# Of the taught series. The first kind is taught before the group has ever run.
HISTORY = {name: calm(fleet(8, 100, 0, name)) for name in ("early", "late")}
LIVE = {name: fleet(8, 40, 100, name) for name in HISTORY}
RELOADED = [fleet(12, 50, start, "reloaded") for start in (0, 50, 100)]
SPIKE = {"key": "reloaded-spike0", "timestamp": START + 3600, "value": 500}


@pytest.fixture(scope="module", params=[by_series, by_host], ids=["keyed", "routed"])
def scene(request, kafka, tmp_path_factory):
    require("kcat")
    site = Site(kafka.bootstrap, tmp_path_factory.mktemp("commands"))
    with contextlib.closing(site), pytest.MonkeyPatch.context() as patch:
        patch.setattr(Checkpointer, "due", False)
        seen = SimpleNamespace(site=site, routed=request.param is by_host)
        play(seen, site, request.param)
        seen.alerts = by_key(site.alerts())
        yield seen


def play(seen, site, key):
    # These commands wait for a group that has never run, and must come before its backlog.
    command(site, "learn", saved(site, HISTORY["early"]), "--model=normal")
    site.send(BEFORE + DEPLOY + BETWEEN + LIVE["early"][::2] + RELOADED[0], key)
    _, seen.planned = command(site, "mute", "muted*", "--from", START + 3600, "--for", "10m")

    latest = Latest(build(Settings, site.names | QUICK | {"publish": "all"}))
    with contextlib.ExitStack() as stack:
        options = {"crash": True, "wait": False, "latest": latest}
        workers = [stack.enter_context(site.worker(**options)) for _ in range(2)]
        eventually(lambda: all(m.ready and total(m, "restore_progress") == 2 for m in workers))
        site.drain()
        with logged("The new settings are in force.") as lines:
            latest.settings = replace(latest.settings, rules=tuple(RULES))
            eventually(lambda: len(lines) == 2)

        _, seen.muted = command(site, "mute", "muted*", "--for", "1h")
        too_old = [e | {"timestamp": e["timestamp"] - 600} for e in fleet(2, 40, 0, "reloaded")]
        _, seen.taught = command(site, "learn", saved(site, HISTORY["late"] + too_old))
        spiking = [*calm(fleet(1, 60, 0, "reloaded-spike")), SPIKE]
        site.send(STAMPED_EARLY + LIVE["late"][::2] + RELOADED[1] + spiking, key)
        site.drain()
        members = site.cluster.group(site.group)["members"]
        (seen.running,), _ = command(site, "explain", SPIKE["key"], "--value", 0)
        seen.undisturbed = site.cluster.group(site.group)["members"] == members

    (seen.crashed,), _ = command(site, "explain", SPIKE["key"], "--value", 0)
    (seen.band,), _ = command(site, "explain", "reloaded0")
    seen.mutes, _ = command(site, "mute", "--list")
    _, seen.mistyped = command(site, "mute", "reloaded0", "eloaded", "--from", 0, "--for", "1s")
    seen.matching, _ = command(site, "explain", "*d?")
    command(site, "mute", "muted*", "--end")
    site.send(AFTER + LIVE["early"][1::2] + LIVE["late"][1::2] + RELOADED[2], key)
    site.run(publish="all", rules=RULES)


@contextlib.contextmanager
def logged(message):
    lines, log = [], logging.getLogger("streamer.bus.runtime.worker")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(log, "info", lambda text, *_: text == message and lines.append(text))
        yield lines


def of(scene, pattern):
    return {key: alerts for key, alerts in scene.alerts.items() if re.fullmatch(pattern, key)}


def test_muted_events_are_neither_scored_nor_learned(scene):
    assert of(scene, "muted.") == scored(BEFORE + BETWEEN + AFTER, publish="all")
    assert "from 2023-11-14T23:13:20Z until 2023-11-14T23:23:20Z" in scene.planned
    assert "no workers" in scene.planned and "no workers" not in scene.muted


def test_mutes_are_listed_and_ended(scene):
    assert [(m["pattern"], m["state"]) for m in scene.mutes] == [
        ("muted*", "over"),
        ("muted*", "active"),
    ]
    with pytest.raises(StreamerError, match="No mute that is planned or in force"):
        command(scene.site, "mute", "muted*", "--end")


def test_a_pattern_that_matches_nothing_is_pointed_out(scene):
    assert scene.mistyped.count("No series") == 1
    assert "matches 'eloaded'. Did you mean '*eloaded*'?" in scene.mistyped


@pytest.mark.parametrize("pattern", ['cpu{host="a"}', '{zone="1", host="a"}', "cp"])
def test_a_selector_as_in_prometheus_gets_the_pattern_that_was_meant(pattern):
    keys = ['cpu{core="0",host="a",zone="1"}', 'mem{host="b",zone="1"}']
    advice = unmatched(SimpleNamespace(saved_keys=lambda: [[], keys]), [pattern, "mem"])
    [meant] = re.findall("Did you mean '(.*)'", advice.pop(pattern))
    assert list(filter(matcher(meant), keys)) == keys[:1] and not advice


def test_taught_series_go_on_as_if_the_group_had_seen_their_history(scene):
    for name in HISTORY:
        assert of(scene, f"{name}.") == continued(HISTORY[name], LIVE[name])
    assert "Taught 8 series" in scene.taught and "2 series unchanged, having newer" in scene.taught
    assert is_routed(scene.site) == scene.routed


def test_a_reload_keeps_the_state_and_is_replayed(scene):
    detector = Detector(model="normal", publish="all")
    expected = alerts_of(detector.feed(as_batch(RELOADED[0])))
    expected += alerts_of(detector.reconfigure(rules=RULES))
    expected += alerts_of(detector.feed(as_batch(RELOADED[1] + RELOADED[2])))
    assert of(scene, r"reloaded\d+") == by_key(expected)


def test_explain_shows_the_present_and_disturbs_nothing(scene):
    facts = scene.running
    assert scene.undisturbed and scene.crashed == facts
    assert (facts["value"], facts["points"], facts["rule"]) == (500, 61, RULES[0])
    assert facts["trial"]["reason"] == "direction" and not facts["counter"]
    assert [each["id"] for each in facts["incidents"]] == [
        scene.alerts[SPIKE["key"]][-1]["incident"]
    ]
    muted = {row["key"]: row["muted"] for row in scene.matching}
    assert muted == {f"muted{n}": True for n in range(7)} | {
        f"reloaded{n}": False for n in range(10)
    }


def test_the_band_is_the_one_that_the_next_event_meets(scene):
    met = next(each for each in scene.alerts["reloaded0"] if each["timestamp"] == scene.band["at"])
    assert all(
        met[name] == scene.band[name] for name in ("expected", "lower", "upper", "threshold")
    )
