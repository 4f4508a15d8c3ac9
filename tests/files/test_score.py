"""`streamer score`, as a user runs it."""

import json
import os
import pty
import subprocess
import sys
import threading
import tracemalloc

import numpy as np
import pytest

from streamer import Detector
from streamer.config.settings import Settings
from streamer.formats.files import read

T = 1767225600
COMMAND = [sys.executable, "-m", "streamer", "score", "--model", "normal"]
VALUES = np.append(np.random.default_rng(0).normal(10, 1, 100), 50).tolist()
SPIKE = "timestamp,value\n" + "".join(f"{T + 60 * n},{value}\n" for n, value in enumerate(VALUES))


@pytest.fixture
def score(command):
    return lambda *arguments: command("score", "--model", "normal", *arguments)


def test_a_file_scores_as_the_detector_does(save, score):
    records = score(save("cpu.csv", SPIKE), "--publish", "all")
    expected = Detector(model="normal").process(["cpu"] * 101, T + 60 * np.arange(101), VALUES)
    p_values = [record["p_value"] or np.nan for record in records]
    np.testing.assert_array_equal(p_values, expected.p_value)
    assert (records[-1]["key"], records[-1]["timestamp"]) == ("cpu", "2026-01-01T01:40:00Z")
    assert score("cpu.csv") == records[-1:]


ONE = [5, 5.5, 4.7, 5.6, 6.2, 5.4, 5.7, 4.3, 4.9, 8.3, 8.1, 7.9, 8.5, 8.6, 8.4, 8.9, 9]
SLEEP = ["5.5,0", "5.7,1", "6.5,2", "6.4,3", "6.8,4", "8.6,5", "8.7,6"]


@pytest.mark.parametrize(
    ("header", "rows", "query", "density", "expected"),
    [
        ("value", ONE, 5.5, 0.183821, None),
        ("value", ONE, 10, 0.062001, None),
        ("hours,day", SLEEP, "6.8,0", 0.020480, 5.630),
        ("hours,day", SLEEP, "8.3,0", 0.001574, 5.630),
        ("hours,day", SLEEP, "8.3,5", 0.039499, 8.451),
    ],
)
def test_worked_densities(save, command, header, rows, query, density, expected):
    path = save("points.csv", "\n".join(map(str, [header, *rows, query])))
    flags = ["--model", "kde", "--bandwidth", 1, "--warmup", len(rows), "--publish", "all"]
    last = command("score", path, *flags, *(["--features", "day"] if expected else []))[-1]
    assert last["density"] == pytest.approx(density, abs=1e-6)
    assert expected is None or last["expected"] == pytest.approx(expected, abs=1e-3)


def test_files_of_one_name_are_two_series(save, score):
    records = score(save("a/cpu.csv", SPIKE), save("b/cpu.csv", SPIKE))
    assert [record["key"] for record in records] == ["a/cpu", "b/cpu"]


def test_columns_of_two_wide_files_are_four_series(save, score):
    paths = [save(name, f"time,x,y\n{T},1,2\n") for name in ("a.csv", "b.csv")]
    keys = [record["key"] for record in score(*paths, "--publish", "all")]
    assert keys == ['x{file="a"}', 'y{file="a"}', 'x{file="b"}', 'y{file="b"}']


def test_a_named_series_goes_on_in_the_next_file(save, score):
    header, *rows = [f"web,{line}" for line in SPIKE.splitlines(keepends=True)]
    header = header.replace("web", "host")
    records = score(save("1.csv", "".join([header, *rows[:-1]])), save("2.csv", header + rows[-1]))
    assert [(record["key"], record["value"]) for record in records] == [("web", 50)]


def test_raw_events_are_counted_to_the_end_of_the_file(save, score):
    seconds = [*range(0, 180, 20), *range(180, 187)]
    path = save("logins.csv", "time,user\n" + "".join(f"{T + each},ann\n" for each in seconds))
    records = score(path, "--bucket", 60, "--publish", "all")
    assert [record["value"] for record in records][-3:] == [3, 3, 7]


