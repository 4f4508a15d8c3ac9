"""The shop's series, and the faults that are planted in them. Time is counted in steps."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamer.events import Floats

HOUR = 12  # steps
DAY = 24 * HOUR
HEALTHY = 6 * DAY  # the story opens with these...
TROUBLED = 4 * DAY  # ...and every fault falls in these, which a live feed repeats
WATCH = ("shop.*",)


class Fault(NamedTuple):
    key: str
    description: str
    start: int  # steps into the troubled days
    length: int
    change: Callable[[Floats], Floats | float]  # NaN for an event that is never sent


def _at(day: int, hour: int) -> int:
    return day * DAY + hour * HOUR


FAULTS = (
    Fault("shop.checkout_ms", "latency spike", _at(0, 1), 3, lambda ms: ms * 4),
    Fault("shop.payment_errors", "burst of errors", _at(0, 11), 4, lambda count: count + 20),
    Fault("shop.cache_read_ms", "between hit and miss", _at(0, 19), 2, lambda _: 10.0),
    Fault("shop.requests", "daytime traffic at night", _at(1, 3), 6, lambda count: count + 900),
    Fault("shop.orders_total", "counter stalls", _at(1, 14), 5, lambda _: 0.0),
    Fault("shop.api_cpu", "too busy for its load", _at(2, 2), 6, lambda percent: percent + 25),
    Fault("shop.db_memory_mb", "lasting shift", _at(2, 12), 36 * HOUR, lambda mb: mb + 400),
    Fault("shop.freezer_c", "goes silent", _at(3, 0), 5 * HOUR, lambda _: np.nan),
    Fault("shop.db_ping_ms", "turns jittery", _at(3, 13), 3 * HOUR, lambda ms: 3 * ms - 24),
)
RESTART = _at(3, 6)  # the orders counter starts again from zero, which is no fault


def simulate(random: np.random.Generator, troubled: bool) -> tuple[dict[str, Floats], Floats]:
    """The healthy days, or the troubled ones: the values of each series, and the API's load."""
    steps = TROUBLED if troubled else HEALTHY
    angle = 2 * np.pi * (np.arange(steps) / DAY - 15 / 24)  # busiest in the afternoon
    busy = 0.55 + 0.42 * np.cos(angle) - 0.05 * np.cos(2 * angle)

    def noise(spread: float, memory: float = 0.0) -> Floats:
        shocks = random.normal(0, spread * (1 - memory**2) ** 0.5, steps)
        return np.convolve(shocks, memory ** np.arange(100))[:steps]

    load = (400 * busy + 30 + noise(12)).round()
    missed = random.random(steps) < 0.3
    columns = {
        "shop.requests": random.poisson(300 + 1800 * busy * np.exp(noise(0.03))),
        "shop.checkout_ms": 120 * np.exp(noise(0.18)),
        "shop.payment_errors": random.poisson(2, steps),
        "shop.cache_read_ms": np.where(missed, 18 + noise(1), 3 + noise(0.4)),
        "shop.orders_total": random.poisson(300, steps),
        "shop.api_cpu": 12 + 0.13 * load + noise(2),
        "shop.db_memory_mb": 5200 + noise(35, memory=0.6),
        "shop.freezer_c": -18 + noise(0.3, memory=0.8),
        "shop.db_ping_ms": 12 + noise(0.5),
        "shop.search_ms": random.gamma(4, 15, steps),
        "shop.signups": random.negative_binomial(10, 0.25, steps),
    }
    series = {key: column.astype(np.float64).round(2) for key, column in columns.items()}
    for fault in FAULTS if troubled else ():
        during = series[fault.key][fault.start : fault.start + fault.length]
        during[:] = np.round(fault.change(during), 2)
    orders = np.split(series["shop.orders_total"], [RESTART] if troubled else [])
    series["shop.orders_total"] = np.concatenate([part.cumsum() for part in orders])
    return series, load
