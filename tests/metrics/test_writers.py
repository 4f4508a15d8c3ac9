"""Series that several processes write, from their bytes to their alerts."""

import math
import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamer import Detector
from streamer.detector import Mute, Outcome
from streamer.detector.writers.roster import MAX_WRITERS, Roster, Writer
from streamer.formats.packing import pack, unpack
from tests.detector.streams import Store
from tests.formats.producers import T, reasons
from tests.metrics.histograms import STEP
from tests.metrics.processes import HISTOGRAMS, Process, exported, workers

SUMS = ["counter", "level", "delta"]
SHAPES = [*SUMS, "gauge", *HISTOGRAMS, "explicit-delta", "exponential-delta"]
TOTAL = 2 + 3 + 4 + 5  # The requests per second of four `workers`.
WHOLE = {"delta": STEP * TOTAL, "gauge": TOTAL / 4}


def points(outcome, suffix=""):
    """The times from T and the values of a series. A histogram's is its rate by default."""
    names = [key.partition("{")[0].removesuffix("_rate") for key in outcome.keys]
    own = np.array(names) == f"latency{suffix}"
    return outcome.times[own] - T, outcome.values[own]


def scored(processes, shape, noise=False, **keywords):
    return Detector(model="normal", tests=1e7, **keywords).feed(exported(processes, shape, noise))


def live(processes, shape, until):
    """With a tick every ten seconds."""
    batch, parts = exported(processes, shape, noise=True), []
    detector = Detector(model="normal", tests=1e7)
    edges = T + np.arange(0, until, 10)
    ends = batch.times.searchsorted(edges)
    for now, start, end in zip(edges[1:], ends, ends[1:], strict=False):
        parts += [detector.feed(batch.select(slice(start, end)))] if end > start else []
        parts.append(detector.tick(now))
    return Outcome.join(parts)


@pytest.mark.parametrize(("stagger", "pids"), [(0, True), (0.01, False), (15, True), (7, False)])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_series_gets_the_whole_once_in_each_interval(shape, stagger, pids):
    outcome = scored(workers(4, 12, stagger, pids or shape == "gauge"), shape)
    times, values = points(outcome)
    assert values[times > 2 * STEP] == pytest.approx(WHOLE.get(shape, TOTAL))
    assert np.diff(times[times > 3.5 * STEP]) == pytest.approx(STEP)
    assert np.count_nonzero(times > 2 * STEP) >= 9 and "late" not in outcome.skipped


@pytest.mark.parametrize("shape", SHAPES[4:])
def test_quantiles_are_of_all_the_writers_observations(shape):
    fast, slow = Process(1, -600, 600, rate=45), Process(2, -580, 600, rate=5, latency=400)
    outcome = scored([fast, slow], shape)
    (times, medians), (_, tails) = points(outcome, "_p50"), points(outcome, "_p99")
    # A summary has only each writer's quantiles, so it gets their weighted mean.
    expected = (76, 243) if shape == "summary" else (43, 760)
    assert len(medians[times > 2 * STEP]) >= 7
    assert medians[-7:] == pytest.approx(expected[0], 0.1)
    assert tails[-7:] == pytest.approx(expected[1], 0.25)


def restarted(processes, which, at, pause, flushes):
    """Their successors start after the pause, or before their end if it is negative."""
    ended = [
        p._replace(end=at, flushes=flushes) if n in which else p for n, p in enumerate(processes)
    ]
    new = [p._replace(pid=p.pid + 50, start=at + pause + n / 99) for n, p in enumerate(processes)]
    return ended + [new[n] for n in which]


