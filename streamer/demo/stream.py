"""The shop as the records that its producers would send."""

import math
import time
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import chain, islice
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamer.demo.shop import DAY, HEALTHY, TROUBLED, simulate


class ShopClock(NamedTuple):
    start: int  # epoch seconds
    step: int  # seconds

    def time(self, steps: int) -> int:
        return self.start + steps * self.step


class ShopRecord(NamedTuple):
    key: bytes
    value: bytes


class Delivery(NamedTuple):
    time: int  # the time of its last message
    messages: list[ShopRecord]


RECORDED = ShopClock(int(datetime(2025, 3, 3, tzinfo=UTC).timestamp()), 86400 // DAY)
POLL_STEPS = 3
LIVE_STEP = 5  # seconds. The shop's day then takes 24 minutes, so that a dashboard soon moves.


def recorded(seed: int) -> Iterator[Delivery]:
    """The whole demo: the healthy days at once, then the troubled ones a little at a time."""
    steps = _steps(seed, RECORDED)
    for size in [HEALTHY, *[POLL_STEPS] * (TROUBLED // POLL_STEPS)]:
        yield joined(islice(steps, size))


def live(seed: int) -> Iterator[Delivery]:
    """The healthy days at once, as the recent past. Then troubled ones for ever, in real time."""
    steps = _steps(seed, ShopClock(int(time.time()) - HEALTHY * LIVE_STEP, LIVE_STEP))
    yield joined(islice(steps, HEALTHY))
    for poll in steps:
        time.sleep(max(0, poll.time - time.time()))
        yield poll


def joined(polls: Iterable[Delivery]) -> Delivery:
    times, messages = zip(*polls, strict=True)
    return Delivery(times[-1], list(chain.from_iterable(messages)))


def _steps(seed: int, clock: ShopClock) -> Iterator[Delivery]:
    random, step = np.random.default_rng(seed), 0
    while True:
        series, loads = simulate(random, troubled=step > 0)
        for values, load in zip(np.column_stack([*series.values()]), loads.tolist(), strict=True):
            now, step = clock.time(step), step + 1
            events = zip(series, values.tolist(), strict=True)
            sent = [
                _message(key, now, value, load) for key, value in events if not math.isnan(value)
            ]
            yield Delivery(now, sent)


def _message(key: str, timestamp: int, value: float, load: float) -> ShopRecord:
    event: dict[str, Any] = {"key": key, "timestamp": timestamp, "value": value}
    event["labels"] = {"team": "shop"}
    if key == "shop.api_cpu":
        event["features"] = {"load": load}
    return ShopRecord(key.encode(), msgspec.json.encode(event))
