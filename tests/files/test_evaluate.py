import json
import math
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer.cli import main
from streamer.evaluation.scores import AlarmTally, best_tally, nab_score, runs, tally

T = 1767225600


def mask(rows, length=1000):
    return np.isin(np.arange(length), rows)


def slow_nab(rows, detections, windows):
    def s(y):
        return -1 if y > 3 else 2 / (1 + math.exp(5 * y)) - 1

    start = min(int(0.15 * rows), 750)
    detections, total = [i for i in sorted(detections) if i >= start], 0
    for first, last in windows:
        inside = [i for i in detections if first <= i <= last]
        total += s((inside[0] - last - 1) / (last - first + 1)) / s(-1) if inside else -1
    for i in detections:
        if not any(first <= i <= last for first, last in windows):
            before = [(i - last) / (last - first) for first, last in windows if last < i]
            total += 0.11 * (s(before[-1]) if before else -1)
    return 100 * (total + len(windows)) / (2 * len(windows))


@given(st.sets(st.integers(0, 999), max_size=30), st.sets(st.integers(75, 499), min_size=2))
def test_the_nab_score_is_its_definition(detections, edges):
    edges = [2 * edge for edge in sorted(edges)]
    windows = list(zip(edges[::2], edges[1::2], strict=False))
    found = nab_score([(mask(list(detections)), np.array(windows))])
    assert found == pytest.approx(slow_nab(1000, detections, windows))


def test_nab_runs_from_silence_to_perfection():
    windows = np.array([[300, 400], [600, 700]])
    assert nab_score([(mask([]), windows)]) == 0
    assert nab_score([(mask([10, 300, 350, 600]), windows)]) == pytest.approx(100)
    assert nab_score([(mask([]), windows), (mask([500]), windows[:0])]) == pytest.approx(-11 / 4)


@pytest.mark.parametrize(
    ("flags", "found", "false_alarms"),
    [
        ([499], 1, 0),
        ([515], 1, 0),
        ([498], 0, 1),
        ([516], 0, 1),
        ([149], 0, 0),
        ([150, 179, 180], 0, 2),
    ],
)
def test_ranges_are_widened_and_false_alarms_counted_by_block(flags, found, false_alarms):
    ranges = runs(mask([20, *range(500, 511)]))
    assert tally([(mask(flags), ranges)]) == AlarmTally(1, found, false_alarms)


@given(st.integers(0, 1000))
def test_no_threshold_beats_the_best(seed):
    random = np.random.default_rng(seed)
    scores, ranges = random.geometric(0.5, 600).astype(float), runs(random.random(600) < 0.02)
    best, least = best_tally([(scores, ranges)])
    assert best == tally([(scores >= least, ranges)])
    assert best.f1 == max(tally([(scores >= level, ranges)]).f1 for level in np.unique(scores))


def series(label="label", marks=("0", "1")):
    """One incident that shows after two minutes, one that never does, and a false alarm."""
    values = np.tile([9.0, 10.0, 11.0], 200)
    values[[202, 500]] = 100
    labels = mask([*range(200, 205), 350], 600)
    rows = (f"{T + 60 * n},{values[n]},{marks[int(labels[n])]}\n" for n in range(600))
    return f"timestamp,value,{label}\n" + "".join(rows)


WINDOWS = [["2026-01-01 03:20:00.000000", "2026-01-01 03:24"], [T + 60 * 350, T + 60 * 350]]
RESULT = {"incidents": 2, "found": 1, "false_alarms": 1, "delay_seconds": 120, "f1": 0.5}


@pytest.fixture
def evaluate(command):
    return lambda *arguments: command("evaluate", "--model", "normal", *arguments)


def test_a_column_of_labels(save, evaluate):
    (result,) = evaluate(save("cpu.csv", series()))
    assert result.items() >= RESULT.items()
    assert result["nab"] == pytest.approx(
        slow_nab(600, [202, 500], [(200, 204), (350, 350.001)]), abs=0.01
    )
    assert evaluate(save("cpu.csv", series("Is Anomaly", ("FALSE", "TRUE")))) == [result]
    assert evaluate(save("cpu.csv", series("outage", ("", "yes"))), "--label", "outage") == [result]


def test_labels_in_json_lines(save, evaluate):
    rows = [map(float, line.split(",")) for line in series().splitlines()[1:]]
    records = [{"key": "k", "timestamp": t, "value": v, "label": bool(a)} for t, v, a in rows]
    path = save("cpu.jsonl", "\n".join(map(json.dumps, records)))
    assert evaluate(path)[0].items() >= RESULT.items()


def test_windows_for_a_folder(save, evaluate, caplog):
    save("data/a/cpu.csv", series("note"))
    save("data/b/cpu.csv", series("note"))
    windows = save("data/windows.json", json.dumps({"a/cpu.csv": WINDOWS, "b/cpu.csv": [[0, 1]]}))
    first, second, total = evaluate("data", "--windows", windows, "--per-series")
    assert first.items() >= (RESULT | {"key": "a/cpu"}).items()
    assert (second["incidents"], second["false_alarms"], second["nab"]) == (0, 2, None)
    assert (total["series"], total["false_alarms"]) == (2, 3)
    assert "'b/cpu' that hold no point" in caplog.text


def test_models_and_thresholds_side_by_side(save, evaluate):
    results = evaluate(
        save("cpu.csv", series()), "--compare", "normal,z+log", "--thresholds", "0.3,1e-6"
    )
    trials = [(each["model"], each["threshold"]) for each in results]
    assert trials == [("normal", 0.3), ("normal", 1e-6), ("z+log", 0.3), ("z+log", 1e-6)]
    assert results[0]["false_alarms"] > results[1]["false_alarms"] == 1


def test_a_bucket_is_labelled_by_the_events_in_it(save, evaluate):
    events = sorted([(17 * n, 0) for n in range(600)] + [(6000, 1)] * 50)
    path = save("logins.csv", "time,label\n" + "".join(f"{T + t},{a}\n" for t, a in events))
    (result,) = evaluate(path, "--bucket", 60)
    assert (result["incidents"], result["found"], result["delay_points"]) == (1, 1, 0)


def test_a_terminal_gets_a_table(save, monkeypatch, capfd):
    monkeypatch.setattr("sys.argv", ["streamer", "evaluate", "cpu.csv", "--model", "normal"])
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    save("cpu.csv", series())
    main()
    assert re.search(r"normal +5e-05 +1 of 2 +1 +0:02:00 +0.50", capfd.readouterr().out)


@pytest.mark.parametrize(
    ("content", "windows", "flags", "message"),
    [
        (series("note"), None, [], "no column 'label'.*--windows"),
        (series(marks=("1", "-1")), None, [], "line 202 has the label '-1'"),
        (series(), None, ["--thresholds", "2"], "between 0 and 1"),
        (series(), None, ["--compare", "prophet"], "prophet"),
        (series(), {"other.csv": []}, [], "name neither cpu.csv"),
        (series(), {"cpu.csv": [["soon", "later"]]}, [], "needs a start and then an end"),
        (series(), {"cpu.csv": ["2026-01-01"]}, [], "Cannot read the windows"),
    ],
    ids=range(7),
)
def test_failures_exit_with_the_cause(save, evaluate, content, windows, flags, message):
    flags = ["--windows", save("windows.json", json.dumps(windows))] if windows else flags
    with pytest.raises(SystemExit, match=message):
        evaluate(save("cpu.csv", content), *flags)
