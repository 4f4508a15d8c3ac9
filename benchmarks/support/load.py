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
from streamer.bus.client.positions import Position
from streamer.bus.state import entries
from streamer.config.fields import fields
from streamer.config.input import InputSettings
from streamer.detector import snapshots
from tests.bus.site import START, ready
from tests.programs import eventually

PARTITIONS = 4
WINDOW = 1000
CORE = {max(os.sched_getaffinity(0))}  # for what is timed; the broker has the others


def series_of(count, series, skewed=False):
    """The series of each event: in turn, or by Zipf's law."""
    if skewed:
        weights = 1 / np.arange(1, series + 1)
        return np.random.default_rng(0).choice(series, count, p=weights / weights.sum())
    return np.arange(count) % series


def events(series, period, first=0, spikes=0.0):
    """JSON for each, `period` events to the minute, after `first` events of the same kind."""
    random = np.random.default_rng(first)
    values = random.normal(100, 1, len(series))
    wild = random.random(len(series)) < spikes
    values[wild] += 10 ** random.uniform(2, 3, wild.sum())
    times = START + 60 * (first + np.arange(len(series))) // period
    rows = zip(series.tolist(), times.tolist(), values.tolist(), strict=True)
    return [b'{"key":"s%d","timestamp":%d,"value":%.3f}' % row for row in rows]


def send(site, series, payloads, keyed=True, packed=1):
    """Series `n` goes to partition `n % 4`, unless it is unkeyed. Returns the bytes sent."""
    if not keyed:
        starts = range(0, len(payloads), packed)
        records = [b"[%b]" % b",".join(payloads[at : at + packed]) for at in starts]
        site.send_lines(
            b"".join(b"\t%b\n" % each for each in (records if packed > 1 else payloads))
        )
    for number in range(PARTITIONS * keyed):
        places = np.flatnonzero(series % PARTITIONS == number).tolist()
        if packed > 1:
            parts = (places[at : at + packed] for at in range(0, len(places), packed))
            lines = [b"\t[%b]\n" % b",".join([payloads[n] for n in part]) for part in parts]
        else:
            lines = [b"s%d\t%b\n" % (series[n], payloads[n]) for n in places]
        site.send_lines(b"".join(lines), f"-p{number}")
    return sum(map(len, payloads))


@cache
def warmed(model, series, points, partition):
    """A snapshot of one partition's share of the series, with so many points in each."""
    detector, random = (
        Detector(model=model, window=WINDOW, partitions=PARTITIONS),
        np.random.default_rng(partition),
    )
    keys = [f"s{number}" for number in range(partition, series, PARTITIONS)]
    for start in range(0, points, 20):
        times = np.repeat(START + 60.0 * np.arange(start, start + 20), len(keys))
        detector.process(keys * 20, times, random.normal(100, 1, len(times)).round(3))
    return snapshots.dump(detector)


def store(site, snapshots):
    """Give the group a checkpoint for each partition, as if it had run before."""
    topic, settings = site.settings.state_topic, site.settings
    site.create(topic, PARTITIONS + 1, {"cleanup.policy": "compact"})
    site.create(settings.routed_topic, PARTITIONS)
    starts = [Position(0, site.topic_id(name)) for name in (site.input, settings.routed_topic)]
    reading = {name: getattr(settings, name) for name in fields(InputSettings)}
    with contextlib.closing(connection.producer(settings)) as producer:
        for number, snapshot in enumerate(snapshots):
            for name, chunk in snapshot.chunks.items():
                producer.send(topic, chunk, entries.CHUNK + name.encode(), partition=number)
            manifest = entries.Manifest(
                site.input, *starts, False, entries.History(), reading, snapshot.head
            )
            producer.send(topic, entries.seal(manifest), entries.MANIFEST, partition=number).get(
                600
            )


@contextlib.contextmanager
def service(site, **settings):
    """A ready `streamer run` on one core."""
    defaults = {"model": "auto", "window": WINDOW, "route_lateness": 1, "session_timeout": 200}
    with site.process(**defaults | settings) as process:
        os.sched_setaffinity(process.pid, CORE)  # its threads inherit that
        eventually(lambda: ready(process), 900)
        yield process


def backlog_seconds(site, process, fill):
    """How long the service takes over what `fill` sends while it is held still."""
    process.send_signal(signal.SIGSTOP)
    fill()
    started = time.perf_counter()
    process.send_signal(signal.SIGCONT)
    site.drain(900)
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
        consumer.assign([TopicPartition(topic, number) for number in range(PARTITIONS)])
        started = time.perf_counter()
        while count:
            for records in consumer.poll(1000).values():
                count -= len(records)
                for record in records if produce else ():
                    producer.send(site.alerts_topic, record.value, record.key)
        producer.flush()
        return time.perf_counter() - started
