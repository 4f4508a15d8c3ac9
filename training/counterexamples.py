"""The healthy events that the score ranks highest, which the next fit learns to rank lower.

The threshold is set by whichever kind of healthy series passes it most often. So the score finds
the most when every kind uses up about the same share of its allowance. Each round of fitting
therefore gives more weight to the kinds that came nearest to their limit in the last.
"""

import numpy as np

from streamer.models.auto.score import AGES, INTERVALS
from training.network import Lesson

RATE = 1.2e-4  # The p-value at which the kinds are compared, which is between the usual defaults.
# A young real series is far less steady than a simulated one. A score that is fitted closely to the
# young simulated ones flags it too often, so they weigh little.
BY_AGE = (0.005, 0.005, 0.02, 0.12, 0.26)
DEPTH, MOST = 2.0, 300  # A band gives this many times the events that it may flag, up to a limit.


class Counterexamples:
    def __init__(self, simulated):
        self.bands = simulated
        self.shape = (-1, len(INTERVALS), len(AGES))
        # Some kinds hardly ever have a certain age, and a single event of theirs must not rule.
        self.allowed = np.array([max(RATE * band.allowance, 1) for band in simulated])
        self.pressure = np.ones(len(simulated)).reshape(self.shape)
        self.pressure /= len(self.pressure)
        self.chosen = [np.zeros(0, int) for _ in simulated]

    def lesson(self, score, weight):
        """For the next fit, given the last one's `score` function."""
        scores = [score(band.inputs) for band in self.bands]
        orders = [_highest(own, 4 * MOST) for own in scores]
        if any(map(len, self.chosen)):  # The first score is only the plain sum, and no fit.
            self._press([own[order] for own, order in zip(scores, orders, strict=True)])
        # Earlier rounds' events stay, or the fit would swing from one weak spot to another.
        self.chosen = [
            np.union1d(chosen, order[: int(min(DEPTH * allowed, MOST))])
            for chosen, order, allowed in zip(self.chosen, orders, self.allowed, strict=True)
        ]
        inputs = np.concatenate(
            [band.inputs[chosen] for band, chosen in zip(self.bands, self.chosen, strict=True)]
        )
        each = (self.pressure * BY_AGE).ravel() / self.allowed
        weights = np.repeat(each * weight, [len(chosen) for chosen in self.chosen])
        return Lesson(inputs, np.ones(len(inputs), int), np.zeros(len(inputs)), weights)

    def _press(self, descending):
        """Shift the weight at each age towards the kinds that set its threshold."""
        own = [
            scores[int(allowed)] if len(scores) > allowed else -np.inf
            for scores, allowed in zip(descending, self.allowed, strict=True)
        ]
        own = np.reshape(own, self.shape)
        thresholds = np.broadcast_to(own.max(axis=0), own.shape).ravel()
        passed = [(scores > at).sum() for scores, at in zip(descending, thresholds, strict=True)]
        used = (passed / self.allowed).reshape(self.shape)
        self.pressure *= 0.1 + used
        self.pressure /= self.pressure.sum(axis=0)


def _highest(scores, count):
    """The places of the highest scores, in descending order of score."""
    places = np.argpartition(-scores, min(count, len(scores) - 1))[:count]
    return places[np.argsort(-scores[places])]
