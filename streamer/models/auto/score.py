"""Stages 3 and 4: a small network weighs the evidence, and a table turns that into a p-value.

`scorer.json` holds both, and `python -m training` rebuilds it. The table gives the score that
simulated healthy series pass at each rate, for the worst of many kinds of series. A young series
knows its noise less well, and a coarse one has seen each time of day less often, so the table
goes by age and by interval.
"""

import math
from functools import cache
from importlib.resources import files
from typing import Annotated

import msgspec
import numpy as np

from streamer.compile.jit import kernel, vectorised
from streamer.events import Floats, Records
from streamer.models.auto.evidence import INPUT_NAMES, INPUTS
from streamer.structured import Record

UNITS = 32
INTERVALS = (60, 3600)  # In seconds.
AGES = (10, 50, 210, 930, 6000)  # In events.
P_VALUES = (2.5e-3, 1e-3, 3e-4, 5e-5, 1e-5, 1e-8)
LOG_INTERVALS, LOG_AGES, LOG_P_VALUES = map(np.log, (INTERVALS, AGES, P_VALUES))


class Weights(Record):
    hidden: Annotated[Floats, "f4", INPUTS + 1, UNITS]  # The last row has the units' biases.
    output: Annotated[Floats, "f4", UNITS]  # The weight of each hidden unit.
    direct: Annotated[Floats, "f4", INPUTS + 1]  # The weight of each input, and last a bias.
    scores: Annotated[Floats, len(INTERVALS), len(AGES), len(P_VALUES)]


def build(text: bytes) -> Records:
    """An array of one `Weights`, from the contents of a file like `scorer.json`."""
    fitted = msgspec.json.decode(text)
    if tuple(fitted["inputs"]) != INPUT_NAMES:
        raise ValueError("scorer.json was fitted to other inputs. Run `python -m training`.")
    return np.array([tuple(fitted[name] for name in Weights.dtype.names or ())], Weights.dtype)


@cache
def shipped() -> Records:
    return build((files(__package__) / "scorer.json").read_bytes())


@vectorised
def weigh(scorer: Weights, inputs: Floats) -> float:
    """The score, which is higher for an event that is more like the start of an incident."""
    total = scorer.direct[INPUTS]
    for index in range(INPUTS):
        total += inputs[index] * scorer.direct[index]
    active = np.float32(0)
    for unit in range(UNITS):
        given = scorer.hidden[INPUTS, unit]
        for index in range(INPUTS):
            given += inputs[index] * scorer.hidden[index, unit]
        active += (given + abs(given)) * scorer.output[unit]  # Twice max(given, 0).
    return float(total + active / 2)


@kernel
def p_value(scorer: Weights, score: float, age: float, interval: float) -> float:
    """Interpolate in the table, and carry its last slope on to higher scores."""
    row, older = _between(LOG_AGES, math.log(age + 1))
    _, coarser = _between(LOG_INTERVALS, math.log(interval + 1e-9))
    levels, low, high = LOG_P_VALUES, 0.0, 0.0
    for column in range(len(levels)):
        low, high = high, 0.0
        for page, weight in ((0, 1 - coarser), (1, coarser)):
            young, old = scorer.scores[page, row, column], scorer.scores[page, row + 1, column]
            high += weight * (young + older * (old - young))
        if column > 0 and (score < high or column == len(levels) - 1):
            slope = (levels[column] - levels[column - 1]) / (high - low)
            return math.exp(min(levels[column] + slope * (score - high), 0.0))
    return 1.0


@kernel
def _between(knots: Floats, at: float) -> tuple[int, float]:
    """The knot before this point, and how far the point is on the way to the next."""
    index = 0
    while index < len(knots) - 2 and knots[index + 1] < at:
        index += 1
    return index, min(max((at - knots[index]) / (knots[index + 1] - knots[index]), 0.0), 1.0)
