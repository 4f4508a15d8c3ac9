"""The score that healthy series pass at each rate, by their age."""

from itertools import cycle, pairwise
from typing import NamedTuple

import numpy as np

from streamer.events import Floats
from streamer.models.auto.score import AGES, INTERVALS, P_VALUES
from training import healthy
from training.examples import standing_out
from training.network import PLAIN

EDGES = (8, 30, 100, 400, 2000, 20_000)  # Of the band of events around each of the AGES.
KEPT = 0.012  # The share of events that is kept, which is far more than any score passes.
# The share of the allowed rate that each band may use. It leaves room for the simulation's own
# error and for kinds that are not simulated, which differ most in young series.
MARGINS = (0.6, 0.6, 0.8, 0.88, 0.88)
# The fit balances the kinds near the default threshold. At looser ones, a mature kind that is not
# simulated may stray further, so they get more room.
LOOSE = np.where(np.outer(np.array(AGES) > 500, np.array(P_VALUES[:-1]) > 5e-4), 0.8, 1.0)
STEEPER = 1.15  # The extrapolation leans to the safe side.


class Band(NamedTuple):
    """The simulated events of one kind of series, at one interval and in one band of ages."""

    allowance: float  # At a p-value of p, p times this many of them may be flagged.
    inputs: Floats  # Of the most striking ones.


def simulate(rng, events):
    """A `Band` for each kind, interval and age, in that order."""
    simulated = []
    for name, (allowed, draw) in healthy.KINDS.items():
        for interval in INTERVALS:
            # The finer series get a larger rhythm, so that it climbs steeply from event to event.
            swing = (90.0 if interval < 600 else 15.0) * ("rhythm" in name)
            lengths = []
            for young, old in reversed(list(pairwise(EDGES))):
                # The longer series have passed through this band too.
                lengths += [old] * max(events // max(old - young, 70) - len(lengths), 0)
            counts, ages, inputs = 0, [], []
            for size in lengths:
                rows, found, all_ages = standing_out(
                    healthy.series(draw(rng, size), interval, swing)
                )
                # A rhythm that takes over makes a series young again. Its calm first events, which
                # the other kinds cover, would hide how restless that second youth is.
                all_ages[: EDGES[1] * bool(swing)] = 0
                counts += np.histogram(all_ages, EDGES)[0]
                ages.append(all_ages[rows])
                inputs.append(found)
            numbers, inputs = np.digitize(np.concatenate(ages), EDGES) - 1, np.concatenate(inputs)
            for number, count in enumerate(counts):
                own = inputs[numbers == number]
                striking = own[np.argsort(-own @ PLAIN)[: int(KEPT * count)]]
                simulated.append(Band(MARGINS[number] * allowed * count, striking))
    return simulated


def table(network, simulated):
    """By interval and age: the highest score that any kind needs for each p-value."""
    by_kind = [
        _scores(network.score(band.inputs), band.allowance * loose)
        for band, loose in zip(simulated, cycle(LOOSE))
    ]
    needed = np.reshape(by_kind, (-1, len(INTERVALS), len(AGES), len(P_VALUES) - 1)).max(axis=0)
    # Simulation is noisy at the smallest rate, so the slope comes from further back.
    slope = (needed[..., -2] - needed[..., 0]) / np.log(P_VALUES[0] / P_VALUES[-3])
    far = needed[..., -1] + STEEPER * slope * np.log(P_VALUES[-2] / P_VALUES[-1])
    return np.dstack([needed, far]) + 1e-3 * np.arange(len(P_VALUES))


def _scores(scores, events):
    scores = np.append(scores, -20.0)  # It stands for the events that are not scored at all.
    ranks = np.minimum((events * np.array(P_VALUES[:-1])).astype(int), len(scores) - 1)
    return np.sort(scores)[::-1][ranks]
