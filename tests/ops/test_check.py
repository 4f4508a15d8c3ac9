import json

import pytest

from streamer.bus.client import connection
from tests.broker import free_port


@pytest.fixture
def check(topics, command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")

    def run(events, *flags):
        topics.create(topics.input)
        topics.send(topics.input, [(None, json.dumps(event).encode()) for event in events])
        return command("check", *topics.flags, "--model=normal", *flags)

    return run


def test_it_shows_what_becomes_of_each_series_and_changes_nothing(check, topics, tmp_path):
    config = tmp_path / "streamer.toml"
    config.write_text('rules = [{match = "debug", ignore = true}, {match = "log*", bucket = 60}]')
    keys = ["cpu\x1b", "debug", "hits_total", "logins"]
    events = [{"key": key, "timestamp": 1.7e9, "value": 4.5} for key in keys]
    ending, printed = check([*events, {"key": "cpu"}], f"--config={config}")
    assert ending == 0
    lines = [" ".join(line.split()) for line in printed.splitlines()]
    assert lines[-4:] == [
        r"cpu\x1b 2023-11-14T22:13:20Z 4.5 normal",
        "debug 2023-11-14T22:13:20Z 4.5 ignored",
        "hits_total 2023-11-14T22:13:20Z 4.5 normal",
        "logins 2023-11-14T22:13:20Z 4.5 normal",
    ]
    assert "logins 1 events, counted per 60 s" in lines
    assert "hits_total 1 counter, as a rate, unless it behaves otherwise" in lines
    assert "warn  1 rejected as" in printed and "not keyed by series" in printed
    assert f"will create {topics.alerts}" in printed
    with connection.admin(topics.settings) as admin:
        assert [name for name in admin.list_topics() if topics.group in name] == [topics.input]
        assert topics.group not in str(admin.list_groups())


def test_a_series_in_several_partitions_is_tried_in_the_order_of_time(topics, command):
    topics.create(topics.input)
    for partition in (0, 1):
        numbers = range(1 - partition, 10, 2)
        events = [{"key": "n_total", "timestamp": 1.7e9 + n, "value": n} for n in numbers]
        topics.send(topics.input, [(None, json.dumps(events).encode())], partition=partition)
    ending, printed = command("check", *topics.flags, "--model=normal")
    assert ending == 0 and "as late" not in printed and "22:13:29Z" in printed


def test_it_reads_only_the_latest_records(check):
    ending, printed = check([{"key": f"s{number}", "value": 1} for number in range(2000)])
    assert ending == 0 and "2,000 offsets" in printed
    assert "The latest 200 records" in printed and "and 190 more" in printed


def test_it_lists_every_metric_with_how_it_is_read(check):
    def metric(name, field, host="w1"):
        return {"name": name, "fields": {field: 1}, "tags": {"host": host}}

    rare = [metric("net", "bytes_recv"), metric("system", "uptime"), metric("own", "jobs_total")]
    common = [metric("mem", "total", f"w{number}") for number in range(900)]
    lines = {
        " ".join(line.split()) for line in check(rare + common, "--format=telegraf")[1].split("\n")
    }
    assert lines >= {
        "mem_total 900 gauge",
        "net_bytes_recv 1 counter, as a rate",
        "own_jobs_total 1 counter, as a rate, unless it behaves otherwise",
        "system_uptime 1 not scored",
    }


def test_a_wrong_format_fails_with_the_right_one(check):
    event = {"name": "cpu", "fields": {"idle": 9.5}, "tags": {}, "timestamp": 1700000000}
    assert 'Try format = "telegraf"' in check([event])[0]


def test_values_that_the_model_refuses_fail(check):
    ending, printed = check([{"key": "a", "value": -1}], "--transform=log")
    assert "Most events would be rejected" in ending and "offset 0" in printed


def test_times_that_may_be_milliseconds_since_a_start_get_a_warning(check):
    ending, printed = check([{"key": "cpu", "timestamp": 250 * n, "value": 1} for n in range(3)])
    assert ending == 0 and "set timestamp_unit" in printed


def test_an_empty_topic_passes_with_a_warning(check):
    ending, printed = check([], "--workers=3")
    assert ending == 0 and "no record to try" in printed and "only 2 would" in printed


def test_a_state_topic_that_would_lose_state_fails(check, topics):
    for name in (topics.alerts, f"{topics.group}.routed", f"{topics.group}.dead-letters"):
        topics.create(name)
    topics.create(f"{topics.group}.state", partitions=3)
    assert "cleanup.policy" in check([])[0]


@pytest.mark.parametrize(
    ("ending", "configs", "words"),
    [
        (".dead-letters", {"cleanup.policy": "compact"}, "Set its cleanup.policy to delete"),
        (".routed", {"max.message.bytes": "9999"}, "Raise its max.message.bytes"),
        ("-alerts", {"max.message.bytes": "2000"}, "Raise its max.message.bytes"),
    ],
)
def test_an_unfit_topic_fails_before_the_others_exist(check, topics, ending, configs, words):
    topics.create(topics.group + ending, **configs)
    line, _ = check([])
    assert topics.group + ending in line and words in line


def test_timeouts_beyond_the_brokers_limits_fail(check):
    assert "Lower transaction_timeout to 900" in check([], "--transaction-timeout=901")[0]


def test_a_missing_topic_fails(topics, command):
    ending, _ = command("check", *topics.flags)
    assert ending.endswith("does not exist. Create it, or correct input_topic.")


def test_offline_needs_no_broker(command):
    flags = f"--bootstrap-servers=127.0.0.1:{free_port()}", "--connect-timeout=0.2"
    assert command("check", "--offline", *flags)[0] == 0
    assert "Wrong setting window" in command("check", "--offline", "--window=0", *flags)[0]
    assert "Cannot reach Kafka" in command("check", *flags)[0]
