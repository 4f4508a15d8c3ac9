"""The interface of a model, and the rules that all of them share."""

from typing import NamedTuple, Protocol

from streamer.compile.jit import kernel
from streamer.events import Floats, Score

DUST = 1e-14  # Values that differ by less than this fraction differ by rounding alone.
LONG_RUN = 256  # After this many equal values in a row, any other value is an anomaly.
MINUTE, HOUR, DAY, WEEK = 60.0, 3600.0, 86_400.0, 604_800.0


class Event(NamedTuple):
    value: float  # The value after the setting `transform`.
    clock: float  # Seconds since the epoch, as the local wall clock shows them.
    features: Floats
    interval: float  # The series' usual seconds between events, or 0 while that is unknown.
    steps: float  # The time since the last event, in intervals. It is 1 for an irregular series.


class Model(Protocol):
    """A model is a NamedTuple of constants, and of arrays that have a row for each series.

    A row of zeros must be the state of a series that has learned nothing.

    The loop calls `prepare` first for every event. Only `learn` and `rebaseline` change a row.
    `side` is 1 to test for a rise, -1 for a drop and 0 for both.
    """

    def accepts(self, value: float) -> bool:
        """Whether this finite value is in the model's domain."""

    def prefetch(self, row: int) -> None:
        """Start to load a row that is needed a few events later. It changes no result."""

    def prepare(self, row: int, event: Event) -> float:
        """Do the work that the other methods share for this event.

        Returns the part of the value that the time or the features explain, or 0 if none.
        """

    def judge(self, row: int, event: Event, side: int, out: Score) -> None:
        """Set `p_value`, `score`, `direction`, `model` and `view`. It needs two learned points."""

    def describe(self, row: int, event: Event, side: int, level: float, out: Score) -> None:
        """Set `expected`, and `lower` and `upper` where the p-value falls to `level`."""

    def learn(self, row: int, event: Event, outlier: bool) -> None:
        """Learn the event. An outlier stays out of the window, or it would mask the next one."""

    def rebaseline(self, row: int, recent: Floats) -> None:
        """Accept a lasting change as the new normal.

        `recent` has the latest values, oldest first, each minus the part that `prepare` explained.
        """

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
def clip(value: float, reach: float) -> float:
    """The value, kept within `reach` of zero."""
    return max(-reach, min(reach, value))


@kernel
def leaving_constant(run: float) -> float:
    """The p-value of a different value after `run` equal ones.

    Equal values give no scale, so only the rank is known. That gives 1 / (run + 1), which is too
    large to be flagged. But users expect an alert when a long flat line moves, so after LONG_RUN
    values the p-value is tiny. The manual lists this as an exception to the false-alarm rate.
    """
    return 1 / (run + 1) if run < LONG_RUN else 1e-300


@kernel
def view_of(out: Score) -> int:
    """numba takes `out.view` for NumPy's method of that name, so the field is read by its key."""
    return out["view"]  # type: ignore[index, no-any-return]
