"""Faults against a running group, and a comparison of its alerts with an undisturbed group's."""

import contextlib
import hashlib
import math
import random
import signal
import sys
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor

import msgspec

from streamer.events import Alert
from tests.bus.site import START, Site, fleet, ready
from tests.programs import eventually
from tests.servers import get

STEPS = ["scored", "written", "offsets", "committed", "draft", "checkpoint", "restore"]
FAULTS = [
    *(f"kill {step}" for step in STEPS),
    *(f"freeze {step}" for step in ("scored", "written", "offsets", "draft", "checkpoint")),
    "kill anywhere",
    "join",
    "leave",
    "broker",
    "leaders",
    "coordinator",
]
# Timers touch only `brief` and `burst`, which never finish warming up and so spend no budget.
CONFIG = """
publish = "all"
window = 100
min_silence = 2
checkpoint_interval = 2
session_timeout = 3
false_pages_per_day = 0.01
[[rules]]
match = "login*"
bucket = 600
[[rules]]
match = "burst*"
bucket = 1
warmup = 1000000
retire_after = 1
silence = 0
"""
TIMED = ("brief", "burst")


class Chaos:
    """Feeds a stream for as long as the faults last, so that each one strikes work in progress.

    `keyed` is the share of the events that are sent with keys. The rest follow without.
    """

    def __init__(
        self, brokers, site, keyed, seed, defect="none", say=lambda text: None, model="normal"
    ):
        self.brokers, self.site, self.keyed, self.defect, self.say = (
            brokers,
            site,
            keyed,
            defect,
            say,
        )
        self.options = {"route_lateness": 2, "model": model}
        self.random, self.workers, self.stack = random.Random(seed), [], contextlib.ExitStack()
        self.config = site.folder / "chaos.toml"
        self.config.write_text(CONFIG)
        self.briefs = self.events = self.quota = 0
        self.sending, self.over = threading.Lock(), threading.Event()

    def run(self, faults, events, series):
        """Returns the differences from an undisturbed run, which should be none."""
        with self.stack, ThreadPoolExecutor(1) as thread:
            for _ in range(2):
                self.join()
            eventually(lambda: all(map(ready, self.workers)), 300)
            feeder = thread.submit(
                self.feed, series, math.inf if self.keyed == 1 else self.keyed * events
            )
            try:
                for number, fault in enumerate(faults, 1):
                    self.quota = events * number // len(faults)
                    self.say(f"Fault {number} at {self.events:,} events: {fault}")
                    name, *step = fault.split()
                    getattr(self, name if name != "broker" else "restart_broker")(*step)
                eventually(lambda: self.events >= events or feeder.done(), 600)
            finally:
                self.over.set()
            feeder.result()
            disturbed = self.settle(self.site)
        folder, topic = self.site.folder, self.site.input
        calm = Site(self.site.bootstrap, folder, input_topic=topic)
        with contextlib.closing(calm), calm.process("--config", self.config, **self.options):
            undisturbed = self.settle(calm)
        self.say(f"The workers logged {self.site.log.read_text().count('Resuming')} failures")
        self.say(f"{self.events:,} events gave {disturbed.count:,} alerts, {disturbed.severities}")
        return disturbed.differences(undisturbed, exact=self.keyed == 1)

    def feed(self, series, keyed_events):
        """A trickle, and a flood whenever the quota goes up."""
        step = 0
        while not self.over.wait(0.3):
            steps = 10 * min(20, max(1, (self.quota - self.events) // (10 * series)))
            events = fleet(series, steps, step) + fleet(max(1, series // 10), steps, step, "login")
            events.sort(key=lambda event: event["timestamp"])
            step += steps
            for name in TIMED * (step % 50 == 10):
                times = range(START + 60 * step, START + 60 * step + 12)
                events += [{"key": f"{name}{step}", "timestamp": t, "value": 1} for t in times]
                self.briefs += name == "brief"
            with self.sending:
                self.site.send(events, *(() if self.events < keyed_events else (None,)))
            self.events += len(events)

    def settle(self, site):
        """Wait for the alerts, the timers' among them."""
        eventually(lambda: site.cluster.topics([site.settings.routed_topic]), 300)
        site.drain(600)
        tally = Tally()

        def timers_have_fired():
            tally.read(site)
            return len(tally.silent) >= self.briefs and len(tally.last_buckets) >= self.briefs

        with contextlib.suppress(AssertionError):  # then they differ
            eventually(timers_have_fired, 60)
        return tally

    def join(self):
        rigged = sys.executable, "-m", "tests.bus.faulty", self.site.folder, self.defect
        process = self.site.process("--config", self.config, program=rigged, **self.options)
        self.workers.append(self.stack.enter_context(process))
        if len(self.workers) > 3:
            self.leave()

    def leave(self):
        worker = self.workers.pop(self.random.randrange(len(self.workers) - 1))
        eventually(lambda: ready(worker), 300)
        worker.terminate()
        assert worker.wait(120) == 0
        self.replenish()

    def kill(self, step):
        if step == "anywhere":
            time.sleep(self.random.uniform(0, 3))
            victim = self.random.choice(self.workers)
            victim.kill()
        else:
            victim = self.strike("SIGKILL", step)
        assert victim.wait(60) == -signal.SIGKILL
        self.workers.remove(victim)
        self.replenish()

    def freeze(self, step):
        """Until the group has evicted it, and another worker has committed past it."""
        eventually(lambda: len(self.members()) == len(self.workers), 300)
        before, victim = self.members(), self.strike("SIGSTOP", step)
        eventually(lambda: before - self.members(), 300)
        self.site.drain(300)
        victim.send_signal(signal.SIGCONT)
        # It rejoins only after it has tried to commit, so any harm is in the log by then.
        eventually(lambda: len(self.members()) == len(self.workers), 300)

    def restart_broker(self):
        # A worker that finds no broker as it starts gives up, and rightly.
        eventually(lambda: all(get(f"{worker.url}/healthz")[0] for worker in self.workers), 300)
        with self.sending:
            self.random.choice(self.brokers).restart(kill=self.random.random() < 0.5)
            self.site.reconnect()

    def leaders(self):
        """Of the input and of every topic that the workers write. It needs three brokers."""
        settings = self.site.settings
        for topic in (
            self.site.input,
            settings.alerts_topic,
            settings.state_topic,
            settings.routed_topic,
        ):
            self.site.move_leaders(topic)

    def coordinator(self):
        """Of the group and of its transactions. A crash then makes a worker ask who is left."""
        for topic in ("__consumer_offsets", "__transaction_state"):
            self.site.move_leaders(topic)
        self.kill("written")

    def strike(self, action, step):
        if step == "restore":  # only a newcomer is sure to restore
            self.join()
        victim = self.workers[-1] if step == "restore" else self.random.choice(self.workers)
        order = self.site.folder / str(victim.pid)
        order.write_text(f"{action} {step}")
        eventually(lambda: not order.exists(), 300)
        return victim

    def members(self):
        described = self.site.cluster.group(self.site.group)
        return {member["member_id"] for member in described["members"]}

    def replenish(self):
        assert all(worker.poll() is None for worker in self.workers), self.site.log.read_text()
        while len(self.workers) < 2:
            self.join()


class Tally:
    """A digest of the committed alerts of each series."""

    def __init__(self):
        self.count, self.severities, self.repeats, self.offsets = 0, Counter(), set(), Counter()
        self.records = defaultdict(hashlib.sha256)  # byte for byte, in order
        self.points = Counter()  # a sum of hashes, so in any order
        self.silent, self.last_buckets, self.ids = set(), set(), set()
        self.latest, self.disordered = {}, set()

    def read(self, site):
        decode = msgspec.json.Decoder(Alert).decode
        for partition, _ in enumerate(site.offsets(site.alerts_topic)):
            where = f"-p{partition}", f"-o{self.offsets[partition]}", "-f%o %s\n"
            for line in site.lines(site.alerts_topic, *where):
                offset, record = line.split(b" ", 1)
                self.offsets[partition] = int(offset) + 1
                self.add(decode(record), record)

    def add(self, alert, record):
        self.count += 1
        self.severities[alert.severity] += 1
        if hash((alert.key, alert.id)) in self.ids:
            self.repeats.add(alert.key)
        self.ids.add(hash((alert.key, alert.id)))
        if alert.kind == "silence":
            self.silent.add(alert.key)
        elif alert.key.startswith("burst") and not alert.value:
            self.last_buckets.add(alert.key)  # time goes on giving empty ones
        else:
            self.records[alert.key].update(record)
            if alert.kind == "event":
                self.points[alert.key] += hash((alert.timestamp, alert.value))
                if alert.timestamp < self.latest.get(alert.key, ""):
                    self.disordered.add(alert.key)
                self.latest[alert.key] = alert.timestamp

    def differences(self, other, exact):
        """Routed series take turns in no fixed way, and severities depend on those turns."""
        keys = self.records.keys() | other.records.keys()
        found = {
            "repeated": self.repeats,
            "out of order": self.disordered | other.disordered,
            "silences": self.silent ^ other.silent,
            "points": {key for key in keys if self.points[key] != other.points[key]},
            "records": {k for k in keys if self.records[k].digest() != other.records[k].digest()},
        }
        return {
            name: sorted(keys)
            for name, keys in found.items()
            if keys and (exact or name != "records")
        }
