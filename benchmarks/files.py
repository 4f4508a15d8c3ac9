"""`streamer score` and `streamer evaluate`, as whole processes on one core, start-up included."""

import argparse
import gzip
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
from river import anomaly, preprocessing

from benchmarks.support.measure import ResultTable, rate

START = 1_767_225_600
# A child's peak memory starts at its parent's, so a small process stands between.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def cost(*arguments, repeats=1):
    """Of the fastest run of Python with these arguments."""
    command = [sys.executable, "-c", LAUNCHER, sys.executable, *map(str, arguments)]
    runs = [subprocess.run(command, capture_output=True, text=True) for _ in range(repeats)]
    if runs[-1].returncode:
        raise SystemExit(runs[-1].stderr)
    return min(Cost(*map(float, run.stdout.split())) for run in runs)


def events(rows, series, skewed=False):
    """A long table with a round of rows each minute. Skewed keys follow Zipf's law."""
    random = np.random.default_rng(0)
    numbers = np.arange(rows) % series
    if skewed:
        numbers = (series ** random.random(rows)).astype(int) - 1
    return pa.table(
        {
            "timestamp": pa.array(START + 60 * (np.arange(rows) // series), pa.timestamp("s")),
            "key": pa.array([f"host-{number}" for number in range(series)]).take(numbers),
            "value": (100 + numbers % 50 + random.normal(0, 5, rows)).round(4),
        }
    )


def delimited(table, delimiter=","):
    file = pa.BufferOutputStream()
    options = pyarrow.csv.WriteOptions(delimiter=delimiter, quoting_style="none")
    pyarrow.csv.write_csv(table, file, options)
    return file.getvalue().to_pybytes()


def parquet(table):
    file = pa.BufferOutputStream()
    pyarrow.parquet.write_table(table, file)
    return file.getvalue().to_pybytes()


def continental(table):
    table = table.set_column(0, "timestamp", pc.strftime(table["timestamp"], "%d.%m.%Y %H:%M"))
    values = pc.replace_substring(table["value"].cast(pa.string()), ".", ",")
    return delimited(table.set_column(2, "value", values), ";")


def wide(table, series=1000):
    values = table["value"].to_numpy().reshape(-1, series)
    columns = {f"host-{number}": values[:, number] for number in range(series)}
    return delimited(pa.table({"timestamp": table["timestamp"][::series]} | columns))


def json_lines(table, names=("timestamp", "key", "value")):
    table = table.set_column(0, "timestamp", table["timestamp"].cast(pa.int64()))
    return msgspec.json.Encoder().encode_lines(table.rename_columns(names).to_pylist())


KINDS = {
    "CSV": delimited,
    "TSV": lambda table: delimited(table, "\t"),
    "gzipped CSV": lambda table: gzip.compress(delimited(table), 1),
    "CSV with empty rows": lambda table: delimited(table).replace(b"7\n", b"7\n\n"),
    "semicolons, decimal commas, day first": continental,
    "newest first": lambda table: delimited(table[::-1]),
    "wide CSV": wide,
    "Parquet": parquet,
    "JSON Lines": json_lines,
    "JSON Lines with other names": lambda table: json_lines(table, ("ts", "host", "load")),
}


def half_space_trees(count):
    """Events a second, on values that are in memory already."""
    model = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0)
    points = [{"value": value} for value in events(count, 1)["value"].to_pylist()]

    def run():
        for point in points:
            model.score_one(point)
            model.learn_one(point)

    return rate(run, count)


def benchmark(path, rows, model):
    def streamer(command, content, *flags, repeats=1):
        path.write_bytes(content)
        return cost("-m", "streamer", command, path, "--model", model, *flags, repeats=repeats)

    small = streamer("score", delimited(events(1000, 1)), repeats=6)  # the first may compile
    numba = cost("-c", "import numba", repeats=5).seconds
    table = ResultTable("Start-up, against importing numba")
    for command in (["--help"], ["score", "--help"]):
        seconds = cost("-m", "streamer", *command, repeats=5).seconds
        table.add(" ".join(["streamer", *command]), seconds, numba, "s", "< 1")
    table.add("score, 1,000 rows", small.seconds, numba, "s", "<= 4")

    trees, tenth = half_space_trees(min(rows // 100, 20_000)), rows // 10
    table = ResultTable(f"score with {model}, against River's HalfSpaceTrees on values in memory")
    long, short = (streamer("score", delimited(events(n, 1000))) for n in (rows, tenth))
    table.add(f"CSV, {rows:,} rows of 1,000 series", rows / long.seconds, trees, "events/s", ">= 8")
    sample = events(tenth, 1000)
    for kind, write in KINDS.items():
        seconds = streamer("score", write(sample)).seconds
        table.add(f"{kind}, {tenth:,} rows", tenth / seconds, trees, "events/s")
    seconds = streamer("score", delimited(sample), "--publish", "all").seconds
    table.add(f"CSV, {tenth:,} rows, all published", tenth / seconds, trees, "events/s")
    fleets = {}
    for series, skewed in [(1, False), (10_000, False), (100_000, False), (100_000, True)]:
        fleets[series, skewed] = used = streamer(
            "score", delimited(events(rows // 2, series, skewed))
        )
        measure = f"CSV, {rows // 2:,} rows of {series:,} series" + ", skewed" * skewed
        table.add(measure, rows // 2 / used.seconds, trees, "events/s")

    table = ResultTable("Growth")
    table.add("Ten times the rows: time", long.seconds, short.seconds, "s", "<= 12")
    table.add("Ten times the rows: peak memory", long.megabytes, short.megabytes, "MB", "<= 1.2")
    many, few = fleets[100_000, False], fleets[10_000, False]
    table.add("Ten times the series: time", many.seconds, few.seconds, "s", "<= 12")
    table.add("Ten times the series: peak memory", many.megabytes, few.megabytes, "MB", "<= 10")

    table = ResultTable("evaluate, against score on the same file")
    for series in (1, 1000, 100_000):
        labels = (np.random.default_rng(1).random(tenth) < 0.001).astype(int)
        content = delimited(events(tenth, series).append_column("label", pa.array(labels)))
        ours, scoring = (streamer(command, content).seconds for command in ("evaluate", "score"))
        table.add(f"{tenth:,} rows of {series:,} series", ours, scoring, "s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="auto")
    parser.add_argument("--quick", action="store_true", help="100,000 rows, not 10 million.")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    with tempfile.TemporaryDirectory() as folder:
        benchmark(Path(folder, "events"), 100_000 if arguments.quick else 10**7, arguments.model)


if __name__ == "__main__":
    main()
