"""Fitting the score: a network with one hidden layer, on top of a weighted sum of the inputs."""

import re
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from streamer.events import Floats, Indices
from streamer.models.auto import score
from streamer.models.auto.evidence import INPUT_NAMES

MEMBERS, STEPS = 4, 200  # The score is the mean of a few small networks.
UNITS = score.UNITS // MEMBERS
DECAY = 0.003  # How hard the hidden layer is held to 0,
PULL = 0.06  # and the direct weights to PLAIN.
TAUGHT = 0.4  # The share of each label that comes from the plain sum.
SHARP = 2.0  # How quickly that verdict turns from no to yes.
MOST_BAGS = 5000  # Of one set. The rest are too ordinary to matter.
# The plain sum of the main comparisons, which is a fair detector by itself.
PLAIN = np.array(
    [
        0.15
        * bool(re.fullmatch(r"(fast|medium|slow|value): (size|peak (3|12|24)|same time)", name))
        for name in INPUT_NAMES
    ],
    np.float32,
)


class Lesson(NamedTuple):
    """The bags of one set of series, with a target and a weight for each."""

    inputs: Floats
    sizes: Indices
    targets: Floats
    weights: Floats


class Network(NamedTuple):
    hidden: Floats  # As in `streamer.models.auto.score.Weights`.
    output: Floats
    direct: Floats

    def score(self, inputs):
        sums = inputs @ self.hidden[:-1] + self.hidden[-1]
        return np.maximum(sums, 0) @ self.output + inputs @ self.direct[:-1] + self.direct[-1]


def lesson(members, weight, labelled=True):
    """The incidents of a labelled set weigh `weight` in all. In any other set each bag does.

    Those who label differ in what they call an incident, and a score that copies them closely does
    badly on other people's data. So each label is blended with the verdict of the plain sum, which
    calls as many bags incidents as the labels do.
    """
    inputs, sizes, labels = map(np.concatenate, zip(*members, strict=True))
    # A series with many incidents must not decide the fit alone.
    weights = np.concatenate(
        [
            np.full(len(bags.sizes), min(1.0, np.sqrt(10 / max(bags.labels.sum(), 1))))
            for bags in members
        ]
    )
    plain = np.maximum.reduceat(inputs @ PLAIN, np.cumsum(sizes) - sizes)
    order, targets = np.argsort(-plain), labels
    if labelled:
        weights /= weights @ labels
        border = plain[order[np.searchsorted(np.cumsum(weights[order]), 1)]]
        targets = (1 - TAUGHT) * labels + TAUGHT * expit(SHARP * (plain - border))
    kept = labels > 0
    kept[order[:MOST_BAGS]] = True
    return Lesson(
        inputs[np.repeat(kept, sizes)], sizes[kept], targets[kept], weight * weights[kept]
    )


def fit(lessons, seed, used=True):
    """The last lesson is the healthy one. `used` can mask inputs, to see what they earn."""
    inputs, sizes, targets, weights = map(np.concatenate, zip(*lessons, strict=True))
    centre = inputs[np.repeat(targets > 0.5, sizes)].mean(axis=0)
    inputs = np.column_stack([(inputs - centre) * used, np.ones(len(inputs))]).astype(np.float32)
    whole = Lesson(inputs, sizes, targets.astype(np.float32), weights.astype(np.float32))
    owners = np.repeat(np.arange(len(lessons)), [len(each.sizes) for each in lessons])
    rng, plain = np.random.default_rng(seed), np.append(PLAIN * used, 0).astype(np.float32)
    hidden, output, direct = zip(
        *(_descend(whole, owners, plain, rng) for _ in range(MEMBERS)), strict=True
    )
    hidden, direct = np.hstack(hidden), np.mean(direct, axis=0)
    for layer in (hidden.T, direct):  # Fold the centring into the biases.
        layer[..., :-1] *= used
        layer[..., -1] -= layer[..., :-1] @ centre
    return Network(hidden, np.concatenate(output) / MEMBERS, direct)


def _descend(whole, owners, plain, rng):
    """Adam, on a logistic loss of each bag's highest score that allows for wrong labels."""
    size, starts = len(plain), np.cumsum(whole.sizes) - whole.sizes
    # Each labelled set gets an offset of its own, since its labellers were more or less strict.
    start = [
        rng.normal(0, 0.1, (size, UNITS)),
        rng.normal(0, 0.1, UNITS),
        plain / 2,
        np.zeros(owners[-1] + 1),
    ]
    hidden, output, direct, offsets = parts = [part.astype(np.float32) for part in start]
    direct[-1] = -1
    means, squares = [0 * part for part in parts], [0 * part for part in parts]
    decayed = (np.arange(size) < size - 1).astype(np.float32)  # All but the biases.
    for step in range(1, STEPS + 1):
        if step % 20 == 1:
            scores = np.maximum(whole.inputs @ hidden, 0) @ output + whole.inputs @ direct
            highest = np.maximum.reduceat(scores, starts)
            is_highest = scores == np.repeat(highest, whole.sizes)
            rows = np.maximum.reduceat(np.arange(len(scores)) * is_highest, starts)
            active = (whole.targets > 0.01) | (highest > -5)
            inputs, targets = whole.inputs[rows[active]], whole.targets[active]
        units = np.maximum(inputs @ hidden, 0)
        p = expit(units @ output + inputs @ direct + offsets[owners[active]])
        loss = (1 - targets) / (1 - 0.9 * p) - targets / (0.9 * p + 0.02)
        outer = 0.9 * p * (1 - p) * loss * whole.weights[active]
        by_set = np.bincount(owners[active], outer, len(offsets))
        slopes = [
            inputs.T @ (outer[:, None] * output * (units > 0)) + DECAY * decayed[:, None] * hidden,
            units.T @ outer + DECAY * output,
            inputs.T @ outer + PULL * decayed * (direct - plain),
            np.append(by_set[:-1], 0) + 0.002 * offsets,
        ]
        pace = (0.032 - 0.03 * step / STEPS) / (1 - 0.9**step)
        for part, slope, mean, square in zip(parts, slopes, means, squares, strict=True):
            mean += 0.1 * (slope - mean)
            square += 0.01 * (slope**2 - square)
            part -= pace * mean / (np.sqrt(square / (1 - 0.99**step)) + 1e-7)
    return hidden, output, direct
