"""Stage 2: how the event's errors compare with the series' own past.

The event is looked at in a few *views*, each of which gives a signed error. An error is compared
with its usual size, with the largest of the past (its *peaks*), and with those at this time on
earlier days. Each comparison is the logarithm of a ratio, so the
results have no unit, and mean the same for any series.
"""

import math
from typing import Annotated

import numpy as np

from streamer.compile.jit import kernel, vectorised
from streamer.events import Floats
from streamer.models.auto.forecast import FAST, MEDIUM, SLOW, Forecast, Forecaster, age_of, error_of
from streamer.models.base import DAY, HOUR, clip
from streamer.structured import Record

# The first three views are the forecast's horizons. "value" is the distance from the long-run mean,
# and "mean" is a mean of the latest slow errors.
VIEW_NAMES = ("fast", "medium", "slow", "value", "mean")
VALUE, MEAN = 3, 4
VIEWS = len(VIEW_NAMES)
COMPARISONS = ("size", "peak 1", "peak 3", "peak 12", "peak 24", "same time")
# What kind of series it is. These tell a heavy tail from a light one with a fault in it.
CONTEXT = ("age", "repeats", "outliers", "spikes", "skew", "rise", "slow over fast", "factor")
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
HALF_HOURS = 48
FADING = np.float32(0.97)
MEAN_SPAN = 12
LEAST_ERROR = 2.0  # A value this near its forecast, in usual errors, is not scored.
LARGEST = 1e3  # In usual errors. A larger error is no stronger evidence.
PerSide = Annotated[Floats, "f4", 2 * VIEWS]


class Precedents(Record):
    events: int
    mean: float  # Of the values, as is the mean distance from it.
    deviation: float
    last_slow: float
    mean_slow: float
    outliers: float  # The share of errors that are very large.
    spikes: float  # The share of large errors that came out of the blue.
    skew: float  # The share of errors that are below zero, less a half.
    half_hour: int  # The one under way, and the one before it, counted from the epoch.
    half_hour_before: int
    # The arrays hold sizes of errors in the series' own units, for each view's rises and drops.
    block: PerSide  # The largest of this block,
    waiting: PerSide  # and of the last, which may be the start of an incident.
    recent: PerSide  # The largest of late, which fades with each event.
    this_half_hour: PerSide
    last_half_hour: PerSide
    admission: PerSide  # The least of the peaks.
    peaks: Annotated[Floats, "f4", 2 * VIEWS, PEAKS]  # In descending order.
    born: Annotated[Floats, "u2", 2 * VIEWS, PEAKS]  # The block of each peak.
    by_time: Annotated[Floats, "f4", HALF_HOURS, 2 * VIEWS]


class Evidence(Record):
    """For one value. It is not stored."""

    value: float  # NaN until one has been measured against the present forecast.
    errors: Annotated[Floats, VIEWS]  # In usual errors,
    units: Annotated[Floats, VIEWS]  # each of which is this large at a time of ordinary noise.
    mean_slow: float
    sizes: PerSide
    inputs: Annotated[Floats, "f4", INPUTS]


