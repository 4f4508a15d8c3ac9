"""What durable state costs: checkpoints while scoring, and a restore."""

import re
import sys

from benchmarks.service import load
from benchmarks.service.load import PARTITIONS, WINDOW, bare_seconds, service
from benchmarks.support.measure import ResultTable
from streamer.bus.runtime.worker import RESTORE


def measure(bench):
    table, series = ResultTable("run: durable state"), bench.sized(1000)
    rigged = sys.executable, "-m", "tests.bus.faulty", bench.folder
    rates = {}
    for defect in ("no-checkpoints", "none"):
        with bench.site("auto", series) as site:
            program = (*rigged, defect)
            rates[defect] = bench.rate(site, 4 * bench.count, series, program=program)
    table.add("with checkpoints, to without", *reversed(rates.values()), "events/s", ">= 0.85")
    written = bench.state_bytes / 1e6, bench.input_bytes / 1e6
    table.add("written to the state topic, to input", *written, "MB", "< 1")
    series = bench.sized(100_000)
    for model, points in [("auto", 100), ("kde", WINDOW)]:
        with bench.site() as site:
            # The same series in each partition, since warming them takes the longest.
            load.store(site, [load.warmed(model, series, points, 0)] * PARTITIONS)
            load.warmed.cache_clear()
            bare = bare_seconds(site, site.settings.state_topic, **RESTORE)
            with service(site, model=model):
                ours = sum(map(float, re.findall(r"series in ([\d.]+) s", site.log.read_text())))
        name = f"restoring {series:,} series ({model}, {points} points), to a bare read"
        table.add(name, ours, bare, "s", "<= 2")
