"""`normal`, `z`, `t` and `chisq`: they share one t test, and differ only in their score."""

import math
from typing import NamedTuple

import numpy as np

from streamer.compile.jit import kernel, methods
from streamer.compile.prefetch import LINE, prefetch
from streamer.config.model import ModelSettings
from streamer.events import MODELS, Floats, Score
from streamer.models.base import DUST, Event
from streamer.models.numerics.moments import Moments, absorb, start_from
from streamer.models.numerics.special import student_critical, student_p, tail_level
from streamer.models.window import (
    copy_points,
    describe_flat,
    is_flat,
    judge_flat,
    sign,
    standardise,
)
from streamer.structured import Rows

T, CHISQ = MODELS.index("t"), MODELS.index("chisq")


@methods
class Normal(NamedTuple):
    """After n normal points, (x - mean) / (sd √(1 + 1/n)) is Student's t with n - 1 degrees."""

    name: int  # An index into MODELS.
    state: Rows[Moments]
    window: Floats

    def accepts(self, value: float) -> bool:
        return True

    def prefetch(self, row: int) -> None:
        prefetch(self.state[row], LINE)

    def prepare(self, row: int, event: Event) -> float:
        return 0.0

    def judge(self, row: int, event: Event, side: int, out: Score) -> None:
        state = self.state[row]
        out.model = self.name
        if is_flat(state):
            judge_flat(state, event.value, side, out)
            return
        z = standardise(event.value - state.mean, _sd(state))
        t = z / _widening(state)
        out.p_value, out.direction = student_p(t, state.points - 1, side), sign(z)
        out.score = z * z if self.name == CHISQ else abs(t if self.name == T else z)

    def describe(self, row: int, event: Event, side: int, level: float, out: Score) -> None:
        state = self.state[row]
        if is_flat(state):
            describe_flat(state, out)
            return
        critical = student_critical(tail_level(level, side), state.points - 1)
        reach = critical * _widening(state) * _sd(state)
        out.expected, out.lower, out.upper = state.mean, state.mean - reach, state.mean + reach

    def learn(self, row: int, event: Event, outlier: bool) -> None:
        if not outlier:
            absorb(self.state[row], self.window[row], event.value, False)

    def rebaseline(self, row: int, recent: Floats) -> None:
        start_from(self.state[row], self.window[row], recent, False)

    def points(self, row: int, into: Floats) -> int:
        return copy_points(self.state[row], self.window[row], into)


@kernel
def _sd(state: Moments) -> float:
    return float(max(math.sqrt(state.spread), DUST * abs(state.mean)))


@kernel
def _widening(state: Moments) -> float:
    """The factor by which the error in the estimated mean widens the prediction."""
    return math.sqrt(1 + 1 / state.points)


def create(settings: ModelSettings) -> Normal:
    name = MODELS.index(settings.model)
    return Normal(name, np.zeros(0, Moments.dtype), np.zeros((0, settings.window)))