@pytest.mark.parametrize("shape", [*SUMS, "gauge", "explicit"])
@settings(max_examples=30, derandomize=True)
@given(
    stagger=st.sampled_from([0, 0.01, 4, 15]),
    which=st.sampled_from([[0], [3], [1, 2], [0, 1, 2, 3]]),
    at=st.integers(300, 360),
    pause=st.integers(-10, 40),
    flushes=st.booleans(),
)
def test_a_restart_costs_a_few_points_and_changes_none(shape, stagger, which, at, pause, flushes):
    outcome = scored(restarted(workers(4, 14, stagger), which, at + 0.5, pause, flushes), shape)
    times, values = points(outcome)
    assert len({key for key in outcome.keys if "_p" not in key}) == 1
    # A last flush that is nearly on the beat has a count that was rounded.
    assert values[times > 2 * STEP] == pytest.approx(WHOLE.get(shape, TOTAL), 0.01)
    assert np.diff(times).max() < 6 * STEP and times[-1] > 12 * STEP


@pytest.mark.parametrize(("count", "which"), [(1, [0]), (4, [2]), (12, range(12))])
def test_a_restart_raises_no_alert_and_an_end_raises_one_silence(count, which):
    processes = restarted(workers(count, 50, 5), which, 2440.5, 20, flushes=False)
    [alert] = live(processes, "explicit", 60 * 60).alerts
    assert (alert.kind, alert.key) == ("silence", 'latency_rate{host="w1"}')
    assert alert.timestamp >= "2026-01-01T00:49"


@pytest.mark.parametrize("shape", ["counter", "delta", "exponential"])
@pytest.mark.parametrize(
    ("fault", "which", "minutes"),
    [({"stalls": 2400}, [3], 2), ({"end": 2400}, [3], 5), ({"stalls": 2400}, [0, 1, 2, 3], 2)],
)
def test_a_stall_is_found(shape, fault, which, minutes):
    processes = [p._replace(rate=5 * p.rate) for p in workers(4, 40 + minutes + 0.5, 15)]
    processes = [p._replace(**fault) if n in which else p for n, p in enumerate(processes)]
    alerts = scored(processes, shape, noise=True).alerts
    assert [(a.direction, "_p" in a.key) for a in alerts if a.opens] == [("down", False)]
    assert alerts[0].timestamp > "2026-01-01T00:40"


@pytest.mark.parametrize("shape", [*SUMS, "gauge"])
def test_a_new_series_forgets_what_it_learned_from_single_writers(shape):
    detector = Detector(model="normal")
    detector.feed(exported(workers(4, 8, 14), shape))
    assert detector.points(detector.keys()[0]).points == pytest.approx(WHOLE.get(shape, TOTAL))


