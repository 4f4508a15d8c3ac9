"""The bulk of a statistic: its centre and width, and what they say of its tails."""

import math
from typing import Annotated, NamedTuple

from streamer.compile.jit import kernel
from streamer.models.base import DUST
from streamer.models.kde.tails import Fit, Tail, add, fit_peaks, forget
from streamer.structured import Record, Rows

NORMAL_RATIO = math.sqrt(math.pi / 2)  # a normal curve's standard deviation over its mean one
STRAY = 10.0
CLIP = 50.0  # mean deviations, beyond which a point weighs no more


class Spread(Record):
    count: float  # The values that these means cover.
    mean: float
    deviation: float  # The mean distance from the mean.
    breadth: float  # The same, with each distance cut at STRAY deviations.
    variance: float  # The mean square of those cut distances.
    step: float  # The mean distance from one value to the next.
    last: float  # The latest value's offset from the mean.


class Distribution(Spread):
    tails: Annotated[Rows[Tail], 2]  # The upper one, then the lower.


class Caution(NamedTuple):
    """How a model leans where the data leave the tail's shape open."""

    heaviest: float  # the bend of the tail for data that look nothing like a normal curve
    doubt: float  # standard errors by which data must look normal to be believed
    censored: float  # the share of the top peaks that may be incidents, and so count for less
    cluster: float  # the power of the usual excursion's length that multiplies the mass
    drift: float  # how much less the fit is trusted where each value resembles the one before


@kernel
def track(spread: Spread, value: float, memory: float) -> None:
    """Exponentially weighted over about `memory` events."""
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
    """The distance from the mean, in mean deviations. Always finite."""
    return float(min(abs(value - spread.mean) / unit_of(spread), 1e150))


@kernel
def unit_of(spread: Spread) -> float:
    """The mean deviation, kept above rounding dust and zero."""
    return float(max(spread.deviation, DUST * abs(spread.mean), 1e-150))


@kernel
def fit_tail(spread: Spread, tail: Tail, side: int, caution: Caution) -> Fit:
    """The fit on one side, bent by how far the bulk is from normal."""
    events = float(tail.events[0])
    # Neighbours that resemble each other are fewer independent points than they seem.
    resemblance = max(1.0, (1.41 * spread.deviation / max(spread.step, 1e-300)) ** 2)
    sd = max(math.sqrt(spread.variance), 1e-150)
    error = 0.26 * math.sqrt(resemblance / spread.count)  # of the ratio, which is Geary's
    unlike = abs(sd / max(spread.breadth, 1e-150) - NORMAL_RATIO) + caution.doubt * error
    bend = min(10 * unlike - 0.7, caution.heaviest)
    height = max(tail.threshold - side * spread.mean, 0.0)
    span = height + 2 * spread.deviation
    fit = fit_peaks(tail.peaks[0][: tail.kept + 1], events, span, bend, caution.censored)
    # A bulk that looks normal lends the tail its scale, which few peaks would leave uncertain.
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
    """The direction of tail 0 or 1."""
    return 1 - 2 * which
