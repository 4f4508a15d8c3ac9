"""`Detector.process` beside other streaming detectors, and how it scales."""

import argparse
import os

import numpy as np
from krcf import RandomCutForest
from river import anomaly

from benchmarks.support.measure import ResultTable, rate
from streamer import Detector
from tests.families import MINUTE, START

BATCH = 100_000


class SyntheticFleet:
    """Series with a daily rhythm and skewed noise, whose events come in no fixed order."""

    def __init__(self, series, warm, model="auto", skewed=False):
        self.rng, self.detector = np.random.default_rng(series), Detector(model=model)
        self.names = np.array([f"series-{index}" for index in range(series)], object)
        weights = 1 / np.arange(1, series + 1) if skewed else np.ones(series)
        self.weights, self.sent = weights / weights.sum(), 0
        while self.sent < series * warm:
            self.detector.process(*self.batch(BATCH))

    def batch(self, size, faulty=0.0):
        times = START + (self.sent + np.arange(size)) * MINUTE / len(self.names)
        values = 50 + 5 * np.sin(times * 2 * np.pi / 86_400) + self.rng.gamma(4, 1, size)
        values *= np.where(self.rng.random(size) < faulty, 1e3, 1)
        self.sent += size
        return self.rng.choice(self.names, size, p=self.weights).tolist(), times, values

    def rate(self, faulty=0.0):
        batches = iter([self.batch(BATCH, faulty) for _ in range(3)])
        return rate(lambda: self.detector.process(*next(batches)), BATCH)

    def single_rate(self):
        keys, times, values = self.batch(60_000)
        events = zip(keys, times.tolist(), values.tolist(), strict=True)

        def run():
            for _, (key, time, value) in zip(range(20_000), events, strict=False):
                self.detector.process([key], [time], [value])

        return rate(run, 20_000)


def peer_rates(count):
    """Each has one warm series, which spares it the cache misses of a fleet."""
    values = (50 + np.random.default_rng(0).gamma(4, 1, count)).tolist()
    trees = anomaly.HalfSpaceTrees(limits={"value": (40, 80)}, seed=0)
    forest = RandomCutForest({"dimensions": 1, "shingle_size": 4, "num_trees": 30})

    def run_trees():
        for value in values:
            trees.score_one({"value": value})
            trees.learn_one({"value": value})

    def run_forest():
        for value in values:
            forest.score([value])
            forest.update([value])

    return rate(run_trees, count), rate(run_forest, count)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="Too small for its figures to count.")
    scale = 100 if parser.parse_args().quick else 1
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    fleet = SyntheticFleet(10_000 // scale, 1600)
    memory = fleet.detector.memory() / len(fleet.names) / 1024

    table = ResultTable("Detector.process")
    quiet, (trees, forest) = fleet.rate(), peer_rates(10_000 // scale)
    table.add("10,000 series, to River's HalfSpaceTrees", quiet, trees, "events/s", ">= 10")
    table.add("10,000 series, to Random Cut Forest", quiet, forest, "events/s", ">= 10")
    table.add("10% of events faulty, to none", fleet.rate(0.1), quiet, "events/s")
    table.add("Memory of a warm series, to 20 KiB", memory, 20, "KiB", "<= 1")
    for model, target in [("kde", ">= 2"), ("auto", ""), ("normal", "")]:
        single = SyntheticFleet(100, 1000, model).single_rate()
        table.add(f"One event a call with {model}, to the trees", single, trees, "events/s", target)
    for series, warm, skewed in [
        (1, 1600, 0),
        (1000, 1600, 0),
        (100_000, 200, 0),
        (100_000, 200, 1),
    ]:
        ours = SyntheticFleet(-(-series // scale), warm, skewed=skewed).rate()
        name = f"{series:,} series{', skewed' * skewed}, to the trees"
        table.add(name, ours, trees, "events/s")


if __name__ == "__main__":
    main()
