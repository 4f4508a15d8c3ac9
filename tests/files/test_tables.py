"""A table gives the same events however it was saved, or a message that says what to pass."""

import csv
import gzip
import io

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from streamer.errors import StreamerError

T = 1767225600  # 2026-01-01
CLEAN = """timestamp,host,value
2026-01-01 00:00:00,web,1.5
2026-01-01 00:00:00,db,-2
2026-01-01 00:01:00,web,1234.25
2026-01-01 00:01:00,db,4
"""
EVENTS = [("web", T, 1.5), ("db", T, -2), ("web", T + 60, 1234.25), ("db", T + 60, 4)]
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
BODY = "".join(ROWS)
SEMICOLONS = CLEAN.replace(",", ";")
SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1234", "1.234"),
    "thousands spaces": SEMICOLONS.replace(".", ",").replace("1234", "1\xa0234"),
    "thousands commas": CLEAN.replace("1234.25", '"1,234.25"'),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("1234.25", '"1234,25"'),
    "typographic minus": CLEAN.replace("-2", "\u22122"),
    "accountant's minus": CLEAN.replace("-2", "($2)"),
    "minus last": CLEAN.replace("-2", "2.0-"),
    "per cent": CLEAN.replace("1.5", "1.5%"),
    "exponent": CLEAN.replace("1.5", "15E-1"),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "header case and spaces": " TimeStamp , HOST,Value \n" + BODY,
    "commented header": "# " + CLEAN,
    "spaces after commas": CLEAN.replace(",", ", "),
    "spaces before quotes": CLEAN.replace(",web", ', "web"'),
    "empty rows": "\n\n" + CLEAN.replace("\n", "\n\n  \n,,\n"),
    "title": "Load, by host\n\n" + CLEAN,
    "padded title": "Load,,\n,,\n" + CLEAN,
    "metadata": "Exported,2026-01-02\nRows,4\n" + CLEAN,
    "titles with commas over semicolons": "Load, all\nWeek, 1\n" + SEMICOLONS.replace(".", ","),
    "groups above the header": "Where,,What\n" + CLEAN,
    "excel's hint": "sep=;\n" + SEMICOLONS,
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "trailing delimiter in rows only": HEADER + BODY.replace("\n", ",\n"),
    "no header": BODY,
    "other column": CLEAN.replace("\n", ",ok\n").replace("value,ok", "value,checked"),
    "omitted last cells": CLEAN.replace("value", "value,note").replace("1.5", "1.5,hot"),
    "index column": ",timestamp,host,load\n" + "".join(f"{n},{r}" for n, r in enumerate(ROWS)),
    "unknown names": "when,shop,sales\n" + BODY,
    "day and time apart": CLEAN.replace("timestamp", "date time").replace(" ", ","),
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_saved_in_any_way_it_is_the_same_table(load, content):
    found = load(content)
    assert found.events == EVENTS
    assert found.rejects == []


def test_another_encoding_is_named_never_guessed(load):
    content = CLEAN.replace("db", "café")
    for encoding, line in [("cp1252", 3), ("utf-16", 1)]:
        with pytest.raises(StreamerError, match=rf"cpu.csv: Line {line} .*--encoding"):
            load(content.encode(encoding))
        assert load(content.encode(encoding), encoding=encoding).keys[1] == "café"
    with pytest.raises(StreamerError, match="Unknown encoding"):
        load(content, encoding="klingon")


def test_one_name_in_two_unicode_forms_is_one_series(load):
    assert set(load("key,value\ncaf\xe9,1\n cafe\u0301 ,2\n").keys) == {"café"}


@pytest.mark.parametrize("cell", ["", "NaN", "inf", "-Infinity", "null", "n/a", "#DIV/0!", "ca. 5"])
def test_what_is_no_number_is_skipped_by_line_and_never_zero(load, cell):
    found = load(f"Title\n\ntimestamp,value\n{T},1\n\n{T + 1},{cell}\n{T + 2},3\n")
    assert (found.values, found.lines) == ([1, 3], [4, 7])
    assert found.rejects == [(6, "not_a_number")]


