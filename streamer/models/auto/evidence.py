"""Stage 2: how the event's errors compare with the series' own past.

The event is looked at in a few *views*, each of which gives a signed error. An error is compared
with the largest of the past (its *peaks*). Each comparison is the
logarithm of a ratio, so the results have no unit, and mean the same for any series.
"""

from typing import Annotated

import numpy as np

from streamer.compile.jit import kernel, vectorised
from streamer.events import Floats
from streamer.models.auto.forecasting.prediction import age_of, error_of
from streamer.models.auto.forecasting.records import FAST, MEDIUM, SLOW, Forecast, Forecaster
from streamer.models.base import clip
from streamer.structured import Record

# The first three views are the forecast's horizons. "value" is the distance from the long-run mean,
# "noise" is the mean size of the latest errors, and "burst" is the mean of the last few.
VIEW_NAMES = ("fast", "medium", "slow", "value", "noise", "burst")
VALUE, NOISE, BURST = 3, 4, 5
VIEWS = len(VIEW_NAMES)
COMPARISONS = ("peak 1", "peak 3", "peak 12", "peak 24")
# What kind of series it is. These tell a heavy tail from a light one with a fault in it.
CONTEXT = (
    *("age", "repeats", "outliers", "spikes", "skew", "rise", "outward", "factor", "unrest"),
    *("slow over fast", "value over slow", "share of range"),
)
RECORDS = ("any: peak 1", "any: peak 3")  # The largest of these two comparisons in any view.
INPUT_NAMES = (
    *(f"{view}: {other}" for view in VIEW_NAMES for other in COMPARISONS),
    *CONTEXT,
    *RECORDS,
)
PER_VIEW, INPUTS = len(COMPARISONS), len(INPUT_NAMES)

BLOCK = 12  # The events that give one peak.
PEAKS = 24
MEMORY = 800  # The blocks that a peak is remembered for.
FADING = np.float32(0.97)
SHIFT_SPAN, NOISE_SPAN, BURST_SPAN = 12, 16, 4  # The events that the running means cover.
LEAST_ERROR = 2.0  # A value this near its forecast, in usual errors, is not scored.
LARGEST = 1e3  # In usual errors. A larger error is no stronger evidence.
PerSide = Annotated[Floats, "f4", 2 * VIEWS]


class Precedents(Record):
    events: int
    mean: float  # Of the values, as is the mean distance from it.
    deviation: float
    last_slow: float
    shift: float  # The mean of the latest slow errors, which the exact test of the level judges.
    noise: float  # These two are the running means behind the views of their names.
    burst: float
    outliers: float  # The share of errors that are very large.
    spikes: float  # The share of large errors that came out of the blue.
    skew: float  # The share of errors that are below zero, less a half.
    # The arrays hold sizes of errors in the series' own units, for each view's rises and drops.
    block: PerSide  # The largest of this block,
    waiting: PerSide  # and of the last, which may be the start of an incident.
    recent: PerSide  # The largest of late, which fades with each event.
    admission: PerSide  # The least of the peaks.
    peaks: Annotated[Floats, "f4", 2 * VIEWS, PEAKS]  # In descending order.
    born: Annotated[Floats, "u2", 2 * VIEWS, PEAKS]  # The block of each peak.


class Evidence(Record):
    """For one value. It is not stored."""

    value: float  # NaN until one has been measured against the present forecast.
    errors: Annotated[Floats, VIEWS]  # In usual errors,
    units: Annotated[Floats, VIEWS]  # each of which is this large at a time of ordinary noise.
    shift: float  # The running means, with this value taken in.
    noise: float
    burst: float
    inputs: Annotated[Floats, "f4", INPUTS]


