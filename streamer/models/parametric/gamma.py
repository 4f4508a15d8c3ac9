"""`gamma`: for skewed values that are never negative, such as latencies and sizes."""

import math
from typing import NamedTuple

import numpy as np

from streamer.compile.jit import kernel, methods
from streamer.compile.prefetch import LINE, prefetch
from streamer.config.model import ModelSettings
from streamer.events import MODELS, Floats, Score
from streamer.models.base import DUST, Event
from streamer.models.numerics.moments import TINY, Moments, absorb, start_from
from streamer.models.numerics.saddlepoint import Sample, gamma_deviate, invert
from streamer.models.numerics.special import student_critical, student_p, tail_level
from streamer.models.window import copy_points, describe_flat, is_flat, judge_flat, sign
from streamer.structured import Rows

GAMMA = MODELS.index("gamma")


@methods
class Gamma(NamedTuple):
    """The score is a normal deviate. It is tested as Student's t, since the shape is estimated.

    The curve is fitted to the values above zero, so a zero is extremely low. But if the window
    already holds a zero, no value is flagged as too low.
    """

    state: Rows[Moments]
    window: Floats

    def accepts(self, value: float) -> bool:
        return value >= 0

    def prefetch(self, row: int) -> None:
        prefetch(self.state[row], LINE)

    def prepare(self, row: int, event: Event) -> float:
        return 0.0

    def judge(self, row: int, event: Event, side: int, out: Score) -> None:
        state = self.state[row]
        out.model = GAMMA
        if is_flat(state) or state.points == 0:
            judge_flat(state, event.value, side, out)
            return
        deviate = gamma_deviate(max(event.value, TINY), _fit(state))
        out.p_value = student_p(deviate, _degrees(state), side)
        out.score, out.direction = abs(deviate), sign(deviate)
        if state.points < state.size and deviate < 0:
            out.p_value, out.score = 1.0, 0.0

    def describe(self, row: int, event: Event, side: int, level: float, out: Score) -> None:
        state = self.state[row]
        if is_flat(state) or state.points == 0:
            describe_flat(state, out)
            return
        sample, critical = _fit(state), student_critical(tail_level(level, side), _degrees(state))
        out.expected, out.lower = sample.mean * state.points / state.size, 0.0
        if state.points == state.size and gamma_deviate(TINY, sample) < -critical:
            out.lower = invert(gamma_deviate, sample, -critical)
        out.upper = invert(gamma_deviate, sample, critical)

    def learn(self, row: int, event: Event, outlier: bool) -> None:
        if not outlier:
            absorb(self.state[row], self.window[row], event.value, True)

    def rebaseline(self, row: int, recent: Floats) -> None:
        start_from(self.state[row], self.window[row], recent, True)

    def points(self, row: int, into: Floats) -> int:
        return copy_points(self.state[row], self.window[row], into)


@kernel
def _fit(state: Moments) -> Sample:
    """The shape k solves log k - digamma(k) = spread, here by a closed form good to 1.5%."""
    spread = max(state.spread, DUST**2 / 2)
    if state.points < state.size and spread <= DUST**2:
        # The window has only zeros and one other value, so an exponential is assumed.
        return Sample(state.mean, 1.0, state.points)
    dispersion = 12 * spread / (3 - spread + math.sqrt((spread - 3) ** 2 + 24 * spread))
    return Sample(state.mean, dispersion, state.points)


@kernel
def _degrees(state: Moments) -> float:
    return float(max(1.0, state.points - 1))


def create(settings: ModelSettings) -> Gamma:
    return Gamma(np.zeros(0, Moments.dtype), np.zeros((0, settings.window)))
