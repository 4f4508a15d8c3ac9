"""What the on-call engineer gets from 50 hosts with 10 metrics each, on the default settings.

Two workers, two forwarders, a broker and Alertmanager on the shipped routes post to a webhook.
"""

import contextlib
import math
import os
import tempfile
import time
from pathlib import Path

from benchmarks.support.measure import ResultTable
from streamer.outages import Outage, Outages
from tests.broker import Broker
from tests.outages.fleet import DAY, HOUR, METRICS, MINUTE, OUTAGE, HostFault, HostFleet
from tests.outages.scene import OnCallScene, hosts, summaries
from tests.programs import eventually

START, DAYS = 20_000 * DAY + 6 * HOUR, 14
# In minutes from the start.
DEPLOY, SHORT, LONG, DEATH = (DAYS * 1440 + minutes for minutes in (30, 120, 480, 1000))
CART = [f"cart-{number:02}" for number in range(40)]
DEAD = [*CART[:7], "search-07", "search-08", "search-09"]
NOTHING = dict.fromkeys(METRICS, math.nan)
FAULTS = [
    HostFault(CART, DEPLOY, 10, {"latency_ms": 3, "cpu_percent": 2, "memory_mb": 0.5}),
    HostFault(CART, SHORT, 20, OUTAGE),
    HostFault(["search-03"], SHORT + 1, 20, {"latency_ms": 4, "errors": 30}),
    HostFault(CART, LONG, 180, OUTAGE),
    HostFault(DEAD[:-1], DEATH, 90, NOTHING),
    HostFault(DEAD[-1:], DEATH, 100, NOTHING),
]


class OnCallRun:
    def __init__(self, scene: OnCallScene) -> None:
        self._scene, self._minute = scene, 0
        self._fleet = HostFleet({"cart": 40, "search": 10}, START, DEATH + 120, FAULTS)

    def advance(self, minute: int, step: int = 10) -> set[str]:
        """Play up to this minute. Returns the outages that the webhook has first heard of."""
        scene, before = self._scene, set(self._scene.groups())
        for start in range(self._minute, minute, step):
            scene.send(self._fleet.batch(start, min(start + step, minute)))
            eventually(scene.scored, 300)
        self._minute = minute
        time.sleep(8)  # For the forwarders and Alertmanager.
        return set(scene.groups()) - before

    def published(self, start: int, stop: int) -> list[Outage]:
        """The outages on the alerts topic, with those too short to be sent at this speed."""
        outages = Outages()
        for alert, published in self._scene.alerts():
            outages.add(alert, published)
        span = range(START + start * MINUTE, START + stop * MINUTE)
        return [outage for outage in outages.paging() if int(outage.opened) in span]


def play(scene: OnCallScene) -> None:
    run, forwarders = OnCallRun(scene), [scene.forwarder(), scene.forwarder()]
    table = ResultTable("Groups of notifications at the webhook")
    run.advance(DAYS * 1440, step=240)
    healthy = len(run.published(0, DAYS * 1440))
    table.add(f"outages in {DAYS} healthy days, against the budget", healthy, DAYS, "", "<= 2")

    scene.command("mute", '*service="cart"*', "--from", START + DEPLOY * MINUTE, "--for", "11m")
    new = run.advance(DEPLOY + 10) | run.advance(SHORT)
    table.add("a muted deploy", len(new), 1, "", "<= 0")

    new = run.advance(SHORT + 10, step=1)
    forwarders[0].kill()
    scene.forwarder()
    new |= run.advance(SHORT + 20) | run.advance(LONG)
    table.add("a 20-minute outage, and a fault on one host elsewhere", len(new), 2, "", "<= 1")
    told = new

    new = run.advance(LONG + 10, step=1)
    for minute in (*range(LONG + 40, LONG + 250, 30), DEATH):
        new |= run.advance(minute)
    table.add("a 3-hour outage", len(new), 1, "", "<= 1")
    told |= new

    # Silence goes by the wall clock, so the other hosts now report every few seconds.
    def silent() -> list[dict]:
        return [each for each in scene.firing() if each["labels"]["alertname"] == "StreamerSilence"]

    minute, new = DEATH, set()
    while len(silent()) < len(DEAD) * len(METRICS):
        new |= run.advance(minute := minute + 1)
        assert minute < DEATH + 90, "The dead hosts were never reported."
    new |= run.advance(DEATH + 95)
    (outage,) = {alert["labels"]["outage"] for alert in silent()}
    assert hosts(silent()) == set(DEAD[-1:]) and scene.groups()[outage][-1]["status"] == "firing"
    new |= run.advance(DEATH + 120)
    assert scene.groups()[outage][-1]["status"] == "resolved"
    table.add("ten dead hosts, which page until the last returns", len(new), 1, "", "<= 1")
    print()
    for outage, messages in scene.groups().items():
        if outage in told | new:
            print("-", max(summaries(messages), key=len))


def main() -> None:
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        folder, bootstrap = Path(name), os.environ.get("TEST_KAFKA")
        bootstrap = bootstrap or stack.enter_context(Broker(folder / "kafka")).bootstrap
        scene = stack.enter_context(
            OnCallScene(bootstrap, folder, "", alert_partitions=4, workers=2)
        )
        scene.start()
        play(scene)


if __name__ == "__main__":
    main()
