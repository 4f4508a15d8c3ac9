"""One group's topics on a real broker, with ways to feed, run and read them."""

import contextlib
import json
import subprocess
import threading
import uuid
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
from kafka import TopicPartition
from kafka.admin import ConfigResource
from kafka.errors import KafkaError
from prometheus_client.parser import text_string_to_metric_families

from streamer import Detector
from streamer.bus.client import connection
from streamer.bus.client.cluster import END, Cluster
from streamer.bus.runtime.service import check, serve
from streamer.config.fields import build
from streamer.config.settings import Settings
from streamer.events import Batch
from streamer.formats.encoder import json_lines
from streamer.metrics import Metrics
from tests.broker import free_port
from tests.programs import PATIENCE, eventually
from tests.servers import STREAMER, get, running

START = 1_700_000_000
QUICK = {"model": "normal", "route_lateness": 0.2}


def fleet(series, steps, start=0, prefix="s"):
    """Events of noisy series, a minute apart, in order of time. One in 100 is a spike."""
    random = np.random.default_rng([series, start])
    values = random.normal(100, 1, (steps, series)) + 30 * (random.random((steps, series)) < 0.01)
    return [
        {"key": f"{prefix}{number}", "timestamp": START + 60 * step, "value": round(value, 3)}
        for step, row in enumerate(values.tolist(), start)
        for number, value in enumerate(row)
    ]


def by_key(alerts):
    """Without `severity`, which depends on the other series of the partition."""
    series = defaultdict(list)
    for alert in alerts:
        series[alert["key"]].append({**alert, "severity": None})
    return dict(series)


def as_batch(events):
    keys, times, values = ([e[name] for e in events] for name in ("key", "timestamp", "value"))
    return Batch(keys, np.array(times, float), np.array(values, float))


def alerts_of(outcome):
    return list(map(json.loads, json_lines(outcome.alerts).splitlines()))


def scored(events, **settings):
    """What one detector makes of the events, by key."""
    return by_key(alerts_of(Detector(**{"model": "normal"} | settings).feed(as_batch(events))))


class Crash(Exception):
    pass


class Switch(threading.Event):
    """A stop signal that can instead end a worker without its last checkpoint."""

    crashing = False

    def is_set(self):
        if self.crashing:
            raise Crash
        return super().is_set()


