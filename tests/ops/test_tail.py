import json
import time

import msgspec
import pytest

from streamer.bus.client import connection
from streamer.bus.commands import follow
from tests.ops.alerts import opened, resolved
from tests.programs import eventually


@pytest.fixture
def tail(topics, command):
    now = time.time()
    topics.create(topics.alerts, partitions=1)
    old = [(None, msgspec.json.encode(opened("cache.old", now - 9000)))]
    topics.send(topics.alerts, old, timestamp_ms=int((now - 9000) * 1000))
    recent = [
        msgspec.json.encode(opened("db.\x1b[2J", now)),
        msgspec.json.encode(opened("db.\x1b[2J", now, opens=False)),
        msgspec.msgpack.encode(opened("web", now, severity="notice")),
        msgspec.json.encode(resolved("cache.old", now)),
    ]
    topics.send(topics.alerts, [(None, value) for value in recent])
    topics.abort(topics.alerts, msgspec.json.encode(opened("aborted", now)))

    def run(*flags):
        ending, printed = command("tail", *topics.flags, "--no-follow", *flags)
        assert ending == 0
        return printed.splitlines()

    return run


def test_the_last_hour_as_a_table_that_is_safe_on_a_terminal(tail):
    _, page, notice, end = tail()
    assert page.split()[2:5] == ["page", r"db.\x1b[2J", "99"]
    assert page.endswith("where about 10 is usual (p=1e-12)")
    assert notice.split()[2:4] == ["notice", "web"]
    assert end.split()[2:5] == ["resolved", "cache.old", "recovered"]


def test_filters(tail):
    def keys(*flags):
        return [json.loads(line)["key"] for line in tail("--json", *flags)]

    assert keys("--since=all", "--series=*.old") == ["cache.old", "cache.old"]
    assert keys("--since=3h", "--pages") == ["cache.old", "db.\x1b[2J", "db.\x1b[2J", "cache.old"]
    assert keys("--since=0s") == []


def test_a_partition_that_is_added_is_followed_too(topics, monkeypatch):
    monkeypatch.setattr(follow, "METADATA_SECONDS", 0.2)
    topics.create(topics.alerts, partitions=1)
    with (
        follow.Follower(topics.settings, 60) as follower,
        connection.admin(topics.settings) as admin,
    ):
        for partition, key in enumerate(["first", "second"]):
            record = (None, msgspec.json.encode(opened(key, time.time())))
            topics.send(topics.alerts, [record], partition=partition)
            assert [alert.key for alert, _ in eventually(follower.poll)] == [key]
            admin.create_partitions({topics.alerts: partition + 2})
            eventually(
                lambda n=partition + 2: (
                    len(admin.describe_topics([topics.alerts])[0]["partitions"]) == n
                )
            )
