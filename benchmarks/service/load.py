"""Streams for the service's benchmarks, and ways to time `streamer run` and its references."""

import contextlib
import gc
import os
import signal
import time
from functools import cache

import numpy as np
from kafka import TopicPartition

from streamer import Detector
from streamer.bus.client import connection
from streamer.bus.client.positions import Committed, Position
from streamer.bus.state import entries
from streamer.bus.state.checkpointer import RELEASE
from streamer.config.fields import fields
from streamer.config.input import InputSettings
from streamer.detector import snapshots
from tests.bus.site import START, ready
from tests.programs import eventually

PARTITIONS = 4
WINDOW = 1000
BACKLOGS = 3  # The fastest counts, since a busy machine only ever slows one down.
METRICS = ("cpu", "memory", "disk.reads", "disk.writes", "latency", "queue", "threads")
CORE = {max(os.sched_getaffinity(0))}  # for what is timed; the broker has the others


def name_of(series):
    return f"host-{series // len(METRICS):05}.{METRICS[series % len(METRICS)]}"


def series_of(count, series):
    """The series of each event: each once a minute, in a shuffled order."""
    random = np.random.default_rng(0)
    minutes = np.tile(np.arange(series), (-(-count // series), 1))
    return random.permuted(minutes, axis=1).ravel()[:count]


def values_of(series, times, random):
    """Each series has its own level, and skewed noise on a daily rhythm of its own phase."""
    own = series * 0.618034 % 1
    rhythm = 0.05 * np.sin(2 * np.pi * (times / 86_400 + 7 * own))
    return 10 ** (1 + 3 * own) * (1 + rhythm + 0.01 * random.gamma(4, 1, len(series)))


def events(series, period, first=0, spikes=0.0):
    """JSON for each, `period` events to the minute, after `first` events of the same kind."""
    random = np.random.default_rng(first)
    times = START + 60 * ((first + np.arange(len(series))) // period)
    values = values_of(series, times, random)
    wild = random.random(len(series)) < spikes
    values[wild] *= 10 ** random.uniform(0.5, 1.5, wild.sum())
    rows = zip(_keys(series), times.tolist(), values.tolist(), strict=True)
    return [b'{"key":"%b","timestamp":%d,"value":%.3f}' % row for row in rows]


def _keys(series):
    distinct, places = np.unique(series, return_inverse=True)
    return np.array([name_of(each).encode() for each in distinct.tolist()], object)[places].tolist()


def send(site, series, payloads, keyed=True, packed=1):
    """Series `n` goes to partition `n % 4`, unless it is unkeyed. Returns the bytes sent."""
    payloads = np.array(payloads, object)
    for number in range(PARTITIONS) if keyed else [None]:
        mine = series % PARTITIONS == number if keyed else slice(None)
        records = payloads[mine].tolist()
        if packed > 1:
            starts = range(0, len(records), packed)
            records = [b"[%b]" % b",".join(records[at : at + packed]) for at in starts]
        keys = _keys(series[mine]) if keyed and packed == 1 else [b""] * len(records)
        lines = b"\n".join([*map(b"\t".join, zip(keys, records, strict=True)), b""])
        site.send_lines(lines, *[f"-p{number}"] * keyed)
    return sum(map(len, payloads))


@cache
def warmed(model, series, points, partition):
    """A snapshot of one partition's share of the series, with so many points in each."""
    detector = Detector(model=model, window=WINDOW, partitions=PARTITIONS)
    random, numbers = np.random.default_rng(partition), np.arange(partition, series, PARTITIONS)
    # A series' points come twenty at a time, which is quicker and leaves the same state.
    keys, numbers = [name_of(n) for n in numbers.tolist() for _ in range(20)], numbers.repeat(20)
    for start in range(0, points, 20):
        times = START + 60.0 * (start + np.arange(len(keys)) % 20)
        detector.process(keys, times, values_of(numbers, times, random).round(3))
    return snapshots.dump(detector)


def store(site, snapshots):
    """Give the group a checkpoint for each partition, as if it had run before."""
    topic, settings = site.settings.state_topic, site.settings
    site.create(topic, len(snapshots) + 1, {"cleanup.policy": "compact"})
    site.create(settings.routed_topic, len(snapshots))
    starts = [Position(0, site.topic_id(name)) for name in (site.input, settings.routed_topic)]
    reading = {name: getattr(settings, name) for name in fields(InputSettings)}
    offsets = {}
    with contextlib.closing(connection.producer(settings)) as producer:
        for number, snapshot in enumerate(snapshots):
            for name, chunk in snapshot.chunks.items():
                producer.send(topic, chunk, entries.CHUNK + name.encode(), partition=number)
            manifest = entries.Manifest(
                site.input,
                *starts,
                False,
                entries.History(),
                reading,
                snapshot.head,
                release=RELEASE,
            )
            sent = producer.send(topic, entries.seal(manifest), entries.MANIFEST, partition=number)
            note = str(entries.InboxNote(hint=sent.get(600).offset))
            offsets[TopicPartition(site.input, number)] = Committed(starts[0]).stored()
            offsets[TopicPartition(settings.routed_topic, number)] = Committed(
                starts[1], note
            ).stored()
    site.cluster.ask(lambda: site.admin.alter_group_offsets(site.group, offsets))


@contextlib.contextmanager
def service(site, **settings):
    """A ready `streamer run` on one core."""
    defaults = {"model": "auto", "window": WINDOW, "route_lateness": 1, "session_timeout": 200}
    with site.process(**defaults | settings) as process:
        os.sched_setaffinity(process.pid, CORE)  # its threads inherit that
        eventually(lambda: ready(process), 900)
        yield process


def backlog_seconds(process, fill, drain):
    """How long the process takes over what `fill` sends while it is held still."""
    process.send_signal(signal.SIGSTOP)
    fill()
    started = time.perf_counter()
    process.send_signal(signal.SIGCONT)
    drain()
    return time.perf_counter() - started


@contextlib.contextmanager
def on_one_core():
    """With the service's setting for the garbage collector, too."""
    cores, thresholds = os.sched_getaffinity(0), gc.get_threshold()
    os.sched_setaffinity(0, CORE)
    gc.set_threshold(200_000)
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)
        gc.set_threshold(*thresholds)


def bare_seconds(site, topic, produce=False, **options):
    """A plain kafka-python loop over the topic, which may send each record on."""
    count = sum(site.offsets(topic).values())
    with (
        on_one_core(),
        contextlib.closing(connection.consumer(site.settings, **options)) as consumer,
        contextlib.closing(connection.producer(site.settings)) as producer,
    ):
        consumer.assign(list(site.offsets(topic)))
        started = time.perf_counter()
        while count:
            for records in consumer.poll(1000).values():
                count -= len(records)
                for record in records if produce else ():
                    producer.send(site.alerts_topic, record.value, record.key)
        producer.flush()
        return time.perf_counter() - started
