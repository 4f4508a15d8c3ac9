"""Gives p-values beyond the largest value seen, by fitting a curve to the peaks over a threshold.

A rank among n points cannot give a p-value under 1 / (n + 1), so smaller ones need a model. A run
of values above a high threshold is an excursion, and its largest value is a peak. Each peak's
excess e over the threshold is transformed to y, which is taken as exponential with unknown scale:

    y = log(1 + c e) / c   for a curvature c > 0: a power law
    y = e - c e² / 2       for c <= 0: towards the normal curve
    P(Y > y) = (1 + y / sum of past y) ** -(number of peaks), which allows for the scale's error

A lower tail is the upper tail of the negated values.
"""

import math
from typing import Annotated, NamedTuple

from streamer.compile.jit import kernel
from streamer.events import Floats
from streamer.models.base import DUST
from streamer.structured import Record, Rows

SHARE = 0.25  # While there are few points, this share of them counts as the tail.
LONGEST_EXCURSION = 64
TRUSTED, TEMPER = 4e-5, 0.55  # See `tempered`.


class Tail(Record):
    """The largest peaks, in two descending lists. `sizes` and `events` have an entry for each.

    Every peak is offered to both lists, and the fit uses list 0. To forget old peaks, list 1
    replaces list 0 after a fixed number of events (a generation), and then starts again empty.
    """

    threshold: float  # The fit is to the excesses over this value.
    admission: float  # A peak must exceed this to enter list 1, once that is full.
    peak: float  # The largest value of the excursion above the threshold that is under way.
    excursion: Annotated[int, "i2"]  # The number of events in that excursion so far.
    lull: Annotated[int, "i2"]  # The events since the last one above the threshold.
    cluster: Annotated[float, "f4"]  # The usual length of an excursion, less 1.
    offered: Annotated[int, "i2"]  # The peaks offered so far, up to a limit. It sets `kept`.
    kept: Annotated[int, "i2"]  # The number of peaks above the threshold.
    sizes: Annotated[Rows[int], "i2", 2]
    events: Annotated[Rows[int], "i4", 2]
    peaks: Annotated[Floats, 2, 65]


class Fit(NamedTuple):
    threshold: float
    mass: float  # The chance of exceeding the threshold.
    curvature: float  # This is c in the formulas above.
    scale: float  # The mean of y.
    degrees: float  # The number of peaks that the scale rests on.


@kernel
def exceeds(tail: Tail, value: float) -> bool:
    return bool(tail.kept > 0 and value - tail.threshold > DUST * abs(tail.threshold))


