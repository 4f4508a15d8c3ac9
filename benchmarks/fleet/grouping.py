"""The time and the memory that the forwarder takes for a great many open incidents."""

import gc
import time
import tracemalloc

from benchmarks.support.measure import ResultTable
from streamer.config.forward import ForwardSettings
from streamer.forward.firing import Forwarded
from tests.ops.alerts import opened

NOW = 1.7e9
# The labels and the severity of each incident, by its number.
STORMS = {
    "one outage": lambda n: ({"host": f"h{n // 10}", "service": "cart"}, "page"),
    "one crowd of notices": lambda n: ({"host": f"h{n // 10}", "service": "cart"}, "notice"),
    "labels of unknown meaning": lambda n: ({"box": f"h{n // 10}", "team": f"t{n % 7}"}, "page"),
    "a service for each host": lambda n: ({"host": f"h{n}", "service": f"s{n}"}, "page"),
}


def forwarded(storm: str, size: int) -> tuple[Forwarded, float]:
    """Returns it with the processor time for grouping the alerts and building Alertmanager's."""
    alerts = []
    for n in range(size):
        labels, severity = STORMS[storm](n)
        alerts.append(opened(f"m{n % 10}{{{n}}}", NOW + n % 120, labels=labels, severity=severity))
    incidents, start = Forwarded(ForwardSettings(), "alerts"), time.process_time()
    for n, alert in enumerate(alerts):
        incidents.add(alert, NOW + n / 1000)
    assert len(incidents.firing(NOW + 600)) == size
    return incidents, time.process_time() - start


def main(quick: bool = False) -> None:
    size = 10_000 if quick else 100_000
    gc.set_threshold(200_000)  # As the command line does.
    table = ResultTable(f"Grouping {size:,} open incidents, against a tenth as many")
    for storm in STORMS:
        sizes = size, size // 10
        large, small = (min(forwarded(storm, each)[1] for _ in range(2)) for each in sizes)
        table.add(storm, large, small, "s", "<= 12")
    tracemalloc.start()
    _held = forwarded("one outage", size // 10)
    print(f"\nEach incident holds {tracemalloc.get_traced_memory()[0] // (size // 10):,} bytes.")
    tracemalloc.stop()


if __name__ == "__main__":
    main()
