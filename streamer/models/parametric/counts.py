"""`poisson` and `negative-binomial`: how unlikely a count is, given the window's mean.

Both expect runs of equal counts, so unlike other models they do not use `leaving_constant`.
"""

import math
from typing import NamedTuple

import numpy as np

from streamer.compile.jit import kernel, methods
from streamer.compile.prefetch import LINE, prefetch
from streamer.config.model import ModelSettings
from streamer.events import MODELS, Floats, Score
from streamer.models.base import Event
from streamer.models.numerics.count_tails import (
    fit_counts,
    is_count,
    poisson_bounds,
    poisson_p,
    sample_bounds,
    sample_p,
)
from streamer.models.numerics.moments import Moments, absorb, start_from
from streamer.models.numerics.saddlepoint import Sample
from streamer.models.window import copy_points, sign
from streamer.structured import Rows

POISSON = MODELS.index("poisson")
ENOUGH = 30  # With so many points, and so large a total, the window's mean is taken as exact.


@methods
class Counts(NamedTuple):
    """The score is the distance from the mean, in standard deviations."""

    name: int  # An index into MODELS.
    state: Rows[Moments]
    window: Floats

    def accepts(self, value: float) -> bool:
        return is_count(value)

    def prefetch(self, row: int) -> None:
        prefetch(self.state[row], LINE)

    def prepare(self, row: int, event: Event) -> float:
        return 0.0

    def judge(self, row: int, event: Event, side: int, out: Score) -> None:
        sample, degrees = _fit(self.name, self.state[row])
        if _mean_is_known(self.name, sample):
            out.p_value = poisson_p(event.value, sample.mean, side)
        else:
            out.p_value = sample_p(event.value, sample, degrees, side)
        rate = max(sample.mean, 0.5 / sample.size)
        out.score = abs(event.value - sample.mean) / math.sqrt(rate + sample.dispersion * rate**2)
        out.direction, out.model = sign(event.value - sample.mean), self.name

    def describe(self, row: int, event: Event, side: int, level: float, out: Score) -> None:
        sample, degrees = _fit(self.name, self.state[row])
        if _mean_is_known(self.name, sample):
            out.lower, out.upper = poisson_bounds(sample.mean, side, level)
        else:
            out.lower, out.upper = sample_bounds(sample, degrees, side, level)
        out.expected = sample.mean

    def learn(self, row: int, event: Event, outlier: bool) -> None:
        if not outlier:
            absorb(self.state[row], self.window[row], event.value, False)

    def rebaseline(self, row: int, recent: Floats) -> None:
        start_from(self.state[row], self.window[row], recent, False)

    def points(self, row: int, into: Floats) -> int:
        return copy_points(self.state[row], self.window[row], into)


@kernel
def _fit(name: int, state: Moments) -> tuple[Sample, float]:
    mean = np.rint(state.mean * state.points) / state.points  # The total must be a whole number.
    if name == POISSON:
        return Sample(mean, 0.0, state.points), math.inf
    return fit_counts(mean, state.spread, state.points)


@kernel
def _mean_is_known(name: int, sample: Sample) -> bool:
    return name == POISSON and sample.size >= ENOUGH and sample.mean >= ENOUGH / sample.size


def create(settings: ModelSettings) -> Counts:
    name = MODELS.index(settings.model)
    return Counts(name, np.zeros(0, Moments.dtype), np.zeros((0, settings.window)))