def test_rows_that_do_not_fit_are_skipped_and_cost_no_others(load):
    lines = ["time,key,value", ",,ms", f'{T},"a\nb",1', f"{T}", f"{T},a,1,5", f'{T},"a,2']
    found = load("\n".join([*lines, f"{T},,3", *[f"{T},a,4"] * 2, "Total,,10"]))
    assert found.events == [("a\nb", T, 1), ("a", T, 4), ("a", T, 4)]
    assert found.lines == [3, 9, 10]
    assert sorted(found.rejects) == [
        (2, "bad_timestamp"),
        *((line, "malformed") for line in (5, 6, 7)),
        (8, "no_key"),
        (11, "bad_timestamp"),
    ]


def test_a_lone_column_is_a_series_with_a_row_each_second(load):
    assert load("3\n4\n").events == [("cpu", 0, 3), ("cpu", 1, 4)]
    assert load("load\n1,5\n\n2,25\n").events == [("cpu", 0, 1.5), ("cpu", 1, 2.25)]
    assert load("time\n0.5\n").values == [0.5]


@pytest.mark.parametrize("header", ["", "My data\n", "Zeit,Wert\n"])
@pytest.mark.parametrize("first", [1, 1.5])
def test_epoch_times_need_no_known_name(load, header, first):
    found = load(f"{header}{T},{first}\n{T + 60},2\n")
    assert found.events == [("cpu", T, first), ("cpu", T + 60, 2)]


def test_bare_decimal_commas_between_commas_are_not_two_series(load):
    found = load(f"when,load\n{T},1,5\n{T + 1},2,5\n")
    assert (found.events, found.rejects) == ([], [(2, "malformed"), (3, "malformed")])


def test_a_wide_table_has_a_series_in_each_column_of_numbers(load):
    found = load(f"ts,cpu,101,late,label,note\n{T},1,2,,0,\n{T + 1},3,4,5,1,hot\n")
    assert found.keys == ["cpu", "101", "cpu", "101", "late"]
    assert found.values == [1, 2, 3, 4, 5]
    assert found.rejects == [(2, "not_a_number")]


@pytest.mark.parametrize(
    ("header", "row", "flags", "keys"),
    [
        ("value,label", "1,0", {}, ["cpu"]),
        ("latency,is_anomaly", "1,0", {}, ["cpu"]),
        ("value,size", "1,2", {}, ["cpu"]),
        ("key,host,value", "k,a,1", {}, ["k"]),
        ("host,metric,value", "a,load,1", {}, ['load{host="a"}']),
        ("host,load,free", "a,1,2", {}, ['load{host="a"}', 'free{host="a"}']),
        ("shop_id,sales", "007,1", {}, ["007"]),
        ("x,y,value", "a,b,1", {"key": "Y"}, ["b"]),
        ("x,y,value", "a,b,1", {"key": "x,y"}, ["a_b"]),
        ("x,y,value", "a,b,1", {"key": "x", "tags": "y"}, ['a{y="b"}']),
        ("host,value", "a,1", {"key": "none"}, ["cpu"]),
        ("a,b,c", "1,2,3", {"value": "c,a"}, ["c", "a"]),
        ('"Load, %",b', "1,2", {"value": "Load, %"}, ["cpu"]),
    ],
)
def test_keys(load, header, row, flags, keys):
    assert load(f"timestamp,{header}\n{T},{row}\n", **flags).keys == keys


@pytest.mark.parametrize("name", ["shop_id", "sensor", "status"])
@pytest.mark.parametrize("value", ["value", "sales"])
def test_numbers_name_series_under_a_conventional_name(load, name, value):
    rows = "".join(f"{T + n // 2},{n % 2},{n}\n" for n in range(8))
    assert load(f"timestamp,{name},{value}\n" + rows).keys == ["0", "1"] * 4


@pytest.mark.parametrize("value", ["value", "sales"])
def test_other_numbers_name_series_only_if_a_flag_says_so(load, value):
    content = f"timestamp,shop,{value}\n" + "".join(f"{T + n // 2},{n % 2},{n}\n" for n in range(8))
    with pytest.raises(StreamerError, match=r"--key 'shop'.*--key none"):
        load(content)
    assert load(content, key="shop").keys == ["0", "1"] * 4


