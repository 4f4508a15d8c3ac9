"""Files as particular programs write them: loggers, Grafana, Prometheus and CloudWatch."""

import bz2
import json
import lzma
import random
import re
import shlex
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from streamer.errors import StreamerError

T = 1767225600  # 2026-01-01


def table(header, rows):
    return header + "\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)


def iso(time):
    return datetime.fromtimestamp(time, UTC).isoformat()


@pytest.mark.parametrize(("column", "hosts"), [("host", "a"), ("host", "abc"), ("node", "12")])
def test_a_measurement_called_user_is_scored_for_each_host(load, column, hosts):
    rows = [(T + n, host, n % 7, n % 3) for n in range(40) for host in hosts]
    found = load(table(f"timestamp,{column},user,system", rows))
    tags = [f'{{{column}="{host}"}}' for host in hosts]
    assert set(found.keys) == {name + tag for name in ("user", "system") for tag in tags}
    assert len(found.keys) == 2 * len(rows)


def test_numbered_users_who_share_their_times_still_name_series(load):
    rows = [(T + n, user, n) for n in range(40) for user in (7, 8)]
    assert set(load(table("timestamp,user,clicks", rows)).keys) == {"7", "8"}


@pytest.mark.parametrize(
    ("heading", "hours"),
    [
        ('"Date Time, GMT-04:00"', -4),
        ("Date Time, GMT-04:00", -4),
        ("Time (UTC+5:30)", 5.5),
        ("time_utc", 0),
        ("Time (Europe/Paris)", 1),
        ("Time (+02:00)", 2),
        ("Time UTC\u221204:00", -4),
        ("Time (Etc/GMT+4)", -4),
        ("Time (EST)", 9),
        ("Date/Time", 9),
    ],
)
def test_a_zone_in_the_header_comes_before_the_setting(load, heading, hours):
    content = f'"Plot Title: 1"\n"#",{heading},"Temp, °F"\n1,01/13/26 12:00:00 AM,41.5\n'
    found = load(content, timezone="Asia/Tokyo")
    assert found.events == [("cpu", T + 12 * 86400 - hours * 3600, 41.5)]


@pytest.mark.parametrize(("heading", "hours"), [("Time (EDT)", -4), ("time_CET", 1), ("LAST", 0)])
def test_an_abbreviated_zone_counts_unless_a_zone_is_set(load, heading, hours):
    assert load(f"{heading},value\n2026-01-01 00:00,1\n").times == [T - hours * 3600]


@pytest.mark.parametrize(
    ("content", "cure", "flag"),
    [
        ("Time (CST),value\n2026-01-01 00:00,1\n", "Asia/Shanghai", {"timezone": "Asia/Shanghai"}),
        ("time,value\n0,1\n250,1\n500,1\n", "--timestamp-unit ms", {"timestamp_unit": "ms"}),
    ],
)
def test_a_time_that_has_two_readings_is_named_with_its_flag(load, caplog, content, cure, flag):
    with caplog.at_level("INFO", "streamer"):
        flagged = load(content, **flag)
        assert cure not in caplog.text
        assert load(content).times != flagged.times and cure in caplog.text


def autumn(zone, minutes):
    """Two days around the end of summer time: the true times, and what a local clock shows."""
    day = {"Europe/Paris": (2026, 10, 24), "Australia/Lord_Howe": (2026, 4, 4)}[zone]
    moments = [datetime(*day, tzinfo=UTC) + timedelta(minutes=n) for n in range(0, 2880, minutes)]
    clocks = [each.astimezone(ZoneInfo(zone)).strftime("%Y-%m-%d %H:%M") for each in moments]
    return [each.timestamp() for each in moments], clocks


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize(
    ("zone", "minutes"),
    [("Europe/Paris", 60), ("Europe/Paris", 30), ("Europe/Paris", 7), ("Australia/Lord_Howe", 10)],
)
def test_the_hour_that_repeats_is_two_hours(load, small_blocks, caplog, zone, minutes, direction):
    times, clocks = autumn(zone, minutes)
    rows = [(clock, host, 1) for clock in clocks for host in "ab"][::direction]
    found = load(table("time,host,value", rows), timezone=zone)
    for host in "ab":
        assert [time for key, time, _ in found.events if key == host] == times
    assert "goes back" not in caplog.text


