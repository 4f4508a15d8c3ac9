"""The fleet's budget: false pages from healthy series, and how soon a real shift pages."""

from collections.abc import Iterator

import numpy as np

from benchmarks.support.measure import ResultTable
from streamer import Detector
from streamer.events import Batch
from tests.families import DAY, FAMILIES, MINUTE, START, sample

HOUR = 3600.0
SHIFTED = 200  # further series, of normal noise that ends with a shift
SIGMAS, EVENTS = 10, 10


def hours(size: int, days: float) -> Iterator[Batch]:
    """Series of every family, each at its own interval, an hour of one family at a time."""
    groups = []
    for seed, (name, family) in enumerate(FAMILIES.items()):
        keys = [f"{name} {index}" for index in range(seed, size, len(FAMILIES))]
        length = int(days * DAY / family.step)
        groups.append((keys, family.step, sample(family, len(keys), length, seed)))
    for start in np.arange(0, days * DAY, HOUR):
        for keys, step, values in groups:
            part = values[:, int(start / step) : int((start + HOUR) / step)]
            yield as_batch(keys, START + start, step, part)


def as_batch(keys: list[str], start: float, step: float, values: np.ndarray) -> Batch:
    length = values.shape[1]
    return Batch(
        keys * length, np.repeat(start + step * np.arange(length), len(keys)), values.T.ravel()
    )


def pages(detector: Detector, batch: Batch) -> dict[str, str]:
    """The key of each incident that is a page."""
    alerts = detector.feed(batch).alerts
    return {alert.incident: alert.key for alert in alerts if alert.severity == "page"}


def simulate(size: int, days: float, model: str) -> tuple[int, float]:
    """The false pages, and the share of shifts that page in time."""
    detector, false = Detector(model=model, publish="incidents"), {}
    for batch in hours(size, days):
        false |= pages(detector, batch)
    keys = [f"shifted {index}" for index in range(SHIFTED)]
    values = np.random.default_rng(size).normal(100, 1, (SHIFTED, 2000 + EVENTS))
    detector.feed(as_batch(keys, START, MINUTE, values[:, :2000]))
    shifts = as_batch(keys, START + 2000 * MINUTE, MINUTE, values[:, 2000:] + SIGMAS)
    return len(false), len(set(pages(detector, shifts).values())) / SHIFTED


def main(quick: bool = False, model: str = "auto") -> None:
    table = ResultTable("One false page a day, on healthy fleets of mixed series")
    for size, days in [(200, 2)] if quick else [(1000, 14), (10_000, 4)]:
        false, found = simulate(size, days, model)
        table.add(f"{size:,} series: false pages in {days} days", false, days, "pages", "<= 2")
        measure = f"{size:,} series: {SIGMAS}σ shifts that page within {EVENTS} events"
        table.add(measure, 100 * found, 100, "%", ">= 0.9")


if __name__ == "__main__":
    main()
