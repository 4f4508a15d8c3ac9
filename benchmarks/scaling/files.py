"""`streamer score` on Parquet, with and without its report."""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from benchmarks.scaling.fleets import events
from benchmarks.scaling.harness import case, streamer


def write_parquet(path, batch):
    """With a spike in every 2,000 rows."""
    values = batch.values + 60 * (np.random.default_rng(0).random(len(batch)) < 5e-4)
    times = pa.array(batch.times.astype(np.int64), pa.timestamp("s"))
    table = pa.table({"key": batch.keys, "timestamp": times, "value": values})
    pyarrow.parquet.write_table(table, path)
    return path


def play(timed, what, series, points):
    with tempfile.TemporaryDirectory() as folder:
        path = write_parquet(Path(folder, "rows.parquet"), events(series, points))
        with timed(f"Parquet: {what}"):
            streamer("score", path)
        with timed(f"The report with its band: {what}"):
            streamer("score", path, "--report", Path(folder, "report.html"))


@case(15_000)
def long_series(points, timed):
    play(timed, "10 series of {} points", 10, points)


@case(1000)
def many_series(series, timed):
    play(timed, "{} series of 80 points", series, 80)


@case(30_000)
def everything(rows, timed):
    with tempfile.TemporaryDirectory() as folder:
        path = write_parquet(Path(folder, "rows.parquet"), events(100, rows // 100))
        with timed("`--publish all`: {} rows"):
            assert streamer("score", path, "--publish", "all") >= rows
