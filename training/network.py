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
PULL = 0.25  # and the direct weights to PLAIN.
ALIKE = 0.005  # How hard each labelled set's own offset is held to 0.
TAUGHT = 0.55  # The share of each label that comes from the plain sum.
SHARP = 2.0  # How quickly that verdict turns from no to yes.
MOST_BAGS = 4000  # Of one set. The rest are too ordinary to matter.
# The plain sum of the main comparisons, which is a fair detector by itself.
PLAIN = np.array(
    [
        0.24 * bool(re.fullmatch(r"(fast|medium|slow|value): peak (3|12|24)", name))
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


def lesson(members, weight):
    """From the bags of a set of series, whose incidents weigh `weight` in all.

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
    plain = _plain(inputs, sizes)
    order, weights = np.argsort(-plain), weights / (weights @ labels)
    border = plain[order[np.searchsorted(np.cumsum(weights[order]), 1)]]
    targets = (1 - TAUGHT) * labels + TAUGHT * expit(SHARP * (plain - border))
    return _most_striking(Lesson(inputs, sizes, targets, weight * weights), order, labels > 0)


def healthy_lesson(members, weight):
    """From the bags of healthy series, each of which weighs `weight`."""
    inputs, sizes, labels = map(np.concatenate, zip(*members, strict=True))
    whole = Lesson(inputs, sizes, labels, np.full(len(sizes), weight))
    return _most_striking(whole, np.argsort(-_plain(inputs, sizes)), labels > 0)


def _plain(inputs, sizes):
    return np.maximum.reduceat(inputs @ PLAIN, np.cumsum(sizes) - sizes)


def _most_striking(whole, order, kept):
    kept[order[:MOST_BAGS]] = True
    return Lesson(whole.inputs[np.repeat(kept, whole.sizes)], *(part[kept] for part in whole[1:]))


def join(lessons):
    return Lesson(*map(np.concatenate, zip(*lessons, strict=True)))


def fit(lessons, seed, used=True, members=MEMBERS):
    """The last lesson is the healthy one. `used` can mask inputs, to see what they earn."""
    inputs, sizes, targets, weights = join(lessons)
    centre = inputs[np.repeat(targets > 0.5, sizes)].mean(axis=0)
    inputs = np.column_stack([(inputs - centre) * used, np.ones(len(inputs))]).astype(np.float32)
    whole = Lesson(inputs, sizes, targets.astype(np.float32), weights.astype(np.float32))
    owners = np.repeat(np.arange(len(lessons)), [len(each.sizes) for each in lessons])
    rng, plain = np.random.default_rng(seed), np.append(PLAIN * used, 0).astype(np.float32)
    hidden, output, direct = zip(
        *(_descend(whole, owners, plain, rng) for _ in range(members)), strict=True
    )
    hidden, direct = np.hstack(hidden), np.mean(direct, axis=0)
    for layer in (hidden.T, direct):  # Fold the centring into the biases.
        layer[..., :-1] *= used
        layer[..., -1] -= layer[..., :-1] @ centre
    return Network(hidden, np.concatenate(output) / members, direct)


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
            active = (whole.targets > 0.01) | (highest + offsets[owners] > -4)
            inputs, targets = whole.inputs[rows[active]], whole.targets[active]
            weights, sets = whole.weights[active], owners[active]
        units = np.maximum(inputs @ hidden, 0)
        p = expit(units @ output + inputs @ direct + offsets[sets])
        loss = (1 - targets) / (1 - 0.9 * p) - targets / (0.9 * p + 0.02)
        outer = 0.9 * p * (1 - p) * loss * weights
        by_set = np.bincount(sets, outer, len(offsets))
        slopes = [
            inputs.T @ (outer[:, None] * output * (units > 0)) + DECAY * decayed[:, None] * hidden,
            units.T @ outer + DECAY * output,
            inputs.T @ outer + PULL * decayed * (direct - plain),
            np.append(by_set[:-1], 0) + ALIKE * offsets,
        ]
        pace = (0.032 - 0.03 * step / STEPS) / (1 - 0.9**step)
        for part, slope, mean, square in zip(parts, slopes, means, squares, strict=True):
            mean += 0.1 * (slope - mean)
            square += 0.01 * (slope**2 - square)
            part -= pace * mean / (np.sqrt(square / (1 - 0.99**step)) + 1e-7)
    return hidden, output, direct
