"""Each worker's share of the work on an unkeyed backlog. Shares need no core for each worker."""

import contextlib
import signal

import numpy as np
import psutil

from benchmarks.service import load
from benchmarks.service.load import PARTITIONS, WINDOW
from benchmarks.support.measure import ResultTable
from tests.bus.site import ready, total
from tests.programs import eventually

SETTINGS = {"model": "auto", "window": WINDOW, "route": "always", "session_timeout": 200}


def measure(bench):
    table, series = ResultTable("run: workers on a backlog of unkeyed events"), bench.sized(1000)
    keys = load.series_of(3 * bench.count // 2, series)
    payloads = load.events(keys, series, series * WINDOW)
    seconds = {}
    for count in (1, 2, 4):
        with bench.site("auto", series) as site:
            records, seconds[count] = _work(site, count, keys, payloads)
        if count > 1:
            for name, work in (("records read", records), ("CPU time", seconds[count])):
                shares = 100 * work / work.sum()
                listed = ", ".join(f"{share:.0f}%" for share in shares)
                row = f"{count} workers' {name} ({listed}): the largest share, to an even one"
                table.add(row, shares.max(), 100 / count, "%", "<= 1.2")
            row = f"The CPU time of all {count}, to that of one worker alone"
            table.add(row, seconds[count].sum(), seconds[1].sum(), "s")


def _work(site, count, keys, payloads):
    """The records that each worker reads of the backlog, and the CPU seconds that it takes."""

    def settled():
        held = PARTITIONS / count
        return all(ready(each) and total(each, "restore_progress") == held for each in workers)

    def cpu_seconds():
        return np.array([sum(psutil.Process(each.pid).cpu_times()[:2]) for each in workers])

    with contextlib.ExitStack() as stack:
        workers = [stack.enter_context(site.process(**SETTINGS)) for _ in range(count)]
        eventually(settled, 900)
        for worker in workers:
            worker.send_signal(signal.SIGSTOP)
        load.send(site, keys, payloads, keyed=False)
        before = cpu_seconds()
        for worker in workers:
            worker.send_signal(signal.SIGCONT)
        site.drain(900)
        seconds = cpu_seconds() - before
        eventually(lambda: sum(total(each, "events_total") for each in workers) == len(keys))
        return np.array([total(each, "records_total") for each in workers]), seconds
