"""From a series to the score's inputs, by the same kernels that the detector runs."""

from functools import cache
from typing import NamedTuple

import numpy as np

from streamer.compile.jit import entry
from streamer.config.model import ModelSettings
from streamer.detector.scoring.pace import Pace, keep_pace
from streamer.evaluation.scores import AFTER, BEFORE, BLOCK, probation
from streamer.events import Floats, Indices
from streamer.models.auto import evidence
from streamer.models.auto.evidence import INPUTS
from streamer.models.auto.forecasting.prediction import age_of
from streamer.models.auto.model import Auto
from streamer.models.auto.state import Memory, Shared, Tools, is_constant, is_ready
from streamer.models.base import Event
from streamer.models.kde.model import CAUTION, bench

MOST_OF_INCIDENT, MOST_OF_BLOCK = 24, 3  # The rows of a bag that are kept.


class Bags(NamedTuple):
    """Events in groups: each labelled incident, and each block of rows outside them.

    An incident is found if any of its events is flagged, so a bag counts by its highest score.
    """

    inputs: Floats  # A row per event, bag after bag.
    sizes: Indices
    labels: Floats  # 1 for an incident.


@entry
def _run(model, paces, times, values, ages, rows, inputs):
    memory, scratch, found = model.state[0], model.tools.shared[0], 0
    for row in range(len(values)):
        steps = keep_pace(paces[0], times[row], row == 0)
        event = Event(values[row], times[row], values[:0], paces[0].interval, steps)
        model.prepare(0, event)
        ages[row] = age_of(memory.forecaster)
        if is_ready(memory, event) and not is_constant(memory):
            evidence.measure(memory.history, scratch.forecast, event.value, scratch.evidence)
            if evidence.stands_out(memory.history, scratch.forecast, scratch.evidence):
                evidence.gather(
                    memory.history, memory.forecaster, scratch.forecast, scratch.evidence
                )
                for column in range(INPUTS):
                    inputs[found, column] = scratch.evidence.inputs[column]
                rows[found] = row
                found += 1
        model.learn(0, event, False)
    return found


@cache
def _tools():
    return Tools(bench(ModelSettings(), CAUTION), np.zeros(1, Shared.dtype))


def standing_out(series):
    """The rows that the detector would score, their inputs, and the age at every row."""
    size = len(series.values)
    model = Auto(_tools(), np.zeros(1, Memory.dtype), np.zeros((1, ModelSettings.window)))
    rows, inputs = np.empty(size, np.int64), np.empty((size, INPUTS), np.float32)
    ages = np.empty(size)
    found = _run(model, np.zeros(1, Pace.dtype), series.times, series.values, ages, rows, inputs)
    return rows[:found].copy(), inputs[:found].copy(), ages


def bags(series, plain):
    """Each bag keeps its most striking rows, as ranked by the weights in `plain`."""
    rows, inputs, _ = standing_out(series)
    judged = rows >= probation(len(series.values))
    rows, inputs = rows[judged], inputs[judged]
    numbers = np.arange(len(series.values)) // BLOCK
    for number, (first, last) in enumerate(series.ranges):
        numbers[max(first - BEFORE, 0) : last + AFTER + 1] = -1 - number
    order = np.lexsort((-inputs @ plain, numbers[rows]))
    numbers, starts, sizes = np.unique(numbers[rows][order], return_index=True, return_counts=True)
    kept = np.minimum(sizes, np.where(numbers < 0, MOST_OF_INCIDENT, MOST_OF_BLOCK))
    chosen = np.arange(len(order)) < np.repeat(starts + kept, sizes)
    return Bags(inputs[order][chosen], kept, 1.0 * (numbers < 0))
