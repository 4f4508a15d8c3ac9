"""`mad` and `iqr`: scores from the median and the quartiles, which outliers barely move."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from streamer.compile.jit import kernel, methods
from streamer.compile.prefetch import LINE, prefetch
from streamer.config.model import ModelSettings
from streamer.events import MODELS, Floats, Score
from streamer.models.base import DUST, Event, differs
from streamer.models.numerics.order import median_distance, quantile, ranks, replace
from streamer.models.numerics.special import student_critical, student_p, tail_level
from streamer.models.window import (
    Ring,
    copy_points,
    describe_flat,
    empty,
    is_flat,
    judge_flat,
    push,
    sign,
    standardise,
)
from streamer.structured import Rows

MAD = MODELS.index("mad")
SD_PER_MAD = 1.4826  # For normal data. Their MAD is also half their interquartile range.
EFFICIENCY = 0.3675  # The statistical efficiency of both, relative to the standard deviation.
# Inserting into a long sorted window costs mostly cache misses. So in a window of more than LONG
# points, GROUP of them are inserted at a time.
LONG, GROUP = 512, 16


class Quartiles(Ring):
    waiting: int  # The number of recent points that are not yet in the sorted copy.
    median: float
    low: float  # The score is the distance outside `low` and `high`, over `unit`.
    high: float
    unit: float
    centre: float  # The distance from `centre`, over `scale`, is tested as Student's t.
    scale: float
    degrees: float
    displaced: Annotated[Floats, GROUP]  # The value that each waiting point pushed out.


@methods
class Robust(NamedTuple):
    name: int  # An index into MODELS.
    state: Rows[Quartiles]
    window: Floats
    ordered: Floats  # A sorted copy of the window.

    def accepts(self, value: float) -> bool:
        return True

    def prefetch(self, row: int) -> None:
        prefetch(self.state[row], LINE)

    def prepare(self, row: int, event: Event) -> float:
        return 0.0

    def judge(self, row: int, event: Event, side: int, out: Score) -> None:
        state, value = self.state[row], event.value
        out.model = self.name
        if is_flat(state):
            judge_flat(state, value, side, out)
            return
        t = standardise(value - state.centre, state.scale)
        out.p_value, out.direction = student_p(t, state.degrees, side), sign(t)
        out.score = standardise(max(state.low - value, value - state.high, 0.0), state.unit)

    def describe(self, row: int, event: Event, side: int, level: float, out: Score) -> None:
        state = self.state[row]
        if is_flat(state):
            describe_flat(state, out)
            return
        reach = student_critical(tail_level(level, side), state.degrees) * state.scale
        out.lower, out.upper = state.centre - reach, state.centre + reach
        out.expected = state.median

    def learn(self, row: int, event: Event, outlier: bool) -> None:
        if not outlier:
            _absorb(self, row, event.value)

    def rebaseline(self, row: int, recent: Floats) -> None:
        empty(self.state[row])
        self.state[row].waiting = 0
        for value in recent:
            _absorb(self, row, value)

    def points(self, row: int, into: Floats) -> int:
        return copy_points(self.state[row], self.window[row], into)


@kernel
def _absorb(model: Robust, row: int, value: float) -> None:
    state, ring, ordered = model.state[row], model.window[row], model.ordered[row]
    was_flat = is_flat(state)
    state.displaced[state.waiting] = push(state, ring, value)
    state.waiting += 1
    if state.size > LONG and state.waiting < GROUP and not was_flat:
        return
    size = state.size
    for old in state.displaced[: state.waiting]:
        size -= math.isnan(old)
    for index in range(state.waiting):
        old, new = state.displaced[index], ring[state.next - state.waiting + index]
        size += math.isnan(old)
        replace(ordered[:size], old, new)
    state.waiting = 0
    if not is_flat(state):
        _fit(state, ordered[:size], model.name)


@kernel
def mad_yardstick(ordered: Floats) -> tuple[float, float, float]:
    """`low`, `high` and `unit` for `mad`: the median twice, and the scaled MAD."""
    median = quantile(ordered, 0.5)
    return median, median, SD_PER_MAD * median_distance(ordered, median)


@kernel
def iqr_yardstick(ordered: Floats) -> tuple[float, float, float]:
    """`low`, `high` and `unit` for `iqr`: the quartiles, and the distance between them."""
    low, high = quantile(ordered, 0.25), quantile(ordered, 0.75)
    return low, high, high - low


@kernel
def _fit(state: Quartiles, ordered: Floats, name: int) -> None:
    size = len(ordered)
    low, high, unit = mad_yardstick(ordered) if name == MAD else iqr_yardstick(ordered)
    centre, sd_per_unit = (low + high) / 2, 1.0 if name == MAD else SD_PER_MAD / 2
    sd = unit * sd_per_unit
    if sd <= DUST * abs(centre):  # Most values are equal, so the others must give the scale.
        first, last = _ties(ordered, centre)
        others = median_distance(ordered, centre, min(last - first, size - 1))
        sd = max(SD_PER_MAD * others, DUST * abs(centre))
        unit = sd / sd_per_unit
    elif _is_rounded(ordered):
        sd = max(sd, SD_PER_MAD / 2 * (_unrounded(ordered, 0.75) - _unrounded(ordered, 0.25)))
    state.low, state.high, state.unit = low, high, unit
    state.median, state.centre = quantile(ordered, 0.5), centre
    # These allow for the errors in the estimated centre and scale. The terms 3 / size² and 0.1
    # matter only in windows of two or three points.
    state.scale = sd * math.sqrt(1 + math.pi / 2 / size) * (1 + 3 / size**2)
    state.degrees = max(1.0, EFFICIENCY * size - 0.1)


@kernel
def _is_rounded(ordered: Floats) -> bool:
    """True if the median is tied. Values are then rounded, which can understate their spread."""
    middle = len(ordered) // 2
    below, value, above = ordered[middle - 1], ordered[middle], ordered[(middle + 1) % len(ordered)]
    return not (differs(below, value) and differs(value, above))


@kernel
def _ties(ordered: Floats, value: float) -> tuple[int, int]:
    """The slice of values that equal this one, but for rounding."""
    dust = DUST * abs(value) + 5e-324
    return ranks(ordered, value - dust, value + dust)


@kernel
def _unrounded(ordered: Floats, share: float) -> float:
    """A quantile, with tied values spread evenly over the step that they were rounded to."""
    position = share * len(ordered)
    value = ordered[int(position)]
    first, last = _ties(ordered, value)
    below = value - ordered[first - 1] if first > 0 else math.inf
    above = ordered[last] - value if last < len(ordered) else math.inf
    step = min(below, above, ordered[-1] - ordered[0])
    return float(value + step * ((position - first) / (last - first) - 0.5))


def create(settings: ModelSettings) -> Robust:
    window, ordered = np.zeros((0, settings.window)), np.zeros((0, settings.window))
    return Robust(MODELS.index(settings.model), np.zeros(0, Quartiles.dtype), window, ordered)