@vectorised
def measure(history: Precedents, forecast: Forecast, value: float, out: Evidence) -> None:
    """Work out the error in each view."""
    if value == out.value:
        return
    errors, units, out.value = out.errors, out.units, value
    for index in range(3):
        errors[index] = error_of(forecast, index, value)
        # The slow view leaves out the noise of the hour, which in a spiky series is mere chance.
        units[index] = forecast.units[index] / (1.0 if index == SLOW else forecast.factor)
    units[NOISE], units[BURST] = units[MEDIUM], units[SLOW]
    units[VALUE] = max(history.deviation, units[SLOW])
    slow = errors[SLOW]
    mean = history.mean if history.events else forecast.values[SLOW]
    errors[VALUE] = clip((value - mean) / units[VALUE], 1e150) if slow else 0.0
    # An error is cut short unless the last bears it out, so a lone spike is no shift.
    reach = max(min(abs(agreed(slow, history.last_slow)), 16.0), 4.0)
    out.shift = history.shift + (clip(slow, reach) - history.shift) / SHIFT_SPAN
    out.burst = history.burst + (clip(slow, LARGEST) - history.burst) / BURST_SPAN
    errors[BURST] = agreed(slow, out.burst)
    size = abs(errors[MEDIUM])
    out.noise = history.noise + (min(size, 12.0) - history.noise) / NOISE_SPAN
    errors[NOISE] = min(size, out.noise)


@kernel
def agreed(error: float, other: float) -> float:
    """As much of an error as the other bears out, so a normal value is not blamed for the past."""
    return clip(error, abs(other)) * (error * other > 0)


