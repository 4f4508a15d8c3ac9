"""A seeded fleet of hosts with ten metrics each, a nightly job and log rotation."""

from typing import NamedTuple

import numpy as np

from streamer.events import Batch
from streamer.formats.records.series import series_keys

MINUTE, HOUR, DAY = 60, 3600, 86400
METRICS = (
    *("requests", "latency_ms", "errors", "cpu_percent", "load"),
    *("memory_mb", "disk_used_mb", "disk_writes", "connections", "sent_bytes_total"),
)
# What an outage multiplies by. The first three are unmistakable, and the others are slight.
OUTAGE = {"latency_ms": 4, "errors": 30, "connections": 2, "cpu_percent": 1.3, "requests": 0.8}


class HostFault(NamedTuple):
    hosts: list[str]
    start: int  # In minutes from the fleet's start.
    minutes: int
    factors: dict[str, float]  # NaN makes a metric send nothing.


class HostFleet:
    def __init__(self, services, start, minutes, faults=(), seed=0):
        """`services` gives the number of hosts of each. Every host reports once a minute."""
        self.hosts = [f"{name}-{n:02}" for name, count in services.items() for n in range(count)]
        self.labels, self.keys = [], []
        for host in self.hosts:
            labels = {"env": "prod", "host": host, "service": host.split("-")[0]}
            self.labels += [labels] * len(METRICS)
            self.keys += series_keys(METRICS, labels)
        random = np.random.default_rng(seed)
        offsets = random.uniform(0, MINUTE - 1, len(self.hosts)).round()
        self.times = start + MINUTE * np.arange(minutes)[:, None] + offsets
        self.values = _healthy(self.times, random)
        for fault in faults:
            when = slice(fault.start, fault.start + fault.minutes)
            for metric, factor in fault.factors.items():
                where = [self.hosts.index(host) for host in fault.hosts]
                values = self.values[when, where, METRICS.index(metric)]
                # A count of zero must rise too.
                values += metric == "errors"
                self.values[when, where, METRICS.index(metric)] = values * factor
        rates = self.values[..., -1]
        self.values[..., -1] = np.where(
            np.isnan(rates), np.nan, np.nancumsum(rates, axis=0).round()
        )

    def batch(self, start, stop):
        """The events of these minutes."""
        values = self.values[start:stop].ravel()
        times = np.repeat(self.times[start:stop], len(METRICS))
        minutes = len(values) // len(self.keys)
        whole = Batch(self.keys * minutes, times, values, labels=self.labels * minutes)
        return whole.select(np.flatnonzero(~np.isnan(values)))


def _healthy(times, random):
    """The values by minute, host and metric. The counter is still a rate here."""

    def noise(spread):
        return np.exp(random.normal(0, spread, times.shape))

    hosts, clock = times.shape[1], times % DAY
    size = random.uniform(0.8, 1.25, hosts)
    traffic = size * (1 + 0.6 * np.sin(2 * np.pi * (clock / DAY - 0.35)))
    # Every host runs its backup from 02:00 for 20 minutes, and rotates its logs at midnight.
    job = (clock >= 2 * HOUR) & (clock < 2 * HOUR + 20 * MINUTE)
    requests = random.poisson(1200 * traffic * noise(0.03))
    columns = [
        requests,
        (40 + 8 * traffic) * noise(0.08),
        random.poisson(1.5 * traffic),
        (10 + 15 * traffic + 35 * job) * noise(0.06),
        (0.5 + traffic + 2 * job) * noise(0.15),
        4000 * size * noise(0.005),
        20_000 * size + 900 * clock / DAY + random.normal(0, 3, times.shape),
        (80 + 900 * job) * noise(0.2),
        random.poisson(150 * traffic),
        20_000 * requests * noise(0.05),
    ]
    return np.stack(columns, axis=-1).astype(float)
