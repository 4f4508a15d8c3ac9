"""The service against a stream processor in Python. It needs the dependency group `peers`."""

import subprocess
import sys

from benchmarks.service import load
from benchmarks.service.load import WINDOW
from benchmarks.support.measure import ResultTable


def measure(bench):
    table, series = ResultTable("run: against Quix Streams, 100 series"), 100
    with bench.site("auto", series) as site:
        ours = bench.rate(site, bench.count, series)
        for peer, name, target in [
            ("trees", "with River's HalfSpaceTrees per key", ">= 5"),
            ("kde", "with a KDE window in its state store", ">= 10"),
        ]:
            counts = bench.sized(series * WINDOW), bench.sized(50_000)
            command = [sys.executable, "-m", "benchmarks.service.peers.quix", peer, site.bootstrap]
            command += [site.input, bench.folder, *map(str, counts)]
            with load.on_one_core():
                theirs = float(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
            table.add(name, ours, theirs, "events/s", target)
