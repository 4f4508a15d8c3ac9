"""The interface of a model, and the rules that all of them share."""

from typing import NamedTuple, Protocol

from streamer.compile.jit import kernel
from streamer.events import Floats, Record

DUST = 1e-14  # values that differ by less than this fraction differ by rounding alone
LONG_RUN = 256  # equal values in a row, after which any other is an anomaly


class Event(NamedTuple):
    value: float  # transformed
    clock: float  # seconds since the epoch, as the local wall clock shows them
    features: Floats


class Model(Protocol):
    """A NamedTuple of constants and of pooled arrays, in which a row of zeros is a new series.

    `out` is the event's SCORE record. `side` is 1 for up, -1 for down and 0 for both.
    """

    def accepts(self, value: float) -> bool:
        """Whether this finite value is in the model's domain."""

    def judge(self, row: int, event: Event, side: int, out: Record) -> None:
        """Set `p_value`, `score`, `direction`, `model` and `view`. Needs two learned points."""

    def describe(self, row: int, event: Event, side: int, level: float, out: Record) -> None:
        """Set `expected`, and `lower` and `upper` where p falls to `level`. Changes no state."""

    def learn(self, row: int, event: Event, outlier: bool) -> None:
        """Take in the event. An outlier is kept out of the baseline, lest it hide the next."""

    def rebaseline(self, row: int, recent: Floats) -> None:
        """Accept these latest values, oldest first, as the new normal."""

    def points(self, row: int, into: Floats) -> int:
        """Write the window, oldest first, as rows of (value, features...). Returns how many."""


@kernel
def sided(p_up: float, p_down: float, side: int) -> float:
    """The p-value of a test in the given direction, from its two tails."""
    if side == 0:
        return min(1.0, 2 * min(p_up, p_down))
    return min(1.0, p_up if side > 0 else p_down)


@kernel
def differs(value: float, other: float) -> bool:
    return abs(value - other) > DUST * max(abs(value), abs(other))


@kernel
def leaving_constant(run: float) -> float:
    """The p-value of a new value after `run` equal ones, which say nothing of the scale.

    By rank it is 1 / (run + 1), and could never be flagged. Users expect an alert when a long
    flat line moves, so that case is a stated exception to calibration.
    """
    return 1 / (run + 1) if run < LONG_RUN else 1e-300