@pytest.mark.parametrize("flags", [{}, {"value": "system"}])
@pytest.mark.parametrize("header", ["user,system", "threads,system", "system,retries"])
@pytest.mark.parametrize("per_time", [1, 3, 10])
def test_whole_measurements_name_no_series_even_where_times_repeat(load, header, per_time, flags):
    cells = np.random.default_rng(0).integers(0, 30, (200, 2))
    rows = "".join(f"{T + n // per_time},web,{a},{b}\n" for n, (a, b) in enumerate(cells))
    keys = {"web"} if flags else {f'{name}{{host="web"}}' for name in header.split(",")}
    assert set(load(f"timestamp,host,{header}\n" + rows, **flags).keys) == keys


def test_a_conventional_number_that_is_fixed_for_each_series_is_part_of_its_name(load):
    rows = "".join(f"{T + n // 2},{'ab'[n % 2]},{n % 2},{n}\n" for n in range(8))
    assert (
        load("time,host,instance,load\n" + rows).keys == ['a{instance="0"}', 'b{instance="1"}'] * 4
    )


def test_measurements_and_parts_of_the_date_name_no_series(load):
    rows = "".join(f"{T + n},{n % 2},{n % 3}\n" for n in range(30))
    assert set(load("timestamp,user,idle\n" + rows).keys) == {"user", "idle"}
    rows = "".join(f"2026-01-0{1 + n // 4},{n % 4},{n}\n" for n in range(30))
    assert set(load("date,hour,value\n" + rows).keys) == {"cpu"}


def test_ids_of_a_fleet_name_series_and_ids_of_rows_do_not(load):
    rows = "".join(f"{n},{T},1\n" for n in range(30))
    assert len(set(load("id,timestamp,value\n" + rows).keys)) == 30
    rows = "".join(f"{n},{T + n // 2},h{n % 2},1\n" for n in range(30))
    assert set(load("event_id,timestamp,host,value\n" + rows).keys) == {"h0", "h1"}


def test_rows_that_are_only_counted_need_no_value(load):
    found = load(f"time,user\n{T},ann\n{T + 1},bo\n", bucket=60)
    assert (found.keys, found.times, found.rejects) == (["ann", "bo"], [T, T + 1], [])
    assert load(f"{T}\n", bucket=60).times == [T]


def test_an_id_that_numbers_the_rows_is_neither_key_nor_series(load):
    rows = "".join(f"{n},{T + n},{n % 2}\n" for n in range(8))
    assert load("id,timestamp,load\n" + rows).keys == ["cpu"] * 8


@pytest.mark.parametrize("cities", [["Oslo", "Rome"] * 4, ["Oslo"] * 50 + ["Rome"] * 50])
def test_text_that_may_name_series_is_asked_about(load, small_blocks, cities):
    content = "timestamp,city,value\n" + "".join(f"{T + n},{c},1\n" for n, c in enumerate(cities))
    with pytest.raises(StreamerError, match=r"line \d+ has '\w+'.*--key 'city'.*--key none"):
        load(content)
    assert load(content, key="city").keys == cities


def test_features_are_the_columns_named(load):
    found = load("hours,Day,age\n5.5,0,30\n6,x,30\n7,2,31\n", features="day,age")
    assert (found.values, found.rejects) == ([5.5, 7], [(3, "bad_feature")])
    names, values = found.batches[0].features
    assert (names, values.tolist()) == ([("age", "day")] * 2, [[30, 0], [31, 2]])
    assert load(CLEAN, features="weekday").batches[0].features is None


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        (CLEAN, {"value": "load"}, "--value names 'load'.*'timestamp', 'host' and 'value'"),
        (CLEAN, {"features": "day"}, "--features names 'day'"),
        ("value\n1\n", {"features": "hour"}, "--timestamp"),
        ("host,state\na,up\n", {}, "No column .* --bucket"),
        ("host,2026-01-01,2026-01-02\na,1,2\n", {}, "Transpose"),
        (f"time,a,a\n{T},1,2\n", {}, "Two columns are named 'a'"),
        (f"time,value,value\n{T},1,2\n", {}, "Two columns are named 'value'"),
        (f"time,a,b\n{T},1,2\ntime,b,a\n{T},2,1\n", {}, "Line 3 starts a table"),
        ("start,end,n\n2026-01-01,2026-01-02,1\n", {}, "'start' and 'end'.*--timestamp"),
        (b"PK\x03\x04....", {}, "save it as CSV"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], {}, "Cannot read .*cpu.csv"),
    ],
)
def test_refusals_name_the_cure(load, content, flags, message):
    with pytest.raises(StreamerError, match=message):
        load(content, **flags)