@kernel
def measure(history: Precedents, forecast: Forecast, value: float, out: Evidence) -> None:
    """Work out the error in each view."""
    if value == out.value:
        return
    errors, units, out.value = out.errors, out.units, value
    for index in range(3):
        errors[index], units[index] = (
            error_of(forecast, index, value),
            forecast.units[index] / forecast.factor,
        )
    units[MEAN] = units[SLOW]
    units[VALUE] = max(history.deviation, units[SLOW])
    slow = errors[SLOW]
    mean = history.mean if history.events else forecast.values[SLOW]
    errors[VALUE] = clip((value - mean) / units[VALUE], 1e150) if slow else 0.0
    out.mean_slow = history.mean_slow + (clip(slow, 8.0) - history.mean_slow) / MEAN_SPAN
    errors[MEAN] = agreed(slow, out.mean_slow)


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
def gather(
    history: Precedents, state: Forecaster, forecast: Forecast, clock: float, out: Evidence
) -> None:
    """Fill in the score's inputs, for the errors that `measure` has found."""
    inputs, blocks = out.inputs, max(history.events // BLOCK - 1, 0)
    half_hour = math.floor(clock / (HOUR / 2)) % HALF_HOURS
    for view in range(VIEWS):
        side, at, unit = _side(out, view), view * PER_VIEW, out.units[view]
        size, peaks = 1 + min(abs(out.errors[view]), LARGEST), history.peaks[side]
        # A young series has few peaks, so it goes by the rank that is as far down its own list.
        third, same_time = peaks[min(2, blocks // 4)], 0.0
        for near in range(half_hour - 1, half_hour + 2):
            same_time = max(same_time, history.by_time[near % HALF_HOURS, side])
        inputs[at] = size
        inputs[at + 1] = size / (1 + peaks[0] / unit)
        inputs[at + 2] = size / (1 + third / unit)
        inputs[at + 3] = size / (1 + peaks[min(11, blocks // 2)] / unit)
        inputs[at + 4] = size / (1 + peaks[min(23, blocks * 3 // 4)] / unit)
        has_day = clock - state.start > DAY + HOUR
        inputs[at + 5] = size / (1 + (same_time if has_day else third) / unit)
    at, way = VIEWS * PER_VIEW, 1.0 if out.errors[forecast.lead] > 0 else -1.0
    inputs[at] = min(age_of(state), 10_000) / 1000
    inputs[at + 1] = 1 + 2 * state.steps.repeats
    inputs[at + 2] = 1 + 100 * history.outliers
    inputs[at + 3] = 1 + 100 * history.spikes
    inputs[at + 4] = (1 + way * history.skew) ** 4
    inputs[at + 5] = 1.25 + 0.75 * way
    inputs[at + 6] = forecast.units[SLOW] / forecast.units[FAST]
    inputs[at + 7] = forecast.factor
    inputs[at + 8] = inputs[at + 9] = 0.0
    for view in range(VIEWS):
        inputs[at + 8] = max(inputs[at + 8], inputs[view * PER_VIEW + 1])
        inputs[at + 9] = max(inputs[at + 9], inputs[view * PER_VIEW + 2])
    _take_logarithms(inputs)


@vectorised
def _take_logarithms(ratios: Floats) -> None:
    """To within 1e-5, in arithmetic that vectorises where a call to libm does not."""
    for index in range(INPUTS):
        root = np.fmin(np.fmax(ratios[index], np.float32(0.01)), np.float32(LARGEST))
        root = np.sqrt(np.sqrt(np.sqrt(np.sqrt(root))))
        x = (root - np.float32(1)) / (root + np.float32(1))
        ratios[index] = 32 * x * (1 + x * x * (1 / 3 + x * x * (1 / 5 + x * x / 7)))


@kernel
def _side(evidence: Evidence, view: int) -> int:
    return 2 * view + int(evidence.errors[view] < 0)


@kernel
def remember(
    history: Precedents, forecast: Forecast, clock: float, value: float, evidence: Evidence
) -> None:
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
    history.last_slow, history.mean_slow = slow, evidence.mean_slow

    half_hour = math.floor(clock / (HOUR / 2))
    if half_hour != history.half_hour:
        _end_half_hour(history, half_hour)
    for view in range(VIEWS):
        size = clip(errors[view], LARGEST) * min(evidence.units[view], 1e30)
        evidence.sizes[2 * view], evidence.sizes[2 * view + 1] = size, -size
    _note_largest(history, evidence.sizes)
    if history.events % BLOCK == 0:
        _end_block(history)


@vectorised
def _note_largest(history: Precedents, sizes: Floats) -> None:
    for side in range(2 * VIEWS):
        history.block[side] = max(history.block[side], sizes[side])
    for side in range(2 * VIEWS):
        history.this_half_hour[side] = max(history.this_half_hour[side], sizes[side])
    for side in range(2 * VIEWS):
        history.recent[side] = max(history.recent[side] * FADING, sizes[side])


@kernel
def _end_half_hour(history: Precedents, following: int) -> None:
    """A half hour is filed once the next is over, so that it is a precedent for later days only."""
    filed = history.by_time[history.half_hour_before % HALF_HOURS]
    for side in range(2 * VIEWS):
        filed[side] = max(0.85 * filed[side], history.last_half_hour[side])
        history.last_half_hour[side], history.this_half_hour[side] = history.this_half_hour[side], 0
    history.half_hour_before, history.half_hour = history.half_hour, following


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
    history.mean, history.mean_slow = level, 0.0
    history.deviation *= ratio
    for index in range(2 * VIEWS):
        for place in range(PEAKS):
            history.peaks[index, place] = min(history.peaks[index, place] * ratio, 1e30)


@kernel
def forget(history: Precedents) -> None:
    history.events, history.deviation = 0, 0.0
    history.outliers = history.spikes = history.skew = 0.0
    for index in range(2 * VIEWS):
        history.block[index] = history.waiting[index] = history.recent[index] = 0
        history.this_half_hour[index] = history.last_half_hour[index] = history.admission[index] = 0
        for place in range(PEAKS):
            history.peaks[index, place] = 0.0
        for half_hour in range(HALF_HOURS):
            history.by_time[half_hour, index] = 0.0
