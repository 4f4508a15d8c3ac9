"""A fitted normal curve."""

import math
from typing import NamedTuple

import numpy as np

from streamer.config.model import ModelSettings
from streamer.events import Floats, Record, Records
from streamer.jit import methods
from streamer.models.base import Event, sided

STATE = np.dtype([("learned", "i8"), ("mean", "f8"), ("sd", "f8")])


@methods
class Normal(NamedTuple):
    state: Records
    window: Floats

    def accepts(self, value: float) -> bool:
        return True

    def judge(self, row: int, event: Event, side: int, out: Record) -> None:
        state = self.state[row]
        z = (event.value - state.mean) / max(state.sd, 1e-9)
        out.p_value = sided(math.erfc(z / 2**0.5) / 2, math.erfc(-z / 2**0.5) / 2, side)
        out.score, out.direction, out.model = abs(z), 1 if z >= 0 else -1, 4

    def describe(self, row: int, event: Event, side: int, level: float, out: Record) -> None:
        state = self.state[row]
        reach = state.sd * math.sqrt(-2 * math.log(level))
        out.expected, out.lower, out.upper = state.mean, state.mean - reach, state.mean + reach

    def learn(self, row: int, event: Event, outlier: bool) -> None:
        if outlier:
            return
        state, window = self.state[row], self.window[row]
        window[state.learned % len(window)] = event.value
        state.learned += 1
        weight = 1 / min(state.learned, len(window))
        step = event.value - state.mean
        state.mean += weight * step
        state.sd = math.sqrt((1 - weight) * (state.sd**2 + weight * step**2))

    def rebaseline(self, row: int, recent: Floats) -> None:
        self.state[row].learned = 0
        for value in recent:
            self.learn(row, Event(value, 0.0, recent[:0]), False)

    def points(self, row: int, into: Floats) -> int:
        learned, window = self.state[row].learned, self.window[row]
        size: int = min(learned, len(window))
        for index in range(size):
            into[index, 0] = window[(learned - size + index) % len(window)]
        return size


def create(settings: ModelSettings) -> Normal:
    return Normal(np.zeros(0, STATE), np.zeros((0, settings.window)))
