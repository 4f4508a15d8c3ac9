"""The detector, through its Python interface."""

import numpy as np

from benchmarks.scaling.fleets import START, STEP, events, feed, keys_of, polls, warmed
from benchmarks.scaling.harness import case
from streamer import Detector
from streamer.events import Batch


@case(400)
def ranges(series, timed):
    detector = warmed(series, 200, range=(0, 100))
    climb = polls(events(series, 60, 200, shift=0.7 * np.arange(60)))
    with timed("{} series that climb towards the end of their `range`"):
        assert feed(detector, climb)


@case(20_000)
def history(points, timed):
    days = np.arange(points) * STEP / 86_400
    batches = polls(events(10, points, shift=10 * np.sin(2 * np.pi * days) + days))
    with timed("{} points of series with a trend and a daily rhythm"):
        feed(Detector(), batches)


@case(10_000)
def lasting_faults(points, timed):
    detector = warmed(10, 200)
    fault = polls(events(10, points, 200, shift=50 * (np.arange(points) // 100 % 2 == 0)))
    with timed("{} points of faults that come and go"):
        assert feed(detector, fault)


@case(200)
def features(series, timed):
    batch, detector = events(series, 150), Detector(model="kde")
    given = {"load": np.random.default_rng(0).random(len(batch))}
    with timed("{} young series with a feature"):
        detector.process(batch.keys, batch.times, batch.values, given)


@case(200)
def untyped_counters(series, timed):
    """Each climbs until it is taken for a counter. Then it wanders, and is a gauge again."""
    minutes = np.arange(150)
    batches = polls(events(series, 150, shift=100.0 * np.minimum(minutes, 110)))
    with timed("{} series whose behaviour corrects their type"):
        feed(Detector(), batches)


@case(3000)
def silence(series, timed):
    detector, last = warmed(series, 12), START + 11 * STEP
    with timed("A minute's ticks over {} series"):
        for second in range(60):
            detector.tick(last + second)
    with timed("{} series fall silent"):
        assert sum(len(detector.tick(last + 600 * n).alerts) for n in range(1, 9)) == series
    back = polls(events(series, 1, 100))
    with timed("{} series return"):
        assert feed(detector, back) == series


@case(30_000)
def one_off_keys(count, timed):
    times = START + np.arange(count) / 100
    batches = polls(Batch(keys_of(count), times, np.ones(count)))
    with timed("{} keys that are seen once"):
        feed(Detector(max_series=count), batches)
    detector = Detector(max_series=count)
    detector.limit_memory(100 * count)
    with timed("The same, at a memory limit that holds a tenth of them"):
        feed(detector, batches)
    assert detector.census().evicted > count / 2


@case(200)
def empty_buckets(series, timed):
    detector, keys = Detector(bucket=60), keys_of(series)
    days = [Batch(keys, np.full(series, START + 86_400 * n), np.ones(series)) for n in range(3)]
    with timed("{} counted keys with one event a day"):
        for day in days:
            for _ in detector.feed_in_parts(day):
                pass
