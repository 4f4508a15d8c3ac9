"""The commands for a group, on a real broker. The group's worker is a thread of this process."""

import contextlib
import tempfile
from dataclasses import replace
from types import SimpleNamespace

from benchmarks.scaling.files import write_parquet
from benchmarks.scaling.fleets import events, keys_of
from benchmarks.scaling.harness import case, streamer
from streamer.bus.runtime.context import Latest
from streamer.bus.runtime.reload import reload
from streamer.config.fields import build
from streamer.config.settings import Settings
from tests.broker import Broker
from tests.bus.site import QUICK, Site, total
from tests.programs import eventually

POINTS = 40
SETTINGS = QUICK | {"model": "auto", "silence": 0}
shared = SimpleNamespace()


@contextlib.contextmanager
def surroundings():
    with tempfile.TemporaryDirectory() as shared.folder, Broker(shared.folder) as shared.broker:
        yield


@contextlib.contextmanager
def group():
    """Its topics, and the settings that its worker goes by."""
    with contextlib.closing(Site(shared.broker.bootstrap, shared.folder)) as site:
        yield site, Latest(build(Settings, site.names | SETTINGS))


def send(site, batch):
    rows = zip(batch.keys, batch.times.tolist(), batch.values.tolist(), strict=True)
    site.send([{"key": key, "timestamp": time, "value": value} for key, time, value in rows])


@case(1000, repeats=1)
def many_series(series, timed):
    with group() as (site, latest):
        flags, key = site.flags(), keys_of(1)[0]
        history = write_parquet(site.folder / "history.parquet", events(series, POINTS))
        send(site, events(series, 1, POINTS))
        with timed("`check`, on a topic with {} series"):
            streamer("check", *flags)
        with site.worker(latest=latest, **SETTINGS) as metrics:
            site.drain()
            with timed("`learn`: {} series"):
                streamer("learn", history, *flags)
            with timed("Reloading {} series"):
                written = total(metrics, "state_bytes_total")
                reload(latest, replace(latest.settings, alpha=0.01))
                eventually(lambda: total(metrics, "state_bytes_total") > written)
                streamer("forget", "nothing", *flags)  # The worker answers once it has switched.
            with timed("`mute`, in a group of {} series"):
                streamer("mute", '*host="h1"*', "--for", "1h", *flags)
        with timed("`explain`: one of {} series"):
            assert streamer("explain", key, "--value", 99, *flags) == 1
        with timed("`explain`: a list of {} series"):
            assert streamer("explain", "*", *flags) == series


@case(3000, repeats=1)
def long_history(points, timed):
    with group() as (site, latest), site.worker(latest=latest, **SETTINGS):
        history = write_parquet(site.folder / "history.parquet", events(10, points))
        with timed("`learn`: 10 series of {} points"):
            streamer("learn", history, *site.flags())
        with timed("`explain`: the band for {} minutes ahead"):
            streamer("explain", keys_of(1)[0], "--ahead", f"{points}m", *site.flags())


@case(100, repeats=1)
def many_patterns(patterns, timed):
    with group() as (site, latest), site.worker(latest=latest, **SETTINGS):
        send(site, events(1000, 3))
        site.drain()
        hosts = [f'*host="h{n}"*' for n in range(patterns)]
        with timed("`mute`: {} patterns"):
            streamer("mute", *hosts, "--for", "1h", *site.flags())
