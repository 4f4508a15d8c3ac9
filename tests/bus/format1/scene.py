"""A group's life under release 0.1.0, and the program that recorded it in the files beside it.

Run this file with that release's Python, from the root of its checkout, with `PYTHONPATH=.` and a
broker's address as the argument. It uses only what that release's `tests/bus/site.py` has too.
"""

import contextlib
import lzma
import sys
import tempfile
from pathlib import Path

import msgpack
import numpy as np

from tests.bus.site import START, Site

PARTITIONS = 2
SETTINGS = {"publish": "all", "rules": [{"match": "auto*", "model": "auto"}]}
PLAIN, AUTO = [f"s{number}" for number in range(5)], [f"auto{number}" for number in range(5)]


def events(keys, steps):
    noise = np.random.default_rng(steps.start).normal(100, 1, (len(steps), len(keys)))
    return [
        {"key": key, "timestamp": START + 60 * step, "value": round(value, 3)}
        for step, row in zip(steps, noise.tolist(), strict=True)
        for key, value in zip(keys, row, strict=True)
    ]


# A first worker stops cleanly while `auto0` has an open incident. A second one then crashes.
SAVED = [
    *events(PLAIN + AUTO, range(300)),
    {"key": "auto0", "timestamp": START + 18_000, "value": 200},
]
UNSAVED = events(PLAIN, range(300, 320))


def path(route):
    return Path(__file__).with_name(f"{route}.msgpack.xz")


def record(site, route):
    site.send(SAVED)
    site.run(route=route, **SETTINGS)
    site.send(UNSAVED)
    site.run(crash=True, **SETTINGS)
    state = {(r.partition, r.key): r.value for r in site.records(site.settings.state_topic)}
    routed = site.records(site.settings.routed_topic)
    (incident,) = [a["incident"] for a in site.alerts() if a["value"] == 200 and a["opens"]]
    recorded = {
        "state": [[*place, value] for place, value in state.items() if value is not None],
        "routed": [[r.partition, r.offset, r.key, r.value] for r in routed],
        "routed_ends": [end for _, end in sorted(site.offsets(site.settings.routed_topic).items())],
        "offsets": [[p.topic == site.input, p.partition, n] for p, n in site.committed().items()],
        "incident": incident,
    }
    path(route).write_bytes(lzma.compress(msgpack.packb(recorded)))


@contextlib.contextmanager
def stage(bootstrap, folder, route):
    """A site whose input has the name that the recorded checkpoints hold."""
    with contextlib.closing(Site(bootstrap, folder, input_topic=f"format1.{route}")) as site:
        site.create(site.input, PARTITIONS)
        try:
            yield site
        finally:
            site.admin.delete_topics([site.input])


if __name__ == "__main__":
    for route in ("auto", "always"):
        with tempfile.TemporaryDirectory() as folder, stage(sys.argv[1], folder, route) as site:
            record(site, route)
