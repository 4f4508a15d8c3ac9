"""`streamer mute` against a broker. tests/detector/test_mutes.py has what a mute does."""

import pytest

from streamer.errors import StreamerError
from tests.bus.commands.group import KEYINGS, command, two_workers
from tests.bus.site import START, by_key, fleet, scored


def calm(events):
    return [event | {"value": 100 + event["value"] % 1} for event in events]


def raised(events):
    return [event | {"value": event["value"] + 500} for event in events]


def outside(events, prefix):
    return [event for event in events if not event["key"].startswith(prefix)]


@KEYINGS
def test_mutes_hold_with_two_workers_and_across_a_crash(site, key):
    before = calm(fleet(12, 60))
    deploy = raised(fleet(12, 10, 60) + fleet(1, 10, 60, "s1-new"))
    between, after = calm(fleet(12, 40, 70)), raised(fleet(12, 5, 120))
    stamped_early = raised(fleet(12, 5, 110))
    # The first mute waits for a group that has never run, and comes before the backlog.
    site.send(before + deploy, key)
    _, said = command(site, "mute", "s1*", "--from", START + 3600, "--for", "10m")
    assert "from 2023-11-14T23:13:20Z until 2023-11-14T23:23:20Z" in said and "no workers" in said
    with two_workers(site, publish="all"):
        site.send(between, key)
        site.drain()
    # The second is taken in mid-stream. These events have old times, but are written during it.
    with two_workers(site, publish="all"):
        assert "no workers" not in command(site, "mute", "s1*", "--for", "1h")[1]
        site.send(stamped_early, key)
    listed, _ = command(site, "mute", "--list")
    assert [(m["pattern"], m["state"]) for m in listed] == [("s1*", "over"), ("s1*", "active")]
    with site.worker(publish="all"):
        command(site, "mute", "s1*", "--end")
        site.send(after, key)
    heard = before + outside(deploy, "s1") + between + outside(stamped_early, "s1") + after
    assert by_key(site.alerts()) == scored(heard, publish="all")
    assert {mute["state"] for mute in command(site, "mute", "--list")[0]} == {"over"}
    with pytest.raises(StreamerError, match="No mute that is planned or in force"):
        command(site, "mute", "s1*", "--end")


def test_wrong_arguments_are_refused(site):
    for words, cause in [
        (["--for", "1h"], "Give either a pattern"),
        (["*", "--for", "0s"], "must end after it starts"),
        (["*", "--until", "2020-01-01"], "must end after it starts"),
        (["*", "--from", "tonight", "--for", "1h"], "Cannot read the time"),
        (["--list"], "has stored nothing"),
    ]:
        with pytest.raises(StreamerError, match=cause):
            command(site, "mute", *words)
