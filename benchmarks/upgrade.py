"""Upgrades a running group from an earlier release, worker by worker. It measures no speed."""

import argparse
import contextlib
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.broker import Broker
from tests.bus.format1.scene import events
from tests.bus.site import START, Site, by_key, ready, scored, total
from tests.programs import eventually

CONFIG = 'publish = "all"\n[[rules]]\nmatch = "plain*"\nmodel = "normal"\n'
PLAIN, AUTO = [f"plain{n}" for n in range(18)], [f"auto{n}" for n in range(18)]
WARM, STEP = 300, 5  # events of each series before the upgrade, and in each part after that


class Upgrade:
    def __init__(self, site, old, keyed):
        self.site, self.old, self.keyed = site, old, keyed
        self.config = site.folder / "upgrade.toml"
        self.config.write_text(CONFIG)
        self.sent, self.over, self.stack = [], threading.Event(), contextlib.ExitStack()

    def start(self, old):
        # With -P, the old release is imported from its own folder, and not from the current one.
        program = (self.old, "-P", "-m", "streamer") if old else (sys.executable, "-m", "streamer")
        options = {"model": "auto", "route_lateness": 1, "session_timeout": 6}
        process = self.site.process("--config", self.config, program=program, **options)
        worker = self.stack.enter_context(process)
        eventually(lambda: ready(worker), 300)
        return worker

    def send(self, part):
        self.site.send(part, *(() if self.keyed else (None,)))
        self.sent += part

    def feed(self):
        """`stuck0` sends nothing meanwhile, so that its incident stays open."""
        step = WARM
        while not self.over.wait(0.3):
            self.send(events(PLAIN + AUTO, range(step, step := step + STEP)))

    def run(self):
        """Returns what went wrong, which should be nothing."""
        with self.stack, ThreadPoolExecutor(1) as thread:
            workers = [self.start(old=True) for _ in range(3)]
            self.send(events([*PLAIN, *AUTO, "stuck0"], range(WARM)))
            self.send([{"key": "stuck0", "timestamp": START + 60 * WARM, "value": 200}])
            feeder = thread.submit(self.feed)
            try:
                time.sleep(10)
                for number, worker in enumerate(workers):
                    worker.terminate()
                    ending = worker.wait(120)
                    new = workers[number] = self.start(old=False)
                    # It is ready before the group has given it its two partitions.
                    eventually(lambda w=new: total(w, "restore_progress") == 2 and ready(w), 300)
                    time.sleep(5)
                    print(f"Worker {number} is upgraded. The old one ended with {ending}.")
                    if number == 1:  # a partition now falls to the last old one, which refuses it
                        workers[1].kill()
                        eventually(workers[2].poll, 120)
                        workers[1] = self.start(old=False)
            finally:
                self.over.set()
            feeder.result()
            self.send(events(["stuck0"], range(WARM + 1, WARM + 60)))
            self.site.drain(300)
        return self.faults(by_key(self.site.alerts()))

    def faults(self, alerts):
        points = {key: [a for a in own if a["kind"] == "event"] for key, own in alerts.items()}
        sent = Counter((event["key"], event["value"]) for event in self.sent)
        got = Counter((key, alert["value"]) for key, own in points.items() for alert in own)
        later = [alert for key in AUTO for alert in points[key][WARM:]]
        expected = scored(self.sent, publish="all")
        opened = [a["incident"] for a in points["stuck0"] if a["value"] == 200]
        opens = sum(alert["opens"] for alert in later)
        print(
            f"{len(self.sent):,} events. {opens} of {len(later):,} later ones opened an incident."
        )

        def p_values(own):
            return [a["p_value"] and round(a["p_value"], 9) for a in own if a["kind"] == "event"]

        found = {
            "lost": (sent - got).total(),
            "repeated": (got - sent).total(),
            "other p-values": [k for k in PLAIN if p_values(alerts[k]) != p_values(expected[k])],
            "warming up again": sum(alert["p_value"] is None for alert in later),
            "a burst of alerts": opens > 3 + len(later) / 2000,
            "unresolved": {*opened} - {a["incident"] for a in alerts["stuck0"] if a["reason"]},
            "no advice to upgrade": "Upgrade streamer" not in self.site.log.read_text(),
        }
        return {name: fault for name, fault in found.items() if fault}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "python", type=Path, help="A Python that has the earlier release installed."
    )
    parser.add_argument("--folder", type=Path, help="Keep the logs here.")
    arguments = parser.parse_args()
    failed = False
    with tempfile.TemporaryDirectory() as folder, Broker(folder) as broker:
        for topic in ("keyed", "unkeyed"):
            with contextlib.closing(Site(broker.bootstrap, arguments.folder or folder, 6)) as site:
                faults = Upgrade(site, arguments.python, topic == "keyed").run()
            print(f"{topic}: {faults or 'nothing lost, repeated or changed'}", flush=True)
            failed |= bool(faults)
    sys.exit(failed)


if __name__ == "__main__":
    main()
