"""From labelled series to the contents of `scorer.json`."""

import json

import numpy as np

from streamer.models.auto.evidence import INPUT_NAMES
from training import calibration, corpus, healthy, network, planted
from training.counterexamples import Counterexamples
from training.examples import bags

# Each labelled set weighs 1.
COPY_WEIGHT = 0.5  # Of a set's short copies.
PLANTED_WEIGHT = 12.0  # More finds smaller faults in clean noise, and fewer in real series.
VARIETY_WEIGHT = 0.004  # Of one simulated bag.
HARDEST_WEIGHT = 4.0  # Of the healthy events that score highest,
ROUNDS = 4  # which are sought again after each of this many fits.


class Recipe:
    """Holds the evidence of every series, so that fits to different parts of it are quick."""

    def __init__(self, sets, seed=0, events=2_500_000):
        """`events` are simulated for each kind of healthy series, interval and band of ages."""
        rng, self.seed = np.random.default_rng(seed), seed
        self.own, self.copies = {}, {}
        for name, members in sets.items():
            self.own[name] = [bags(series, network.PLAIN) for series in members]
            self.copies[name] = [
                [bags(copy, network.PLAIN) for copy in corpus.copies(series, rng)]
                for series in members
            ]
        self.variety = [bags(series, network.PLAIN) for series in healthy.variety(rng)]
        self.planted = [bags(series, network.PLAIN) for series in planted.draw_many(rng)]
        self.simulated = calibration.simulate(rng, events)

    def fit(self, include=lambda name, number: True, used=True):
        """Fit to the series that `include` accepts, by their set's name and their place in it."""
        chosen = {
            name: numbers
            for name, members in self.own.items()
            if (numbers := [number for number in range(len(members)) if include(name, number)])
        }
        share, lessons = 1 / (len(chosen) + 1), []
        for name, numbers in chosen.items():
            own = [self.own[name][number] for number in numbers]
            copies = [copy for number in numbers for copy in self.copies[name][number]]
            lessons += [network.lesson(own, share), network.lesson(copies, share * COPY_WEIGHT)]
        lessons.append(network.lesson(self.planted, share * PLANTED_WEIGHT))
        variety = network.healthy_lesson(self.variety, share * VARIETY_WEIGHT)
        hardest, score = Counterexamples(self.simulated), lambda inputs: inputs @ network.PLAIN
        # The early rounds only find the hardest events, for which a rougher fit will do.
        for members in (2,) * ROUNDS + (network.MEMBERS,):
            both = network.join([variety, hardest.lesson(score, share * HARDEST_WEIGHT)])
            fitted = network.fit([*lessons, both], self.seed, used, members)
            score = fitted.score
        arrays = fitted._asdict() | {"scores": calibration.table(fitted, self.simulated)}
        entries = {"fitted_to": [corpus.CREDITS[name] for name in chosen], "inputs": INPUT_NAMES}
        entries |= {name: array.astype(float).round(4).tolist() for name, array in arrays.items()}
        lines = ",\n".join(f'"{name}": {json.dumps(value)}' for name, value in entries.items())
        return ("{\n" + lines.replace("], [", "],\n  [") + "\n}\n").encode()
