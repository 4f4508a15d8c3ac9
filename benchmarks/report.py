"""What `--report` adds to `streamer score`, and how soon the page is drawn. Needs chromium."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.support.measure import ResultTable, rate
from tests.report.browser import chromium


def write_rows(path: Path, rows: int, series: int) -> None:
    """Interleaved series, a row a minute each, with a spike in every 5,000 rows."""
    random = np.random.default_rng(0)
    names = pa.array([f"host-{each}.cpu" for each in range(series)])
    with path.open("wb") as file:
        # In pieces, since a child's peak memory starts from that of this process.
        for start in range(0, rows, 50_000):
            minute, number = np.divmod(np.arange(start, min(start + 50_000, rows)), series)
            load, chance = random.random((2, len(minute)))
            values = random.normal(100 + number + 10 * load, 3) + 60 * (chance < 2e-4)
            columns = {
                "key": names.take(number),
                "timestamp": 1_700_000_000 + 60 * minute,
                "value": values.round(3),
                "load": load.round(3),
            }
            options = pyarrow.csv.WriteOptions(include_header=start == 0)
            pyarrow.csv.write_csv(pa.table(columns), file, options)


def score(*arguments: object) -> tuple[float, float]:
    """Seconds, and the peak of resident memory in MB."""
    command = [sys.executable, "-m", "streamer", "score", *map(str, arguments)]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if code := os.waitstatus_to_exitcode(status):
        raise subprocess.CalledProcessError(code, command)
    return time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def seconds_to_draw(page: Path) -> float:
    with chromium() as browser:
        tab = browser.new_page()
        return 1 / rate(lambda: (tab.goto(page.as_uri()), tab.wait_for_selector(".chart")), 1)


def main(folder: Path, quick: bool) -> None:
    rows, series, repeats = (20_000, 20, 1) if quick else (1_000_000, 1000, 3)
    data, page = folder / "rows.csv", folder / "report.html"
    columns = ["--key", "key", "--timestamp", "timestamp", "--value", "value"]
    write_rows(data, 1000, 1)
    for flags in ([], ["--features", "load"]):  # compiles the kernels
        score(data, *columns, *flags, "--report", page)
    smallest = seconds_to_draw(page)

    table = ResultTable("Report: with `--report` against without")
    for count, keys, flags in [
        (rows, series, []),
        (rows, series, ["--features", "load"]),
        (rows, 1, []),
        (10 * rows, series, []),
    ]:
        write_rows(data, count, keys)
        case = f"{count:,} rows, {keys:,} series" + (", a feature" if flags else "")
        plain, ours = (
            min(
                score(data, *columns, *flags, *more) for _ in range(repeats if count == rows else 1)
            )
            for more in ([], ["--report", page])
        )
        table.add(f"{case}: time", ours[0], plain[0], "s")
        table.add(f"{case}: peak memory", ours[1], plain[1], "MB")
        sizes = [path.stat().st_size / 1e6 for path in (page, data)]
        table.add(f"{case}: page against CSV", *sizes, "MB")
        table.add(f"{case}: first chart, against 1,000 rows", seconds_to_draw(page), smallest, "s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), parser.parse_args().quick)
