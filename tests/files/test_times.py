import json
from datetime import UTC, datetime, timedelta

import pytest

from streamer.errors import StreamerError

MOMENT = datetime(2026, 1, 31, 14, 5, tzinfo=UTC).timestamp()


def table(*cells):
    return "timestamp;value\n" + "".join(f"{cell};1\n" for cell in cells)


@pytest.mark.parametrize(
    "cell",
    [
        "2026-01-31T14:05:00Z",
        "2026-01-31 14:05",
        "2026-01-31t14:05:00z",
        "2026-01-31T14:05:00.000000000Z",
        "2026-01-31 14:05:00,000",
        "2026-01-31T19:35:00+05:30",
        "2026-01-31 09:05:00 -0500",
        "2026-01-31 15:05:00+01",
        "2026-01-31 14:05:00 UTC",
        "2026-01-31 14:05:00 +0000 UTC",
        "2026/1/31 14:05",
        "31/01/2026 14:05",
        "31.01.2026, 14:05",
        "31.01.26 14:05",
        "1/31/2026 2:05 PM",
        "1/31/26 2:05:00\u202fpm",
        "31 Jan 2026 14:05",
        "31-Jan-26 14:05",
        "January 31st, 2026 at 2:05 p.m.",
        "Sat, 31 Jan 2026 14:05:00 GMT",
        "Sat Jan 31 14:05:00 UTC 2026",
        "31/Jan/2026:07:05:00 -0700",
        "20260131140500",
        "202601311405",
        "20260131T140500Z",
        "1769868300",
        "1769868300,0",
        "1769868300000",
        "1769868300000000",
        "1769868300000000000",
    ],
)
def test_the_usual_spellings(load, cell):
    assert load(table(cell)).times == [MOMENT]


@pytest.mark.parametrize("cell", ["2026-01-01", "20260101", "2026-01", "Jan 2026", "1 Jan 2026"])
def test_days_and_months_start_at_midnight(load, cell):
    assert load(table(cell)).times == [1767225600]


def test_twelve_is_the_first_hour(load):
    assert load(table("12:30 AM", "12:30 PM", "13:30")).times == [1800, 45000, 48600]


@pytest.mark.parametrize(
    "cell",
    ["2026-02-30 10:00", "2026-01-31 25:00", "2026-01-31 10:00 CET", "10:00", "0001-01-01", ""],
)
def test_what_is_no_time_is_skipped(load, cell):
    found = load(table("2026-01-31 14:05", cell, "2026-01-31 14:05"))
    assert (found.times, found.rejects) == ([MOMENT] * 2, [(3, "bad_timestamp")])


@pytest.mark.parametrize("day", ["2026-03-29", "29/03/2026"])
def test_times_without_a_zone_are_local_across_a_change_of_clocks(load, day):
    times = load(
        table(f"{day} 01:59", f"{day} 03:00", f"{day} 01:01Z"), timezone="Europe/Paris"
    ).times
    one = datetime(2026, 3, 29, 1, tzinfo=UTC).timestamp()
    assert times == [one - 60, one, one + 60]


def test_a_date_that_reads_both_ways_is_asked_about(load):
    content = table("01/01/2026", "01/02/2026")
    with pytest.raises(StreamerError, match=r"Line 3 .*'01/02/2026'.*--date-order dmy.*mdy"):
        load(content)
    assert load(content, date_order="mdy").times[1] == 1767225600 + 86400
    assert load(content, date_order="dmy").times[1] == 1767225600 + 31 * 86400


@pytest.mark.parametrize(
    "pattern", ["%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M", "%m/%d/%y %H:%M", "%d/%m/%y %H:%M"]
)
def test_a_later_date_settles_the_order(load, small_blocks, pattern):
    moments = [datetime(2026, 1, 2, tzinfo=UTC) + timedelta(hours=3 * n) for n in range(100)]
    found = load(table(*(moment.strftime(pattern) for moment in moments)))
    assert found.times == [moment.timestamp() for moment in moments]


