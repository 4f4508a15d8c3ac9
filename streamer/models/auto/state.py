"""What `auto` keeps of each series, and what all its series share."""

from typing import NamedTuple

from streamer.compile.jit import kernel
from streamer.compile.prefetch import prefetch
from streamer.models.auto.drift import Drift
from streamer.models.auto.evidence import Evidence, Precedents
from streamer.models.auto.exact import RecentValues, Statistic
from streamer.models.auto.forecasting.profiles import Profiles
from streamer.models.auto.forecasting.records import START, Forecast, Forecaster
from streamer.models.auto.score import Weights
from streamer.models.base import Event
from streamer.models.kde.model import Bench
from streamer.models.kde.tails import Tail
from streamer.models.window import is_flat
from streamer.structured import Record, Rows, offset

LEAST_MEAN = 1.0  # The level view flags no mean error smaller than this.
FEW_CHANGES = 6  # A flat line is still one after three blips.


class Memory(Record):
    window: RecentValues
    drift: Drift
    restlessness: float  # How much larger than usual the latest errors have been, in usual errors.
    shifted_for: int  # The events for which the mean of the latest errors has been large.
    resigned: bool  # The series is stuck, and that has been accepted as its new normal.
    errors: Statistic  # The errors at the leading horizon.
    means: Statistic  # The values that `history.shift` has taken, which the level view tests.
    history: Precedents
    forecaster: Forecaster


class Shared(Record):
    """What all the series of a pool have in common. None of it is state."""

    forecast: Forecast  # These two are about the event at hand.
    evidence: Evidence
    scorer: Weights


class Tools(NamedTuple):
    bench: Bench
    shared: Rows[Shared]


# The bytes at the start of each part that every event touches.
HOT_MEMORY = offset(Memory, "errors") + offset(Statistic, "tails")
HOT_STATISTIC, HOT_TAIL = offset(Statistic, "tails"), offset(Tail, "peaks")
HOT_HISTORY = offset(Precedents, "peaks")
HOT_FORECASTER = offset(Forecaster, "profiles") + offset(Profiles, "laps")


@kernel
def prefetch_memory(memory: Memory) -> None:
    prefetch(memory, HOT_MEMORY)
    prefetch(memory.means, HOT_STATISTIC)
    for side in range(2):
        prefetch(memory.errors.tails[side], HOT_TAIL)
        prefetch(memory.means.tails[side], HOT_TAIL)
    prefetch(memory.history, HOT_HISTORY)
    prefetch(memory.forecaster, HOT_FORECASTER)


@kernel
def is_constant(memory: Memory) -> bool:
    """Whether the series is a flat line, which has no scale to judge a value by."""
    moved = memory.forecaster.steps.changes > FEW_CHANGES
    return not moved and memory.window.size > 0 and is_flat(memory.window)


@kernel
def is_ready(memory: Memory, event: Event) -> bool:
    return memory.forecaster.events >= START and not has_new_interval(memory, event)


@kernel
def has_new_interval(memory: Memory, event: Event) -> bool:
    """The noise at one interval says little of that at another, so it is then learned anew."""
    known = memory.forecaster.interval
    return known > 0 and not known / 2.5 < event.interval < known * 2.5


@kernel
def error_unit(memory: Memory) -> float:
    """The exact test makes allowance for a spell in which all errors are larger."""
    return max(0.8 * (1 + memory.restlessness), 1.0)