def test_the_hour_repeats_in_json_too_but_not_where_times_name_their_zone(load):
    times, clocks = autumn("Europe/Paris", 30)
    events = [json.dumps({"timestamp": clock, "value": 1}) for clock in clocks]
    assert load("\n".join(events), timezone="Europe/Paris").times == times
    late = [times[49], times[48]]  # 02:30 and 02:00, both of summer time
    events = [json.dumps({"timestamp": iso(time), "value": 1}) for time in late]
    assert load("\n".join(events), timezone="Europe/Paris").times == late


def test_events_of_one_second_stay_in_the_first_hour(load):
    clocks = ["01:59:58", "02:00:00", "02:00:00", "02:00:02", "02:00:01"]
    found = load(table("time,value", [(f"2026-10-25 {c}", 1) for c in clocks]), timezone="CET")
    assert [time - found.times[1] for time in found.times] == [-2, 0, 0, 2, 1]


@pytest.mark.parametrize("gap", ["undefined", "No data"])
def test_a_column_that_is_mostly_gaps_is_still_one_of_numbers(load, gap):
    rows = [(iso(T + n), n / 2 if n % 4 == 3 else gap) for n in range(40)]
    found = load("sep=,\n" + table('"Time","Requests"', rows))
    assert found.events == [("cpu", T + n, n / 2) for n in range(3, 40, 4)]
    assert [reason for _, reason in found.rejects] == ["not_a_number"] * 30


def test_a_few_numbers_among_several_kinds_of_gap_are_found(load):
    rows = [(T + n, ["offline", "timeout"][n % 2] if n < 990 else n) for n in range(1000)]
    assert load(table("Time,Requests", rows)).values == list(range(990, 1000))


@pytest.mark.parametrize("indent", [None, 2])
def test_parts_of_an_answer_are_read_as_the_whole_is(load, indent):
    series = {"metric": {"__name__": "up"}, "values": [[T, "1"], [T + 1, "2"]]}
    points = [{"Timestamp": iso(T + n), "Sum": n + 1, "Unit": "Count"} for n in (1, 0)]
    results = [{"Id": "up", "Timestamps": [iso(T + 1), iso(T)], "Values": [2, 1]}]
    for part in (series, [series], {"resultType": "matrix", "result": [series]}, points, results):
        assert load(json.dumps(part, indent=indent), "up.json").events == [
            ("up", T, 1),
            ("up", T + 1, 2),
        ]
    scalar = {"status": "success", "data": {"resultType": "scalar", "result": [T, "1"]}}
    assert load(json.dumps(scalar, indent=indent)).events == [("cpu", T, 1)]
    with pytest.raises(StreamerError, match="Prometheus refused the query: 'no such'"):
        load(json.dumps({"status": "error", "errorType": "bad_data", "error": "no such"}))


@pytest.mark.parametrize("indent", [None, 2])
def test_prometheus_gives_a_series_for_each_result(load, indent):
    result = [
        {"metric": {"__name__": "up", "job": "a"}, "values": [[T, "1"], [T + 15.5, "NaN"]]},
        {"metric": {"job": "b"}, "values": [[T - 15, "2.5"], [T + 15, "3e3"]]},
    ]
    answer = {"status": "success", "data": {"resultType": "matrix", "result": result}}
    found = load(json.dumps(answer, indent=indent))
    named, unnamed = 'up{job="a"}', 'cpu{job="b"}'
    assert found.events == [(unnamed, T - 15, 2.5), (named, T, 1), (unnamed, T + 15, 3000)]
    assert found.rejects == [(2, "not_a_number")]


def test_answers_to_instant_queries_may_follow_each_other(load):
    def answer(time):
        result = [{"metric": {"__name__": "up"}, "value": [time, "1"]}]
        return json.dumps({"data": {"resultType": "vector", "result": result}}) + "\n"

    assert load(answer(T) + answer(T + 60)).events == [("up", T, 1), ("up", T + 60, 1)]
    with pytest.raises(StreamerError, match="Line 2 is not a query's answer"):
        load(answer(T) + answer(T)[:-9])


def test_cloudwatch_datapoints_are_scored_in_order_of_time(load):
    points = [
        {"Timestamp": iso(T + n), "Sum": n, "ExtendedStatistics": {"p99": -n}, "Unit": "Count"}
        for n in random.Random(0).sample(range(30), 30)
    ]
    found = load(json.dumps({"Label": "Errors", "Datapoints": points}, indent=4))
    pairs = [[("Errors_Sum", T + n, n), ("Errors_p99", T + n, -n)] for n in range(30)]
    assert found.events == [event for pair in pairs for event in pair]