def test_skipped_rows_are_counted_and_told_by_line(save, score, caplog):
    path = save("cpu.csv", "value\n1\n-1\n" + "NaN\n" * 7 + "2\nn/a\n")
    assert len(score(path, "--transform", "log", "--publish", "all")) == 2
    assert "line 4 skipped: 'value' is 'NaN'" in caplog.text
    assert "line 3 skipped" in caplog.text
    assert "8 skipped as not_a_number, on lines 4-10, 12." in caplog.text
    assert "line 12 skipped" not in caplog.text
    score(path, "--list-skipped")
    assert "line 12 skipped" in caplog.text


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        ("", [], "no events"),
        ("timestamp,value\n", [], "no events"),
        ("timestamp,value\n9h30,1\n", [], "no row can be scored. Line 2: '9h30'.*--time-format"),
        (SPIKE, ["missing.csv"], "missing.csv: there is no such file"),
        (SPIKE, ["."], "folder"),
        (SPIKE, ["--compare", "z"], "--report"),
        (SPIKE, ["--report", "cpu.csv"], "would overwrite"),
        (SPIKE, ["--report", "missing/out.html"], "Cannot write"),
    ],
    ids=range(8),
)
def test_failures_exit_with_the_cause(save, score, tmp_path, content, arguments, message):
    with pytest.raises(SystemExit, match=message):
        score(save("cpu.csv", content), *arguments)
    assert (tmp_path / "cpu.csv").read_text() == content


def test_one_bad_file_does_not_cost_the_others(save, score, capfd):
    with pytest.raises(SystemExit, match="1 of 2 files"):
        score(save("bad.csv", "time,value\n01/02/2026,1\n"), save("cpu.csv", SPIKE))
    assert json.loads(capfd.readouterr().out)["key"] == "cpu"


def test_a_report_leaves_the_alerts_as_they_are(save, score, tmp_path):
    records = score(save("cpu.csv", SPIKE), "--report", "out.html", "--compare", "z+log")
    assert records == score("cpu.csv")
    assert "<html" in (tmp_path / "out.html").read_text()


@pytest.mark.parametrize(
    ("header", "row"),
    [("A title\ntimestamp,value\n", "{},1\n"), ("", '{{"timestamp": {}, "value": 1}}\n')],
)
def test_a_live_pipe_is_answered_line_by_line(header, row):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([*COMMAND, "--publish", "all", "-"], **pipes) as process:
        watchdog = threading.Timer(120, process.kill)
        watchdog.start()
        process.stdin.write(header)
        answers = []
        for second in range(3):
            process.stdin.write(row.format(T + second))
            answers.append(process.stdout.readline())
        watchdog.cancel()
    assert [json.loads(line)["timestamp"][-3:] for line in answers] == ["00Z", "01Z", "02Z"]
    assert process.returncode == 0


def test_a_terminal_gets_a_table(save):
    ours, theirs = pty.openpty()
    subprocess.run([*COMMAND, save("cpu.csv", SPIKE)], stdout=theirs, check=True)
    os.close(theirs)
    shown = os.read(ours, 4096).decode()
    os.close(ours)
    assert "2026-01-01 01:40:00" in shown
    assert "{" not in shown


def test_help_imports_nothing_heavy():
    for name in ("score", "evaluate"):
        command = [sys.executable, "-X", "importtime", "-m", "streamer", name, "--help"]
        imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        assert not any(heavy in imports for heavy in ("numpy", "pyarrow", "rich"))


@pytest.mark.parametrize("step", [1, -1])
def test_memory_does_not_grow_with_the_file(save, monkeypatch, step):
    monkeypatch.setattr("streamer.formats.files.source.BLOCK", 1 << 14)

    def peak(rows):
        path = save(
            "long.csv", "time,value\n" + "".join(f"{T + step * n},1\n" for n in range(rows))
        )
        tracemalloc.start()
        assert sum(len(part.batch) for part in read(path, Settings())) == rows
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(100_000) < 1.5 * peak(10_000)


def test_a_config_shared_with_the_service_needs_no_kafka_password(save, score):
    config = save("streamer.toml", 'security_protocol = "SASL_SSL"\nsasl_username = "ann"')
    assert len(score(save("cpu.csv", SPIKE), "--config", config)) == 1