def test_rows_are_held_back_only_so_long(load, small_blocks, monkeypatch):
    monkeypatch.setattr("streamer.formats.files.tables.LOOKAHEAD", 1000)
    with pytest.raises(StreamerError, match=r"Line 2 .*--date-order"):
        load(table(*["01/02/2026"] * 200, "13/02/2026"))


def test_a_short_year_that_may_come_first_is_asked_about(load, small_blocks):
    content = table(*["26/01/30"] * 50, "26/01/31")
    with pytest.raises(StreamerError, match="--date-order ymd"):
        load(content)
    assert load(content, date_order="ymd").times[-1] == MOMENT - 14 * 3600 - 300


def test_spreadsheet_days_are_asked_about(load):
    content = table("46053,58680555556")
    with pytest.raises(StreamerError, match=r"Line 2 .*46053.*--time-format excel"):
        load(content)
    assert load(content, time_format="excel").times == [MOMENT]
    assert load(table("46053"), time_format="epoch").times == [46053]


def epochs(kind, numbers):
    if kind == "table":
        return table(*numbers)
    return "\n".join(json.dumps({"timestamp": number, "value": 1}) for number in numbers)


@pytest.mark.parametrize("kind", ["table", "events"])
@pytest.mark.parametrize("per_second", [1, 10**3, 10**6, 10**9])
@pytest.mark.parametrize(
    ("first", "last"), [(1950, 1960), (1968, 1969), (1971, 1972), (1960, 2020)]
)
def test_early_epoch_times_need_no_unit(load, kind, per_second, first, last):
    start, end = (int(datetime(year, 1, 1, tzinfo=UTC).timestamp()) for year in (first, last))
    times = list(range(start, end, 14 * 86400))
    numbers = [time * per_second for time in times]
    assert load(epochs(kind, numbers)).times == times
    assert load(epochs(kind, numbers[::-1])).times == times


@pytest.mark.parametrize("kind", ["table", "events"])
def test_epoch_times_that_fit_two_units_are_asked_about(load, kind):
    content = epochs(kind, [0, 60_000, 120_000, 180_000])
    with pytest.raises(StreamerError, match=r"60000 .* --timestamp-unit ms, or --timestamp-unit s"):
        load(content)
    assert load(content, timestamp_unit="ms").times == [0, 60, 120, 180]
    assert load(epochs(kind, [0, 60, 120, 180])).times == [0, 60, 120, 180]


@pytest.mark.parametrize("kind", ["table", "events"])
@pytest.mark.parametrize("placeholder", [9999999999, -62135596800])
def test_placeholders_do_not_change_the_unit(load, kind, placeholder):
    found = load(epochs(kind, [MOMENT, *[placeholder] * 5, MOMENT + 1]))
    assert (found.times, len(found.rejects)) == ([MOMENT, MOMENT + 1], 5)


@pytest.mark.parametrize("name", ["time_ms", "Time (ms)", "timestampMillis"])
def test_a_unit_in_the_name_tells_early_milliseconds_from_seconds(load, name):
    ticks, times = [0, 101, 203], [0, 0.101, 0.203]
    rows = "".join(f"{tick},1\n" for tick in ticks)
    assert load(f"{name},value\n{rows}", timestamp=name).times == times
    lines = "\n".join(json.dumps({name: tick, "value": 1}) for tick in ticks)
    assert load(lines, timestamp=name).times == times
    assert load(f"{name},value\n{MOMENT},1\n", timestamp=name).times == [MOMENT]


def test_times_of_today_may_mix_their_units(load):
    assert load(table(MOMENT, 1000 * MOMENT, 1e6 * MOMENT)).times == [MOMENT] * 3


def test_json_events_may_spell_their_times_as_tables_do(load):
    assert load(epochs("events", ["31/01/2026 14:05"])).times == [MOMENT]


def test_any_other_spelling_is_given_as_a_pattern(load):
    assert load(table("2026_031 14h05"), time_format="%Y_%j %Hh%M").times == [MOMENT]
