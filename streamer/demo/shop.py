"""The shop's series, and the faults that are planted in them. Time is counted in steps."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamer.events import Floats

HOUR = 12  # steps
DAY = 24 * HOUR
HEALTHY = 6 * DAY  # The demo starts with these days, which have no fault.
TROUBLED = 4 * DAY  # Every fault falls in these days. A live feed repeats them.
WATCH = ("shop.*",)


class PlantedFault(NamedTuple):
    key: str
    description: str
    start: int  # steps into the troubled days
    length: int
    change: Callable[[Floats], Floats | float]  # It returns NaN for an event that is not sent.


def _at(day: int, hour: int) -> int:
    return day * DAY + hour * HOUR


FAULTS = (
    PlantedFault("shop.checkout_ms", "latency spike", _at(0, 1), 3, lambda ms: ms * 4),
    PlantedFault("shop.payment_errors", "burst of errors", _at(0, 11), 4, lambda count: count + 20),
    PlantedFault("shop.cache_read_ms", "between hit and miss", _at(0, 19), 2, lambda _: 10.0),
    PlantedFault(
        "shop.requests", "daytime traffic at night", _at(1, 3), 6, lambda count: count + 900
    ),
    PlantedFault("shop.orders_total", "counter stalls", _at(1, 14), 5, lambda _: 0.0),
    PlantedFault(
        "shop.api_cpu", "too busy for its load", _at(2, 2), 6, lambda percent: percent + 25
    ),
    PlantedFault("shop.db_memory_mb", "lasting shift", _at(2, 12), 36 * HOUR, lambda mb: mb + 400),
    PlantedFault("shop.freezer_c", "goes silent", _at(3, 0), 5 * HOUR, lambda _: np.nan),
    PlantedFault("shop.db_ping_ms", "turns jittery", _at(3, 13), 3 * HOUR, lambda ms: 3 * ms - 24),
)
RESTART = _at(3, 6)  # The orders counter starts again from zero here, which is not a fault.


def simulate(random: np.random.Generator, troubled: bool) -> tuple[dict[str, Floats], Floats]:
    """The values of each series and the API's load, on the healthy or the troubled days."""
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
