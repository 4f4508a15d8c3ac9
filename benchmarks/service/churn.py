"""Whether memory stays level while keys come and go."""

import numpy as np

from benchmarks.service import load
from benchmarks.service.load import service
from benchmarks.support.measure import ResultTable
from tests.bus.site import total


def measure(bench):
    """Every other event has a key that never comes again."""
    table, size, resident = ResultTable("run: memory under churn"), bench.sized(250_000), []
    limit = {"max_series": bench.sized(5000), "route": "never"}
    with bench.site() as site, service(site, **limit) as process:
        for first in range(0, 20 * size, size):
            numbers = np.arange(first, first + size)
            keys = np.where(numbers % 2, 1000 + numbers // 2, numbers // 2 % 1000)
            payloads = load.events(keys, 2000, first)
            site.drain(900)
            resident.append(total(process, "process_resident_memory_bytes") / 1e6)
            load.send(site, keys, payloads, packed=100)
        site.drain(900)
        resident.append(total(process, "process_resident_memory_bytes") / 1e6)
    name = f"peak up to {20 * size:,} events, to the peak in the first half"
    table.add(name, max(resident), max(resident[:11]), "MB", "<= 1.1")