def test_cloudwatch_results_of_one_label_stay_apart(load):
    results = [
        {"Id": name, "Label": "CPU", "Timestamps": [iso(T + 60), iso(T)], "Values": [2.0, 1.0]}
        for name in "ab"
    ]
    found = load(json.dumps({"MetricDataResults": results, "Messages": []}))
    assert found.keys == ['CPU{id="a"}', 'CPU{id="b"}'] * 2
    assert (found.times, found.values) == ([T, T, T + 60, T + 60], [1, 1, 2, 2])


@pytest.mark.parametrize("hosts", ["a", "abcd"])
@pytest.mark.parametrize("block", [256, 1 << 20])
def test_time_that_goes_back_is_told_with_its_line(load, monkeypatch, caplog, hosts, block):
    monkeypatch.setattr("streamer.formats.files.source.BLOCK", block)
    rows = [(T + 7200 * n, host, n) for n in range(1440 // len(hosts)) for host in hosts]
    load(table("time,host,value", sorted(rows, key=lambda row: row[1])))
    assert "goes back" not in caplog.text
    assert len(load(table("time,host,value", rows + rows[:100])).keys) == 1540
    assert re.search(r"time goes back by \d+ days, \S+ at line 1442\b", caplog.text)


def test_a_loggers_running_number_is_not_scored(load):
    header = '"TOA5","Site","CR1000"\n"TIMESTAMP","RECORD","BattV"\n"TS","RN","Volts"\n"","","Smp"'
    found = load(table(header, [(iso(T + n), 95 + n, 12.5) for n in range(30)]))
    assert found.events == [("cpu", T + n, 12.5) for n in range(30)]
    for name in ("RECORD", "RecordID", "Sr. No", "Reading #"):
        restarting = table(f"time,{name},volts", [(T + n, n % 300, 12.5) for n in range(500)])
        assert set(load(restarting).keys) == {"cpu"}
    varying = table("time,record,other", [(T + n, n % 3, 1) for n in range(30)])
    assert set(load(varying).keys) == {"record", "other"}


@pytest.mark.parametrize(
    "header", ["Start date,Start time,End date,End time", "Date,Time,Date,Time", "date,time,d2,t2"]
)
def test_two_pairs_of_date_and_time_get_a_flag_that_works(load, header):
    content = f"{header},kWh\n2026-01-01,00:30,2026-01-01,01:00,1.5\n"
    with pytest.raises(StreamerError, match="--timestamp") as refusal:
        load(content)
    (flag,) = shlex.split(str(refusal.value).partition("--timestamp")[2].rstrip("."))
    assert load(content, timestamp=flag).events == [("cpu", T + 1800, 1.5)]


def test_a_time_of_day_keeps_its_date_beside_another_time_of_day(load):
    assert load("date,time,sunrise,value\n2026-01-01,00:30,08:10,1\n").times == [T + 1800]


@pytest.mark.parametrize("name", ["PAR1", "BZh9"])
def test_a_header_may_start_like_another_kind_of_file(load, name):
    assert load(f"{name},PAR2\n1,2\n").events == [(name, 0, 1), ("PAR2", 0, 2)]


@pytest.mark.parametrize("compress", [bz2.compress, lzma.compress])
def test_other_kinds_of_compression(load, compress):
    content = compress(f"time,value\n{T},1\n".encode())
    assert load(content, "cpu.csv.xz").events == [("cpu", T, 1)]
    with pytest.raises(StreamerError, match="Cannot read"):
        load(content[:-9])


KEYS = ["web 1", "web\xa01", " web 1\xa0", "\u3000web\u202f1\t", "web 1\u200b"]


@pytest.mark.parametrize(
    "content",
    [
        table("key,value", [(key, 1) for key in KEYS]),
        "\n".join(json.dumps({"key": key, "value": 1}) for key in KEYS),
        json.dumps([{"Host": key, "load": 1} for key in KEYS]),
    ],
    ids=["table", "events", "objects"],
)
def test_padding_and_kinds_of_space_make_no_other_series(load, content):
    assert load(content).keys == ["web 1"] * len(KEYS)


def test_a_topic_dump_keeps_the_keys_that_the_service_sees(load):
    payload = json.dumps({"key": " a", "value": 1}).encode()
    assert load(len(payload).to_bytes(4) + payload).keys == [" a"]