@pytest.mark.parametrize("life", [20, 150])
@pytest.mark.parametrize("shape", SUMS)
def test_where_writers_change_all_the_time_their_sum_is_scored(shape, life):
    processes = [
        Process(1 + 1000 * lane + n, start, start + life, flushes=True)
        for lane in range(4)
        for n, start in enumerate(range(lane * life // 4, 3600, life))
    ]
    times, values = points(scored(processes, shape))
    values = values[(times > 1800) & (times < 3500)] / (STEP if shape == "delta" else 1)
    assert len(values) > 15 and values.mean() == pytest.approx(20, 0.15)


@pytest.mark.parametrize("shape", SHAPES)
def test_one_writer_gives_what_it_would_without_an_identity(shape):
    batch = exported([Process(7, -600, 900, rate=0.7)], shape, noise=True)
    batch = batch.select(np.r_[: len(batch), len(batch) // 2])  # One event comes again.
    with_writer, without = (
        Detector(model="normal", warmup=2, publish="all").feed(each)
        for each in (batch, replace(batch, authors=None))
    )
    assert (with_writer.alerts, with_writer.skipped) == (without.alerts, without.skipped)


@pytest.mark.parametrize("shape", ["gauge", "level", "delta"])
def test_each_run_of_a_job_gives_its_point_at_once(shape):
    runs = [Process(1 + n, 600 * n, 600 * n + 5, rate=n, flushes=True) for n in range(30)]
    batch = exported(runs, shape)
    assert Detector(model="normal").feed(batch).values.tolist() == batch.values.tolist()


def test_a_start_time_that_wobbles_is_still_one_writer():
    batch = exported([Process(None, -600, 900)], "counter")
    batch.authors["start"] += np.random.default_rng(0).normal(0, 0.01, len(batch))
    assert Detector(model="normal").feed(batch).values == pytest.approx([5] * (len(batch) - 1))


def test_a_clock_that_was_ahead_once_does_not_stop_the_series():
    batch = exported(workers(4, 20), "counter")
    batch.times[21] += 10**6
    times, values = points(Detector(model="normal").feed(batch))
    assert values[times > 12 * STEP] == pytest.approx([TOTAL] * 8)


def test_no_sum_after_a_mute_holds_counts_from_it():
    burst = Process(9, -3555, 1200, rate=0)
    batch = exported([*workers(4, 20, 10), burst], "counter")
    batch.values[(batch.authors["start"] == T - 3555) & (batch.times > T + 600)] += 10**6
    detector = Detector(model="normal")
    detector.mute(Mute("*", T + 590, T + 595))
    assert detector.feed(batch).values == pytest.approx(TOTAL)


def test_writers_are_limited_counted_and_forgotten():
    assert Roster.dtype.itemsize == Writer.dtype.itemsize
    many = [Process(1 + n, n / 99 - 60, 130) for n in range(MAX_WRITERS + 1)]
    many[0] = many[0]._replace(end=1200)
    batch = exported(many, "explicit")
    detector, alone = Detector(model="normal"), Detector(model="normal")
    early = int(batch.times.searchsorted(T + 170))
    outcome = detector.feed(batch.select(slice(early)))
    assert set(reasons(outcome)) == {"writer_limit"} and len(outcome.rejects) == 3 * 3
    assert points(outcome)[1][-1] == pytest.approx(5 * MAX_WRITERS)
    held = detector.memory()
    assert points(detector.feed(batch.select(slice(early, None))))[1] == pytest.approx(5)
    alone.feed(exported(many[:1], "explicit"))
    assert detector.memory() == alone.memory() < held - 2 * MAX_WRITERS * 256
    assert all(not histograms for _, histograms in detector.table.rosters[detector.table.live()])


def test_at_the_memory_limit_a_sole_writer_can_still_be_replaced():
    batch = exported(restarted(workers(1, 20), [0], 610, 5, False), "counter")
    detector = Detector(model="normal")
    detector.feed(batch.select(slice(5)))
    detector.limit_memory(detector.memory())
    outcome = detector.feed(batch.select(slice(5, None)))
    assert (outcome.rejects, outcome.skipped) == ([], {"counter_reset": 1})


@settings(max_examples=40, derandomize=True)
@given(shape=st.sampled_from(SHAPES), seed=st.integers(0, 2**32), tight=st.booleans())
def test_neither_batching_nor_routing_nor_a_crash_changes_anything(shape, seed, tight):
    random = np.random.default_rng(seed)
    starts = random.uniform(-300, 1200, 8)
    processes = [
        Process(n % 5, start, start + random.uniform(10, 900), 1.0, flushes=n % 2)
        for n, start in enumerate(starts)
    ]
    batch = exported([*processes, Process(9, -90, 2400, 1.0)], shape, noise=True)
    whole, store, alerts = Detector(model="normal", warmup=2, publish="all"), Store(), []
    whole.feed(batch.select(slice(6)))
    whole.limit_memory(limit := whole.memory() + 1500 if tight else None)
    detector, rest = pickle.loads(pickle.dumps(whole)), np.arange(6, len(batch))
    for part in np.split(rest, np.sort(random.choice(len(rest), 8))):
        alerts += detector.feed(unpack(pack(batch.select(part)))).alerts
        store.save(detector)
        detector = store.load()
        assert detector.memory() <= (limit or math.inf)
    assert alerts == whole.feed(batch.select(rest)).alerts
    assert detector.memory() == whole.memory()
    rosters = [each.table.rosters[each.table.live()].tolist() for each in (detector, whole)]
    assert rosters[0] == rosters[1]
