"""Tracks the mean and spread of a statistic, and uses them to choose the shape of its tails."""

import math
from typing import Annotated, NamedTuple

from streamer.compile.jit import kernel
from streamer.models.base import DUST
from streamer.models.kde.tails import Fit, Tail, add, fit_peaks, forget
from streamer.structured import Record, Rows

NORMAL_RATIO = math.sqrt(math.pi / 2)  # The standard over the mean deviation, for normal data.
STRAY = 10.0  # For the variance, a point is at most so many mean deviations away.
CLIP = 50.0  # For the mean and the mean deviation, it is at most so many.


class Spread(Record):
    count: float  # The number of values that the averages below cover.
    mean: float
    deviation: float  # The mean distance from the mean.
    breadth: float  # The same, with each distance capped at STRAY deviations.
    variance: float  # The mean square of those capped distances.
    step: float  # The mean distance from one value to the next.
    last: float  # The latest value's offset from the mean.


class Distribution(Spread):
    tails: Annotated[Rows[Tail], 2]  # The upper one, then the lower.


class Caution(NamedTuple):
    """How conservative a tail's fit is. Larger values give larger p-values, except `censored`."""

    heaviest: float  # The tail's greatest bend, which data get if they look far from normal.
    doubt: float  # Data are assumed to be so many standard errors less normal than they look.
    censored: float  # The share of the highest peaks that may be past incidents, and count less.
    cluster: float  # The tail's mass is multiplied by the usual excursion's length to this power.
    drift: float  # How strongly autocorrelation reduces the fit's degrees of freedom.


@kernel
def track(spread: Spread, value: float, memory: float) -> None:
    """Add a value to the averages, which are weighted exponentially over `memory` events."""
    offset = value - spread.mean
    if spread.count > 20 and spread.deviation > 0:
        offset = min(max(offset, -CLIP * spread.deviation), CLIP * spread.deviation)
    weight = 1 / max(spread.count, 1.0)
    if spread.count > 0:
        spread.deviation += weight * (abs(offset) - spread.deviation)
        # One stray point must not make a normal bulk look heavy-tailed.
        size = min(abs(offset), STRAY * spread.deviation)
        spread.breadth += weight * (size - spread.breadth)
        spread.variance += weight * (size * size - spread.variance)
        spread.step += weight * (abs(offset - spread.last) - spread.step)
        spread.last = offset
    spread.count = min(spread.count + 1, memory)
    spread.mean += offset / spread.count


@kernel
def deviations(spread: Spread, value: float) -> float:
    """The distance from the mean, in mean deviations. It is always finite."""
    return float(min(abs(value - spread.mean) / unit_of(spread), 1e150))


@kernel
def unit_of(spread: Spread) -> float:
    """The mean deviation, but never zero or as small as a rounding error."""
    return float(max(spread.deviation, DUST * abs(spread.mean), 1e-150))


@kernel
def fit_tail(spread: Spread, tail: Tail, side: int, caution: Caution) -> Fit:
    """Fit the tail on one side. The less normal the data look, the heavier it is made."""
    events = float(tail.events[0])
    # Autocorrelated values carry less information. So many of them are worth one independent value.
    resemblance = max(1.0, (1.41 * spread.deviation / max(spread.step, 1e-300)) ** 2)
    sd = max(math.sqrt(spread.variance), 1e-150)
    # Geary's test of normality compares the standard deviation with the mean deviation. This is
    # the standard error of their ratio.
    error = 0.26 * math.sqrt(resemblance / spread.count)
    unlike = abs(sd / max(spread.breadth, 1e-150) - NORMAL_RATIO) + caution.doubt * error
    bend = min(10 * unlike - 0.7, caution.heaviest)
    height = max(tail.threshold - side * spread.mean, 0.0)
    span = height + 2 * spread.deviation
    fit = fit_peaks(tail.peaks[0][: tail.kept + 1], events, span, bend, caution.censored)
    # A few peaks give an uncertain scale. If the data look normal, it is averaged with the scale
    # that a normal curve has at this height, which counts as `lent` further peaks.
    lent = max(0.0, -bend) * min(spread.count, 64.0)
    scale = fit.scale + (sd / (0.8 + 0.75 * height / sd) - fit.scale) * lent / (lent + fit.degrees)
    degrees = 1 / (1 / (fit.degrees + lent) + caution.drift * (resemblance - 1) / events)
    mass = min(1.0, fit.mass * (1.0 + tail.cluster) ** caution.cluster)
    return Fit(fit.threshold, mass, fit.curvature, scale, degrees)


@kernel
def add_to_tails(statistic: Distribution, value: float, generation: int, patience: int) -> None:
    for which in range(2):
        add(statistic.tails[which], outward(which) * value, generation, patience)


@kernel
def restart(statistic: Distribution) -> None:
    statistic.count = 0.0
    for which in range(2):
        forget(statistic.tails[which])


@kernel
def outward(which: int) -> int:
    """1 for the upper tail, which has the index 0, and -1 for the lower."""
    return 1 - 2 * which