@pytest.mark.parametrize(
    ("delimiter", "cell", "point", "comma"),
    [(",", '"1,234"', 1234, 1.234), (";", "1.234", 1.234, 1234)],
)
def test_a_mark_that_may_be_either_is_asked_about(load, delimiter, cell, point, comma):
    content = f"time{delimiter}value\n{T}{delimiter}7\n{T}{delimiter}{cell}\n"
    with pytest.raises(StreamerError, match=r"Line 3 has '1.234'.*--decimal"):
        load(content)
    assert load(content, decimal="point").values == [7, point]
    assert load(content, decimal="comma").values == [7, comma]


def test_the_usual_mark_is_taken_unless_it_stands_among_hundreds(load):
    assert load(f"time;value\n{T};7\n{T};1,234\n").values == [7, 1.234]
    with pytest.raises(StreamerError, match="--decimal"):
        load(f"time\tvalue\n{T}\t987\n{T}\t1.234\n")


def test_a_later_row_settles_the_mark(load, small_blocks):
    content = "time;value\n" + f"{T};1.234\n" * 100
    assert load(content + f"{T};0,5\n").values == [1234] * 100 + [0.5]
    assert load(content + f"{T};0.5\n").values == [1.234] * 100 + [0.5]


def test_a_number_with_the_other_mark_is_skipped(load):
    found = load(f"time;value\n{T};1,5\n{T};2,5\n{T};3.5\n")
    assert (found.values, found.rejects) == ([1.5, 2.5], [(4, "not_a_number")])


def test_newest_first_gives_the_clean_order(load, small_blocks):
    rows = [f"{T + n},{n},{-n}\n" for n in range(200)]
    clean = load("time,a,b\n" + "".join(rows))
    backwards = "time,a,b\n" + "".join(reversed(rows))
    assert load(backwards).events == clean.events
    assert load(backwards).lines[:4] == [201, 201, 200, 200]
    assert load(backwards, order="as-is").times[0] == T + 199


@pytest.mark.parametrize("seconds", [[0, 1, 1, 0, 2], [1, 0], [*range(120, 0, -1), *range(300)]])
def test_repeated_and_earlier_times_stay_in_order_of_arrival(load, small_blocks, seconds):
    times = [T + second for second in seconds]
    assert load("time,value\n" + "".join(f"{time},1\n" for time in times)).times == times


NAMES = st.text('ab ,;"\n\té', min_size=1, max_size=8).map(lambda name: f"k{name}k")
FUZZ = settings(
    derandomize=True,
    deadline=None,
    max_examples=100,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


@FUZZ
@given(
    st.lists(st.tuples(NAMES, st.floats(allow_nan=False, allow_infinity=False)), max_size=40),
    st.sampled_from(",;\t"),
)
def test_what_the_csv_module_writes_comes_back_wherever_blocks_end(
    load, small_blocks, rows, delimiter
):
    events = [(key, T + second, value) for second, (key, value) in enumerate(rows)]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("key", "timestamp", "value"), *events])
    found = load(text.getvalue(), decimal="point")
    assert (found.events, found.rejects) == (events, [])
    heights = [1 + key.count("\n") for key, _ in rows]
    assert found.lines == [2 + sum(heights[:row]) for row in range(len(rows))]


PIECES = [
    *',;\t"\n\n\n -.:/{}[]\0\ufeff²',
    "time",
    "value",
    "key",
    "1",
    "12",
    "2026",
    "Jan",
    "10:30",
    str(T),
]


@FUZZ
@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join) | st.binary(max_size=40))
def test_any_content_is_read_or_refused_in_one_line(load, content):
    try:
        found = load(content)
    except StreamerError as error:
        assert str(error).isprintable()
    else:
        assert all(abs(value) < float("inf") for value in found.values + found.times)
