"""How soon an alert can be read after its event was sent, under load."""

import contextlib
import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.service import load
from benchmarks.service.load import PARTITIONS, WINDOW, service
from benchmarks.support.measure import ResultTable
from streamer.bus.client import connection
from tests.bus.site import START

RATE = 200_000  # events a second


def measure(bench):
    table = ResultTable("run: from an event to its alert")
    name = f"p99 at {RATE:,} events/s, to the commit interval"
    table.add(name, latency(bench, RATE * bench.scale), 0.1, "s", "<= 2.5")


def latency(bench, rate, probes=200):
    """From sending a spike to reading its alert, while kcat sends `rate` events a second."""
    probes = min(probes, bench.series)
    keys = np.arange(int(rate * probes / 20)) % bench.series
    payloads = load.events(keys, bench.series, bench.series * WINDOW)
    names = [load.name_of(number).encode() for number in range(bench.series)]
    lines = [
        b"%b\t%b\n" % (names[n], each) for n, each in zip(keys.tolist(), payloads, strict=True)
    ]
    delays = []
    with contextlib.ExitStack() as stack:
        site = stack.enter_context(bench.site("auto", bench.series))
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
                spike = {"timestamp": START + 60 * WINDOW, "value": 1e9}
                spike["labels"] = {"sent": str(time.time())}
                key, payload = names[number], json.dumps(spike).encode()
                producer.send(site.input, payload, key, partition=number % PARTITIONS)

        producing = stack.enter_context(ThreadPoolExecutor(1)).submit(produce)
        while len(delays) < probes:
            if producing.done():
                producing.result()
            for records in consumer.poll(1000).values():
                alerts = [json.loads(record.value) for record in records]
                spikes = [alert for alert in alerts if alert["value"] == 1e9]
                delays += [time.time() - float(alert["labels"]["sent"]) for alert in spikes]
    return np.quantile(delays, 0.99)
