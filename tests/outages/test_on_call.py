"""What the on-call engineer gets from a small fleet. `benchmarks.fleet` runs a whole one."""

import time

import numpy as np

from streamer.events import Batch
from tests.outages.fleet import DAY, HOUR, MINUTE, HostFault, HostFleet
from tests.outages.scene import OnCallScene, hosts, summaries
from tests.programs import eventually

# Two steady metrics are enough here. Only the heartbeats come fast enough to be missed in a test.
CONFIG = """
model = "normal"
tests = 100_000_000
rules = [
    {match = ["latency_ms", "memory_mb"], silence = 0},
    {match = "heartbeat", min_silence = 1},
    {match = "*", ignore = true},
]
"""
START = 20_000 * DAY + 10 * HOUR
CART = [f"cart-{number:02}" for number in range(10)]
SLOW = {"latency_ms": 8, "memory_mb": 2}
FAULTS = [
    HostFault(CART, 120, 20, SLOW),  # A deploy, which is muted.
    HostFault(CART, 240, 20, SLOW),
    HostFault(["search-00"], 241, 20, {"latency_ms": 8}),
    HostFault(CART, 360, 180, {"latency_ms": 80, "memory_mb": 20}),
]


def heartbeats(names, count=1):
    labels = [{"host": name, "service": "edge"} for name in names] * count
    keys = [f'heartbeat{{host="{each["host"]}"}}' for each in labels]
    times = time.time() - np.repeat(np.arange(count)[::-1], len(names)) / 10
    return Batch(keys, times, np.ones(len(keys)), labels=labels)


def test_one_outage_is_one_page(kafka, tmp_path):
    fleet = HostFleet({"cart": 10, "search": 2}, START, 600, FAULTS)
    # One partition of alerts is read in one order, so no stall can show an outage half grouped.
    with OnCallScene(kafka.bootstrap, tmp_path, CONFIG, alert_partitions=1, workers=1) as scene:

        def notified():
            return sorted(set().union(*map(summaries, scene.groups().values())))

        def all_over():
            return all(each[-1]["status"] == "resolved" for each in scene.groups().values())

        scene.start()
        first = scene.forwarder()
        scene.command("mute", '*service="cart"*', "--from", START + 120 * MINUTE, "--for", "21m")
        scene.send(fleet.batch(0, 135))
        eventually(scene.scored)
        assert not list(scene.alerts())
        scene.send(fleet.batch(135, 250))
        cart = "latency_ms and memory_mb up on 10 hosts of service cart, since {} UTC"
        eventually(lambda: len(scene.firing()) == 21 and cart.format("14:00") in notified())
        (other,) = eventually(lambda: [each for each in notified() if "search-00" in each])
        assert " at 14:01, where about " in other and len(scene.groups()) == 2

        first.kill()
        scene.forwarder()
        scene.send(fleet.batch(250, 370))
        eventually(lambda: cart.format("16:00") in notified())
        scene.send(fleet.batch(370, 600))
        eventually(all_over)
        assert len(scene.groups()) == 3

        edge = [f"edge-{number}" for number in range(10)]
        scene.send(heartbeats(edge, 40))
        eventually(lambda: hosts(scene.firing()) == set(edge))
        (outage,) = {alert["labels"]["outage"] for alert in scene.firing()}
        # The host that the outage is named after is among the nine that return.
        last = max(scene.firing(), key=lambda alert: alert["labels"]["incident"] != outage)[
            "labels"
        ]
        others = [name for name in edge if name != last["host"]]
        eventually(lambda: scene.send(heartbeats(others)) or len(scene.firing()) == 1)
        assert last in [alert["labels"] for alert in scene.firing()] and last["severity"] == "page"
        eventually(lambda: outage in scene.groups())
        assert scene.groups()[outage][-1]["status"] == "firing"
        eventually(lambda: scene.send(heartbeats(edge)) or all_over())
        assert any(each.startswith("heartbeat silent on 10 hosts of") for each in notified())
