"""The score that healthy series pass at each rate, by their age."""

from itertools import pairwise

import numpy as np

from streamer.models.auto.score import AGES, INTERVALS, P_VALUES
from training import healthy
from training.examples import standing_out
from training.network import PLAIN

EDGES = (8, 30, 100, 400, 2000, 20_000)  # Of the band of events around each of the AGES.
KEPT = 0.015  # The share of events that is kept, which is far more than any score passes.
# The share of the allowed rate that each band may use. It leaves room for the simulation's own
# error and for kinds that are not simulated, which differ most in young series.
MARGINS = (0.6, 0.65, 0.95, 0.95, 0.95)
# True rates bulge above the table's straight line between its first two p-values.
LOOSEST = (0.7, 1, 1, 1)
STEEPER = 1.15  # The extrapolation leans to the safe side.


def simulate(rng, events):
    """For each kind and interval: its allowed rate, and each band's events and notable inputs."""
    simulated = []
    for name, (allowed, draw) in healthy.KINDS.items():
        for interval in INTERVALS:
            # The finer series get a larger rhythm, so that it climbs steeply from event to event.
            swing = (60.0 if interval < 600 else 15.0) * ("rhythm" in name)
            lengths = []
            for young, old in reversed(list(pairwise(EDGES))):
                # The longer series have passed through this band too.
                lengths += [old] * max(events // max(old - young, 70) - len(lengths), 0)
            counts, ages, inputs = 0, [], []
            for size in lengths:
                rows, found, all_ages = standing_out(
                    healthy.series(draw(rng, size), interval, swing)
                )
                counts += np.histogram(all_ages, EDGES)[0]
                ages.append(all_ages[rows])
                inputs.append(found)
            numbers, inputs = np.digitize(np.concatenate(ages), EDGES) - 1, np.concatenate(inputs)
            bands = []
            for number, count in enumerate(counts):
                own = inputs[numbers == number]
                bands.append((count, own[np.argsort(-own @ PLAIN)[: int(KEPT * count)]]))
            simulated.append((allowed, bands))
    return simulated


def table(network, simulated):
    """By interval and age: the highest score that any kind needs for each p-value."""
    by_kind = [
        _scores(network.score(inputs), margin * allowed * count)
        for allowed, bands in simulated
        for margin, (count, inputs) in zip(MARGINS, bands, strict=True)
    ]
    needed = np.reshape(by_kind, (-1, len(INTERVALS), len(AGES), len(P_VALUES) - 1)).max(axis=0)
    # Simulation is noisy at the smallest rate, so the slope comes from further back.
    slope = (needed[..., 2] - needed[..., 0]) / np.log(P_VALUES[0] / P_VALUES[2])
    far = needed[..., 3] + STEEPER * slope * np.log(P_VALUES[3] / P_VALUES[4])
    return np.dstack([needed, far]) + 1e-3 * np.arange(len(P_VALUES))


def _scores(scores, events):
    scores = np.append(scores, -20.0)  # It stands for the events that are not scored at all.
    ranks = np.minimum((events * np.array(P_VALUES[:-1]) * LOOSEST).astype(int), len(scores) - 1)
    return np.sort(scores)[::-1][ranks]
