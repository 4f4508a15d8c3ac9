"""What durable state costs: the pause and the memory of a checkpoint, and a restore."""

import contextlib
import itertools
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.service import load
from benchmarks.service.load import WINDOW, bare_seconds, service
from benchmarks.support.measure import ResultTable
from streamer import Detector
from streamer.bus.client import connection
from streamer.bus.client.positions import Committed
from streamer.bus.commands.inboxes import forget
from streamer.bus.runtime.worker import RESTORE
from streamer.bus.state.entries import InboxNote
from streamer.detector import snapshots
from streamer.detector.table.arrays import raw
from tests.bus.site import START, Site, total
from tests.programs import eventually

ORIGINALS = 32  # Their rows lie further apart than LZ4 looks, so copies do not compress.
MINUTES = 15 * 1440  # for which they are warmed, which fills the window and the weekly profile
RATE = 25_000  # events a second, while checkpoints are written
SPIKES = 100  # a second, each of which gives an alert


def measure(bench):
    table, series = ResultTable("run: durable state"), bench.sized(1000)
    without = {
        "program": (sys.executable, "-m", "tests.bus.faulty", bench.folder, "no-checkpoints")
    }
    rates = [bench.warm_rate(3 * bench.count // 2, series, **options) for options in (without, {})]
    table.add("With checkpoints, to without", *reversed(rates), "events/s", ">= 0.85")
    written = bench.state_bytes / 1e6, bench.input_bytes / 1e6
    table.add("Written to the state topic, to input", *written, "MB", "< 1")
    large_state(bench, table, bench.sized(100_000))


def large_state(bench, table, series, partitions=1):
    """One partition is the hardest case, since its checkpoint is the largest."""
    config = Path(bench.folder, "durability.toml")
    config.write_text("")
    with contextlib.closing(Site(bench.bootstrap, bench.folder, partitions)) as site:
        load.store(site, [_warm(series, n, partitions) for n in range(partitions)])
        bare = bare_seconds(site, site.settings.state_topic, **RESTORE)
        options = {"config": config, "checkpoint_interval": 5, "max_memory": 8000}
        with service(site, **options) as process:
            ours = sum(map(float, re.findall(r"series in ([\d.]+) s", site.log.read_text())))
            table.add(f"Restoring {series:,} warm series, to a bare read", ours, bare, "s", "<= 2")
            own = eventually(lambda: total(process, "series_bytes")) / 1e6
            floor = bare + _seconds_to_fill(own)
            table.add("The same, to that read and filling as much new memory", ours, floor, "s")
            table.add("Peak memory in that, to the series'", _peak(process), own, "MB", "<= 1.3")

            def reload_and_forget():
                config.write_text("alpha = 0.04")
                process.send_signal(signal.SIGHUP)
                eventually(lambda: "The new settings are in force" in site.log.read_text())
                assert forget(site.settings, [load.name_of(0)], 900)

            with _traffic(site, series, partitions) as longest_pause:
                pause = longest_pause(lambda: _await_whole_checkpoints(site, process, own))
                table.add("Longest pause in alerts during a checkpoint", pause, 1, "s", "<= 1")
                pause = longest_pause(reload_and_forget)
                table.add("The same, during a reload and `forget`", pause, 1, "s", "<= 1")
            table.add("Peak memory in those, to the series'", _peak(process), own, "MB", "<= 1.3")
            process.kill()


def _seconds_to_fill(megabytes):
    """A virtual machine may get each page from its host only when the page is first written."""
    started = time.perf_counter()
    np.ones(int(megabytes * 1e6), np.uint8)
    return time.perf_counter() - started


def _warm(series, number, partitions):
    """A snapshot of one partition's series. Warming is slow, so most are copies of a few."""
    random, numbers = np.random.default_rng(number), np.arange(number, series, partitions)
    keys = list(map(load.name_of, numbers.tolist()))
    times = START + 60.0 * np.arange(WINDOW - MINUTES, WINDOW)
    detector = Detector(window=WINDOW, partitions=partitions, max_series=series)
    for moment in times[:2]:  # A series gets its row with its second event.
        detector.process(keys, np.full(len(keys), moment), np.ones(len(keys)))
    for place, original in enumerate(numbers[:ORIGINALS]):
        values = load.values_of(np.full(MINUTES, original), times, random).round(3)
        detector.forget(keys[place])
        detector.process(keys[place], times, values)
        _copy_series(detector.table, keys[place], keys[place::ORIGINALS])
    detector.table.recount()
    return snapshots.dump(detector)


def _copy_series(table, original, copies):
    slots, record = [table.slots[key] for key in copies], table.series[table.slots[original]].copy()
    pool, row = table.model_of(table.slots[original])
    for array in map(raw, pool.arrays.values()):
        array[table.series["row"][slots]] = array[row].copy()
    for name in ("seen", "rate", "clock", "cumulative", "silence"):
        table.series[name][slots] = record[name]


@contextlib.contextmanager
def _traffic(site, series, partitions):
    """Send each series' events in turn. Yields a function that times the pauses during a call."""
    over, arrivals = threading.Event(), []

    def send():
        command = ["kcat", "-P", "-K\t", "-b", site.bootstrap, "-t", site.input]
        names = [load.name_of(number).encode() for number in range(series)]
        random, size, started = np.random.default_rng(0), RATE // 20, time.monotonic()
        with contextlib.ExitStack() as stack:
            kcats = [
                stack.enter_context(subprocess.Popen([*command, f"-p{n}"], stdin=subprocess.PIPE))
                for n in range(partitions)
            ]
            for turn in itertools.count():
                if over.wait(max(0, started + turn / 20 - time.monotonic())):
                    return
                minutes, numbers = np.divmod(turn * size + np.arange(size), series)
                times = START + 60 * (WINDOW + minutes)
                values = load.values_of(numbers % (ORIGINALS * partitions), times, random)
                values[random.random(size) < SPIKES / RATE] *= 30
                for number, kcat in enumerate(kcats):
                    mine = numbers % partitions == number
                    columns = (column[mine].tolist() for column in (numbers, times, values))
                    lines = (
                        b'%b\t{"timestamp":%d,"value":%.3f}\n' % (names[n], time_now, value)
                        for n, time_now, value in zip(*columns, strict=True)
                    )
                    kcat.stdin.write(b"".join(lines))
                    kcat.stdin.flush()

    def receive():
        with contextlib.closing(connection.consumer(site.settings, fetch_max_wait_ms=10)) as reader:
            reader.assign(list(site.offsets(site.alerts_topic)))
            while not over.is_set():
                if reader.poll(100):
                    arrivals.append(time.monotonic())

    def longest_pause(action):
        first = eventually(lambda: len(arrivals)) - 1
        action()
        ended = time.monotonic()
        eventually(lambda: arrivals[-1] > ended)
        return np.diff(arrivals[first:]).max()

    with ThreadPoolExecutor(2) as threads:
        running = [threads.submit(send), threads.submit(receive)]
        try:
            yield longest_pause
        finally:
            over.set()
        for each in running:
            each.result()


def _await_whole_checkpoints(site, process, megabytes):
    """Until half of the series' size is written, and each partition has then ended a checkpoint."""

    def hints():
        offsets = site.cluster.group_offsets(site.group)
        inboxes = [p for p in offsets if p.topic == site.settings.routed_topic]
        return {(p, InboxNote.of(Committed.read(offsets[p])).hint) for p in inboxes}

    eventually(lambda: total(process, "state_bytes_total") > megabytes * 1e6 / 2, 900)
    before = hints()
    eventually(lambda: not hints() & before, 900)


def _peak(process):
    """The megabytes that the whole process has held at most, the program included."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024 / 1e6
