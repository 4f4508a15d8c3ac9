"""`streamer run` on a real broker, exactly once, against the client that it is built on."""

import argparse
import contextlib
import json
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.support import load
from benchmarks.support.load import PARTITIONS, WINDOW, backlog_seconds, bare_seconds, service
from benchmarks.support.measure import ResultTable
from streamer.bus.client import connection
from streamer.bus.runtime.worker import RESTORE
from tests.broker import Broker
from tests.bus.site import START, Site, total
from tests.programs import eventually


class ServiceBench:
    def __init__(self, bootstrap, folder, scale):
        self.bootstrap, self.folder, self.scale = bootstrap, folder, scale
        self.series, self.count = self.sized(10_000), self.sized(1_000_000)

    def sized(self, count):
        return max(PARTITIONS, int(count * self.scale))

    @contextlib.contextmanager
    def site(self, model=None, series=0):
        """With full windows in its checkpoint, if a model is given."""
        with contextlib.closing(Site(self.bootstrap, self.folder)) as site:
            if model:
                load.store(site, [load.warmed(model, series, WINDOW, n) for n in range(PARTITIONS)])
            yield site

    def rate(
        self, site, count, series, *, skewed=False, spikes=0, keyed=True, packed=1, **settings
    ):
        """Events a second."""
        keys = load.series_of(count, series, skewed)
        payloads = load.events(keys, series, series * WINDOW, spikes)
        with service(site, **settings) as process:
            seconds = backlog_seconds(
                site, process, lambda: load.send(site, keys, payloads, keyed, packed)
            )
            eventually(lambda: total(process, "events_total") == count)
            self.flagged = total(process, "flags_total") / count
            self.state_bytes = total(process, "state_bytes_total")
        self.input_bytes = sum(map(len, payloads))
        return count / seconds

    def warm_rate(self, count, model="auto", **options):
        with self.site(model, self.series) as site:
            return self.rate(site, count, self.series, model=model, **options)

    def throughput(self):
        count = self.count
        table = ResultTable(f"run: {self.series:,} series with full windows of {WINDOW:,}")
        with self.site("auto", self.series) as site:
            quiet = self.rate(site, count, self.series)
            poll = count / min(bare_seconds(site, site.input) for _ in range(2))
        table.add("default, to a bare poll loop", quiet, poll, "events/s", ">= 0.5")
        table.add("kde, to that loop", self.warm_rate(count, "kde"), poll, "events/s", ">= 0.6")
        packed = self.warm_rate(2 * count, packed=100, route="never")
        table.add("100 events to a record, to that loop", packed, poll, "events/s", ">= 1.3")
        packed = self.warm_rate(2 * count, packed=100, keyed=False)
        table.add("the same, unkeyed", packed, poll, "events/s", ">= 1.3")
        unkeyed = self.warm_rate(2 * count, keyed=False)
        table.add("unkeyed, to keyed", unkeyed, quiet, "events/s", ">= 0.5")
        storm = self.warm_rate(count // 2, spikes=0.035)  # each also lifts the level for a while
        table.add(f"{self.flagged:.0%} flagged, to quiet", storm, quiet, "events/s", ">= 0.5")
        with self.site("auto", self.series) as site:
            everything = self.rate(site, count // 8, self.series, publish="all")
            relay = count // 8 / bare_seconds(site, site.input, produce=True)
        table.add(
            "publish all, to a consume-and-produce loop", everything, relay, "events/s", ">= 0.6"
        )
        table.add(
            "p99 latency at half load, to the commit interval",
            self.latency(quiet / 2),
            0.1,
            "s",
            "<= 2.5",
        )

    def latency(self, rate, probes=200):
        """From sending a spike to reading its alert, while kcat sends `rate` events a second."""
        probes = min(probes, self.series)
        keys = load.series_of(int(rate * probes / 20), self.series)
        payloads = load.events(keys, self.series, self.series * WINDOW)
        lines = [b"s%d\t%b\n" % pair for pair in zip(keys.tolist(), payloads, strict=True)]
        delays = []
        with contextlib.ExitStack() as stack:
            site = stack.enter_context(self.site("auto", self.series))
            stack.enter_context(service(site))
            producer = connection.producer(site.settings, linger_ms=0)
            consumer = connection.consumer(site.settings)
            stack.callback(producer.close)
            stack.callback(consumer.close)
            consumer.assign(list(site.offsets(site.alerts_topic)))
            command = ["kcat", "-P", "-K\t", "-b", site.bootstrap, "-t", site.input]
            kcats = [
                stack.enter_context(subprocess.Popen([*command, f"-p{n}"], stdin=subprocess.PIPE))
                for n in range(PARTITIONS)
            ]

            def produce():
                started, size = time.time(), len(lines) // probes // PARTITIONS * PARTITIONS
                for number in range(probes):
                    time.sleep(max(0, started + number / 20 - time.time()))
                    for first, kcat in enumerate(kcats, number * size):
                        kcat.stdin.write(b"".join(lines[first : (number + 1) * size : PARTITIONS]))
                        kcat.stdin.flush()
                    spike = {"timestamp": START + 60 * WINDOW, "value": 1e6}
                    spike["labels"] = {"sent": str(time.time())}
                    key, payload = b"s%d" % number, json.dumps(spike).encode()
                    producer.send(site.input, payload, key, partition=number % PARTITIONS)

            producing = stack.enter_context(ThreadPoolExecutor(1)).submit(produce)
            while len(delays) < probes:
                if producing.done():
                    producing.result()
                for records in consumer.poll(1000).values():
                    alerts = [json.loads(record.value) for record in records]
                    spikes = [alert for alert in alerts if alert["value"] == 1e6]
                    delays += [time.time() - float(alert["labels"]["sent"]) for alert in spikes]
        return np.quantile(delays, 0.99)

    def fleets(self):
        table, rates = ResultTable("run: from empty windows, to 10,000 series"), {}
        for series, skewed in [(10_000, 0), (1, 0), (1000, 0), (100_000, 0), (100_000, 1)]:
            with self.site() as site:
                rates[series] = self.rate(site, self.count // 2, series, skewed=skewed)
            if series != 10_000:
                name = f"{series:,} series{', skewed' * skewed}"
                target = ">= 0.833" * (series == 100_000)  # ten times the series, 12 times the time
                table.add(name, rates[series], rates[10_000], "events/s", target)

    def durability(self):
        table, series = ResultTable("run: durable state"), self.sized(1000)
        rigged = sys.executable, "-m", "tests.bus.faulty", self.folder
        rates = {}
        for defect in ("no-checkpoints", "none"):
            with self.site("auto", series) as site:
                program = (*rigged, defect)
                rates[defect] = self.rate(site, 4 * self.count, series, program=program)
        table.add("with checkpoints, to without", *reversed(rates.values()), "events/s", ">= 0.85")
        written = self.state_bytes / 1e6, self.input_bytes / 1e6
        table.add("written to the state topic, to input", *written, "MB", "< 1")
        series = self.sized(100_000)
        for model, points in [("auto", 100), ("kde", WINDOW)]:
            with self.site() as site:
                # The same series in each partition, since warming them takes the longest.
                load.store(site, [load.warmed(model, series, points, 0)] * PARTITIONS)
                load.warmed.cache_clear()
                bare = bare_seconds(site, site.settings.state_topic, **RESTORE)
                with service(site, model=model):
                    ours = sum(
                        map(float, re.findall(r"series in ([\d.]+) s", site.log.read_text()))
                    )
            name = f"restoring {series:,} series ({model}, {points} points), to a bare read"
            table.add(name, ours, bare, "s", "<= 2")

    def memory(self):
        """Every other event has a key that never comes again."""
        table, size, resident = ResultTable("run: memory under churn"), self.sized(1_000_000), []
        limit = {"max_series": self.sized(5000), "route": "never"}
        with self.site() as site, service(site, **limit) as process:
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

    def peers(self):
        table, series = ResultTable("run: against Quix Streams, 100 series"), 100
        with self.site("auto", series) as site:
            ours = self.rate(site, self.count, series)
            for peer, name, target in [
                ("trees", "with River's HalfSpaceTrees per key", ">= 5"),
                ("kde", "with a KDE window in its state store", ">= 10"),
            ]:
                counts = self.sized(series * WINDOW), self.sized(50_000)
                command = [sys.executable, "-m", "benchmarks.support.quix", peer, site.bootstrap]
                command += [site.input, self.folder, *map(str, counts)]
                with load.on_one_core():
                    theirs = float(
                        subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
                    )
                table.add(name, ours, theirs, "events/s", target)


def main():
    parts = ["throughput", "fleets", "peers", "durability", "memory"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="Too small for its figures to count.")
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Broker(folder, flags=()) as broker:
        bench = ServiceBench(broker.bootstrap, folder, 0.01 if arguments.quick else 1)
        for part in arguments.only:
            getattr(bench, part)()


if __name__ == "__main__":
    main()