class Site:
    def __init__(self, bootstrap, folder, partitions=4, configs=None, input_topic=None):
        self.bootstrap, self.group = bootstrap, f"test-{uuid.uuid4().hex[:12]}"
        self.input, self.alerts_topic = input_topic or f"{self.group}.in", f"{self.group}.out"
        self.folder, self.log = Path(folder), Path(folder, f"{self.group}.log")
        self.names = {
            "bootstrap_servers": bootstrap,
            "input_topic": self.input,
            "alerts_topic": self.alerts_topic,
            "group": self.group,
        }
        self.settings = build(Settings, self.names)
        self.cluster = Cluster(replace(self.settings, connect_timeout=120))
        connection.route_client_log(self.settings)
        if not input_topic:
            self.create(self.input, partitions, configs)

    @property
    def admin(self):
        return self.cluster.admin

    def create(self, topic, partitions=1, configs=None):
        wanted = {topic: {"num_partitions": partitions, "configs": configs or {}}}
        self.cluster.ask(lambda: self.admin.create_topics(wanted, wait_for_metadata=True))

    def delete(self, topic):
        self.admin.delete_topics([topic])
        eventually(lambda: topic not in self.admin.list_topics())

    def configure(self, topic, configs):
        self.admin.alter_configs([ConfigResource("topic", topic, configs)])

    def move_leaders(self, topic):
        """Make another replica the leader of each partition, as an operator's rebalancing does."""

        def partitions():
            described = self.cluster.ask(lambda: self.admin.describe_topics([topic]))[0][
                "partitions"
            ]
            return {TopicPartition(topic, each["partition_index"]): each for each in described}

        orders = {
            partition: sorted(each["replica_nodes"], key=lambda n: (n - each["leader_id"] - 1) % 3)
            for partition, each in partitions().items()
        }
        self.cluster.ask(lambda: self.admin.alter_partition_reassignments(orders))

        def elected():
            numbers = {topic: [partition.partition for partition in orders]}
            self.cluster.ask(lambda: self.admin.elect_leaders(0, numbers, raise_errors=False))
            return all(each["leader_id"] == orders[p][0] for p, each in partitions().items())

        eventually(elected)

    def reconnect(self):
        """After the broker has restarted, and once it has loaded the group."""
        self.cluster.close()
        self.cluster = Cluster(replace(self.settings, connect_timeout=120))

        def loaded():
            with contextlib.suppress(KafkaError):
                return self.offsets(self.input) and self.committed()

        eventually(loaded)

    def close(self):
        ours = [
            topic
            for topic in self.cluster.ask(lambda: self.admin.list_topics())
            if topic.startswith(self.group)
        ]
        self.cluster.ask(lambda: self.admin.delete_topics(ours, raise_errors=False))
        self.admin.close()

    def send(self, events, key=lambda event: event["key"], *options):
        """Through kcat, whose partitioner is not Kafka's own. With no `key`, at random."""
        lines = [f"{key(e) or '' if key else ''}\t{json.dumps(e)}\n" for e in events]
        self.send_lines("".join(lines).encode(), *options)

    def send_lines(self, lines, *options):
        scatter = ["-X", "sticky.partitioning.linger.ms=0", "-X", "enable.idempotence=true"]
        command = ["kcat", "-PZ", "-K\t", "-b", self.bootstrap, "-t", self.input, *scatter]
        subprocess.run([*command, *options], input=lines, check=True)

    def lines(self, topic, *options):
        """The committed records, as another client than ours reads them."""
        command = ["kcat", "-Ceq", "-b", self.bootstrap, "-t", topic, "-X", "fetch.wait.max.ms=20"]
        with subprocess.Popen([*command, *options], stdout=subprocess.PIPE) as kcat:
            yield from kcat.stdout
        assert kcat.returncode == 0

    def records(self, topic, **options):
        with contextlib.closing(connection.consumer(self.settings, **options)) as consumer:
            ends = self.offsets(topic)
            consumer.assign(list(ends))
            records = []
            while any(consumer.position(partition) < end for partition, end in ends.items()):
                records += [r for polled in consumer.poll(50).values() for r in polled]
            return records

    def alerts(self, *options):
        return list(map(json.loads, self.lines(self.alerts_topic, *options)))

    def offsets(self, topic):
        found = eventually(lambda: self.cluster.topics([topic]))[topic]
        return self.cluster.offsets(
            [TopicPartition(topic, n) for n in range(found.partitions)], END
        )

    def topic_id(self, topic):
        return str(self.admin.describe_topics([topic])[0]["topic_id"])

    def committed(self):
        offsets = self.cluster.group_offsets(self.group)
        return {partition: entry.offset for partition, entry in offsets.items()}

    def drain(self, seconds=PATIENCE, alive=lambda: None):
        """Wait until all input is scored, and its alerts can be read."""
        for topic in (self.input, self.settings.routed_topic):
            ends = self.offsets(topic)
            slack = topic != self.input  # the last marker may be read only with the next record

            def done(ends=ends, slack=slack):
                alive()
                committed = self.committed()
                return all(committed.get(p, -1) >= end - slack for p, end in ends.items())

            eventually(done, seconds)

    @contextlib.contextmanager
    def worker(self, crash=False, wait=True, latest=None, **settings):
        """A worker in a thread, which drains the input when the block ends. Yields its metrics."""
        settings = build(Settings, self.names | QUICK | settings)
        metrics, stop = Metrics(), Switch()
        check(settings)
        with ThreadPoolExecutor(1) as thread:
            future = thread.submit(serve, settings, metrics, stop, latest)

            def alive():
                return future.done() and future.result()

            try:
                eventually(lambda: alive() or metrics.ready or not wait)
                yield metrics
                self.drain(alive=alive)
            finally:
                stop.crashing = crash
                stop.set()
            with contextlib.suppress(Crash):
                future.result()

    def run(self, **settings):
        with self.worker(**settings) as metrics:
            return metrics

    def flags(self, **settings):
        given = self.names | settings
        return [f"--{name.replace('_', '-')}={value}" for name, value in given.items()]

    @contextlib.contextmanager
    def process(self, *flags, program=STREAMER, **settings):
        """`streamer run`. It has `url` for its metrics."""
        port = free_port()
        flags = *self.flags(metrics_port=port, **QUICK | settings), *flags
        with running(*program, "run", *flags, log=self.log) as process:
            process.url = f"http://127.0.0.1:{port}"
            yield process


def total(source, name, **labels):
    """The sum of a metric's samples, from a worker's `Metrics` or from a process."""
    if isinstance(source, Metrics):
        families = source.status().families
    else:
        families = text_string_to_metric_families(get(f"{source.url}/metrics")[1])
    return sum(
        sample.value
        for family in families
        for sample in family.samples
        if sample.name in (name, f"streamer_{name}") and labels.items() <= sample.labels.items()
    )


def ready(process):
    assert process.poll() is None
    return get(f"{process.url}/readyz")[0] == 200