@kernel
def add(tail: Tail, value: float, generation: int, patience: int) -> None:
    """Learn a value. An excursion gives one peak, and ends after `patience` low values."""
    tail.events[0] += 1
    tail.events[1] += 1
    above = exceeds(tail, value)
    tail.lull = 0 if above else min(tail.lull + 1, patience)
    if above or (tail.excursion and tail.lull < patience):
        tail.peak = max(tail.peak, value) if tail.excursion else value
        tail.excursion += 1
        # An early threshold may be far too low. The excursion is cut short, or it would never end.
        if tail.excursion < min(LONGEST_EXCURSION, tail.events[0] // 16):
            return
    if tail.excursion:
        value = tail.peak
        tail.cluster += (tail.excursion - 1 - tail.cluster) / 16
        tail.excursion = 0
    room = tail.peaks.shape[1]
    growing = tail.sizes[1] < room or tail.kept < room - 1
    if growing or value > tail.admission or tail.events[1] >= generation:
        _keep(tail, value, generation)


@kernel
def _keep(tail: Tail, value: float, generation: int) -> None:
    peaks = tail.peaks
    for which in range(2):
        tail.sizes[which] = insert_peak(peaks[which], int(tail.sizes[which]), value)
    if tail.events[1] >= generation:
        for index in range(tail.sizes[1]):
            peaks[0, index] = peaks[1, index]
        tail.sizes[0], tail.events[0] = tail.sizes[1], tail.events[1]
        tail.sizes[1] = tail.events[1] = 0
    tail.offered = min(tail.offered + 1, int(peaks.shape[1] / SHARE))
    tail.kept = min(tail.sizes[0] - 1, max(1, int(SHARE * tail.offered)))
    tail.threshold, tail.admission = peaks[0, tail.kept], peaks[1, -1]


@kernel
def insert_peak(descending: Floats, size: int, value: float) -> int:
    """Keep the largest values that there is room for. Returns how many there are."""
    if size == len(descending) and value <= descending[-1]:
        return size
    place = min(size, len(descending) - 1)
    while place > 0 and descending[place - 1] < value:
        descending[place] = descending[place - 1]
        place -= 1
    descending[place] = value
    return min(size + 1, len(descending))


@kernel
def forget(tail: Tail) -> None:
    tail.excursion = tail.offered = tail.kept = tail.cluster = 0
    for which in range(2):
        tail.events[which] = tail.sizes[which] = 0


@kernel
def fit_peaks(peaks: Floats, events: float, span: float, bend: float, censored: float) -> Fit:
    """Fit descending peaks, of which the last is the threshold.

    `span` is the threshold's distance from the bulk of the data, and the curvature is `bend`
    over it. The highest peaks, a `censored` share of all, count only as "at least as large as the
    next one". The fit stays valid, and past incidents do not make its tail heavier.
    """
    threshold, above = peaks[-1], len(peaks) - 1
    while above > 0 and peaks[above - 1] - threshold <= DUST * abs(threshold):
        above -= 1
    if above >= 8:
        span = min(span, 8 * (peaks[above // 2] - threshold))
    elif above > 0:
        span = max(span, peaks[above // 2] - threshold)
    span = max(span, DUST * abs(threshold), 1e-150)
    curvature, hidden = bend / span, int(censored * above)
    total, product = 0.0, 1.0
    for index in range(above):
        excess = min(peaks[max(index, hidden)] - threshold, 1e4 * span)
        if curvature > 0:
            product *= 1 + curvature * excess  # One logarithm of the product is enough.
        else:
            total += _straighten(excess, curvature)
    if curvature > 0:
        total = math.log(product) / curvature
    # Ties may leave very few peaks. As a prior, up to three of half the span are then added.
    imagined = 3 / (1 + above * above / 8)
    degrees = above - hidden + imagined
    total += imagined * _straighten(span / 2, curvature)
    return Fit(threshold, (above + 1) / (events + 1), curvature, total / degrees, degrees)


@kernel
def survival(fit: Fit, value: float) -> float:
    """The chance of this value or more, for one above the threshold."""
    y = _straighten(value - fit.threshold, fit.curvature) / fit.scale
    return fit.mass * math.exp(-fit.degrees * math.log1p(y / fit.degrees))


@kernel
def quantile(fit: Fit, chance: float) -> float:
    """The inverse of `survival`, and the threshold for a chance above its mass."""
    y = fit.scale * fit.degrees * math.expm1(max(0.0, math.log(fit.mass / chance)) / fit.degrees)
    if fit.curvature > 0:
        excess = math.expm1(min(fit.curvature * y, 700.0)) / fit.curvature
    else:
        excess = 2 * y / (1 + math.sqrt(1 - 2 * fit.curvature * y))
    return fit.threshold + (excess if excess < 1e300 else 1e300)


@kernel
def _straighten(excess: float, curvature: float) -> float:
    """The transform from e to y that the top of this file gives."""
    if curvature > 0:
        return math.log1p(curvature * excess) / curvature
    return excess * (1 - curvature * excess / 2)


@kernel
def tempered(p_value: float) -> float:
    """Trust the fit less far beyond the data: below TRUSTED, a factor of 10 counts as 3.5."""
    return p_value if p_value >= TRUSTED else TRUSTED * math.pow(p_value / TRUSTED, TEMPER)


@kernel
def untempered(level: float) -> float:
    """The inverse of `tempered`."""
    return (
        level if level >= TRUSTED else max(TRUSTED * math.pow(level / TRUSTED, 1 / TEMPER), 1e-300)
    )