@kernel
def stands_out(history: Precedents, forecast: Forecast, evidence: Evidence) -> bool:
    """Whether the event is worth scoring. Only a few in a hundred are."""
    if abs(evidence.errors[forecast.lead]) < LEAST_ERROR:
        return False
    rank = min(PEAKS - 1, history.events // (2 * BLOCK))
    for view in range(VIEWS):
        size, side = abs(evidence.errors[view]), _side(evidence, view)
        raw = size * evidence.units[view]
        is_large = size > 8 or (size > LEAST_ERROR and raw > history.peaks[side, rank])
        # One excursion is scored as it grows, and not again at each event while it lasts.
        if is_large and raw > history.recent[side]:
            return True
    return False


@kernel
def gather(history: Precedents, state: Forecaster, forecast: Forecast, out: Evidence) -> None:
    """Fill in the score's inputs, for the errors that `measure` has found."""
    inputs, blocks = out.inputs, max(history.events // BLOCK - 1, 0)
    # A young series has few peaks, so it goes by the rank that is as far down its own list.
    ranks = (0, min(2, blocks // 4), min(11, blocks // 2), min(23, blocks * 3 // 4))
    inputs[INPUTS - 2] = inputs[INPUTS - 1] = 0.0
    for view in range(VIEWS):
        at, unit = view * PER_VIEW, out.units[view]
        size, peaks = 1 + min(abs(out.errors[view]), LARGEST), history.peaks[_side(out, view)]
        for place in range(len(ranks)):
            inputs[at + place] = size * unit / (unit + peaks[ranks[place]])
        inputs[INPUTS - 2] = max(inputs[INPUTS - 2], inputs[at])
        inputs[INPUTS - 1] = max(inputs[INPUTS - 1], inputs[at + 1])
    at, way = VIEWS * PER_VIEW, 1.0 if out.errors[forecast.lead] > 0 else -1.0
    inputs[at] = min(age_of(state), 10_000) / 1000
    inputs[at + 1] = 1 + 2 * state.steps.repeats
    inputs[at + 2] = 1 + 100 * history.outliers
    inputs[at + 3] = 1 + 100 * history.spikes
    inputs[at + 4] = (1 + way * history.skew) ** 4
    inputs[at + 5] = 2.0 if way > 0 else 0.5
    inputs[at + 6] = 2.0 if way * out.errors[VALUE] > 0 else 0.5
    inputs[at + 7] = forecast.factor
    inputs[at + 8] = 0.2 + history.noise
    inputs[at + 9] = forecast.units[SLOW] / forecast.units[FAST]
    inputs[at + 10] = out.units[VALUE] / out.units[SLOW]
    usual_range = history.peaks[2 * VALUE, ranks[2]] + history.peaks[2 * VALUE + 1, ranks[2]]
    slow = 1 + min(abs(out.errors[SLOW]), LARGEST)
    inputs[at + 11] = slow / (1 + usual_range / out.units[SLOW])
    _take_logarithms(inputs)


@vectorised
def _take_logarithms(ratios: Floats) -> None:
    """To within 1e-5, in arithmetic that vectorises where a call to libm does not."""
    for index in range(INPUTS):
        root = min(max(np.float32(0.01), ratios[index]), np.float32(LARGEST))
        root = np.sqrt(np.sqrt(np.sqrt(np.sqrt(root))))
        x = (root - np.float32(1)) / (root + np.float32(1))
        ratios[index] = 32 * x * (1 + x * x * (1 / 3 + x * x * (1 / 5 + x * x / 7)))


@kernel
def _side(evidence: Evidence, view: int) -> int:
    return 2 * view + int(evidence.errors[view] < 0)


@vectorised
def remember(history: Precedents, forecast: Forecast, value: float, evidence: Evidence) -> None:
    """Add an event to the history, given what `measure` found for it."""
    errors, slow = evidence.errors, evidence.errors[SLOW]
    if not history.events:
        history.mean = forecast.values[SLOW]
    history.events += 1
    weight = 1 / min(history.events + 4, 2000)
    offset = clip(value - history.mean, 8 * evidence.units[VALUE])
    history.mean += weight * offset
    history.deviation += weight * (abs(offset) - history.deviation)
    largest = max(abs(errors[FAST]), abs(errors[MEDIUM]), abs(slow), abs(errors[VALUE]))
    history.outliers += weight * ((largest > 8) - history.outliers)
    history.spikes += weight * ((abs(slow) > 4 and abs(history.last_slow) < 2) - history.spikes)
    history.skew += weight * ((errors[MEDIUM] < 0) - 0.5 - history.skew)
    history.last_slow = slow
    history.noise, history.burst = evidence.noise, evidence.burst
    for view in range(VIEWS):
        error = np.float32(clip(errors[view], LARGEST) * min(evidence.units[view], 1e30))
        for side, size in ((2 * view, error), (2 * view + 1, -error)):
            history.block[side] = max(history.block[side], size)
            history.recent[side] = max(history.recent[side] * FADING, size)
    if history.events % BLOCK == 0:
        _end_block(history)


@kernel
def _end_block(history: Precedents) -> None:
    block = history.events // BLOCK
    for side in range(2 * VIEWS):
        if block % 32 == 0:
            _forget_old_peaks(history.peaks[side], history.born[side], block)
        if block % 32 == 0 or history.waiting[side] > history.admission[side]:
            add_peak(history, side, history.waiting[side])
        history.waiting[side], history.block[side] = history.block[side], 0


@kernel
def add_peak(history: Precedents, side: int, size: float) -> None:
    peaks, born, place = history.peaks[side], history.born[side], PEAKS - 1
    if size > peaks[place]:
        while place > 0 and peaks[place - 1] < size:
            peaks[place], born[place] = peaks[place - 1], born[place - 1]
            place -= 1
        peaks[place], born[place] = size, history.events // BLOCK % 65_536
    history.admission[side] = peaks[PEAKS - 1]


@kernel
def _forget_old_peaks(peaks: Floats, born: Floats, block: int) -> None:
    kept = 0
    for place in range(PEAKS):
        if (block - born[place]) % 65_536 < MEMORY:
            peaks[kept], born[kept] = peaks[place], born[place]
            kept += 1
    # The peaks that would move up were never kept, so a short-lived guess stands in for them.
    for place in range(kept, PEAKS):
        peaks[place] = 0.95 * peaks[max(place - 1, 0)]
        born[place] = (block - MEMORY + 64) % 65_536


@kernel
def move(history: Precedents, level: float, ratio: float) -> None:
    """Carry the history over to a new level, at which the noise is `ratio` times as large."""
    shift, history.mean = abs(level - history.mean), level
    history.deviation *= ratio
    for index in range(2 * VIEWS):
        for place in range(PEAKS):
            # The errors of the shift itself are among the peaks, and they must not grow.
            peak = history.peaks[index, place]
            history.peaks[index, place] = min(peak * ratio, max(peak, shift), 1e30)


@kernel
def forget(history: Precedents) -> None:
    history.events, history.deviation = 0, 0.0
    history.outliers = history.spikes = history.skew = 0.0
    for index in range(2 * VIEWS):
        history.block[index] = history.waiting[index] = history.recent[index] = 0
        history.admission[index] = 0
        for place in range(PEAKS):
            history.peaks[index, place] = 0.0
