"""Whatever comes in, the detector's memory and the work of one step are bounded."""

import json
import math
import resource
import subprocess
import sys
import tracemalloc
from unittest.mock import patch

import numpy as np
import pytest

from streamer import Detector
from streamer.detector.engine import BUCKET_POINTS, ROUND
from streamer.detector.scoring import growth
from streamer.errors import StreamerError
from tests.detector.streams import START, Store, batch, fleet, kinds, minutes, noise, series

DAY, MIB = 86_400, 2**20
KEYS = [f"k{index}" for index in range(3000)]


def allocated(make):
    """What `make` returns, and the bytes that stay allocated for it."""
    make()  # Loading the kernels allocates too.
    tracemalloc.start()
    try:
        with patch.object(growth, "MAPPED_BYTES", math.inf):  # A mapping would not be traced.
            return make(), tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


def fed(count, labelled=False, **keywords):
    keys = [f'cpu{{host="web-{index}",zone="eu"}}' for index in range(2048)]
    labels = [{"host": key[10:-12], "zone": key[-4:-2]} if labelled else None for key in keys]
    detector, times = Detector(**keywords), np.repeat(minutes(count), len(keys))
    detector.feed(batch(keys * count, times, noise(len(times)), labels=labels * count))
    return detector


@pytest.mark.parametrize("keywords", [{}, {"bucket": 60}, {"counter": True}, {"features": "hour"}])
def test_a_key_seen_once_takes_under_a_kibibyte(keywords):
    def make():
        detector = fed(1, **keywords)
        for hour in range(3):
            detector.tick(START + 3600 * hour)
        return detector

    detector, size = allocated(make)
    assert len(detector.keys()) == 2048 and size < 1024 * 2048


@pytest.mark.parametrize(("count", "labelled"), [(1, False), (1, True), (3, True)])
def test_memory_is_near_what_the_series_really_take(count, labelled):
    detector, size = allocated(lambda: fed(count, labelled))
    assert 0.9 * size < detector.memory() < 1.3 * size
    store = Store()
    store.save(detector)
    assert store.load().memory() == detector.memory()
    for key in detector.keys()[:100]:
        detector.forget(key)
    assert detector.memory() == pytest.approx(store.load().memory() * 1948 / 2048, rel=0.01)


@pytest.mark.parametrize("features", [None, [{"x": 0.5 * index} for index in range(99)]])
def test_a_first_point_that_waited_for_its_model_changes_no_score(features):
    events = batch("a", minutes(99), noise(99), features)
    whole, detector, store = Detector().feed(events), Detector(window=10), Store()
    first = detector.feed(events.select(slice(1)))
    assert detector.points("a").points[:, 0] == pytest.approx(events.values[:1])
    detector.reconfigure(window=Detector().settings.window)
    store.save(detector)
    rest = store.load().feed(events.select(slice(1, None)))
    assert first.scores.tobytes() + rest.scores.tobytes() == whole.scores.tobytes()


def test_a_counted_key_seen_once_gets_its_empty_buckets_with_its_second_event():
    detector = Detector(model="poisson", bucket=60)
    detector.feed(batch("a", [START]))
    assert not any(detector.tick(time).keys for time in minutes(30))
    assert detector.feed(batch("a", [START + 1815, START + 1816])).values.tolist() == [0] * 29


def test_at_the_limit_steady_series_stay_and_one_off_keys_give_way(caplog):
    caplog.set_level("WARNING", "streamer")  # Whether anything is compiled here varies.
    detector = Detector(model="normal")
    assert detector.limit_memory(MIB).changed and not detector.limit_memory(MIB).changed
    for minute, time in enumerate(minutes(40)):
        steady = KEYS[: 50 + minute]
        keys = steady + [f"once{minute}.{index}" for index in range(500)]
        assert not detector.feed(fleet(keys, 1, time)).rejects and detector.memory() <= MIB
    assert {len(detector.points(key).points) for key in KEYS[:50]} == {40}
    assert all(len(detector.points(key).points) > 5 for key in KEYS[50:70])
    assert [message[:32] for message in caplog.messages] == ["Reached the memory limit (1 MiB)"]


def test_series_beyond_the_limit_are_refused_with_the_cause():
    detector = Detector(model="normal")
    detector.feed(fleet(KEYS[:200], 5))
    detector.limit_memory(held := detector.memory())
    outcome = detector.feed(fleet(KEYS[:300], 10, START + 300))
    assert (len(outcome.keys), len(outcome.rejects), detector.memory()) == (2000, 1000, held)
    assert outcome.rejects[0].reason == "series_limit" and "MiB" in outcome.rejects[0].detail
    detector.limit_memory(None)
    assert not detector.feed(fleet(KEYS[:300], 2, START + 900)).rejects
    with pytest.raises(StreamerError, match="cannot be -1 bytes"):
        detector.limit_memory(-1)


def test_a_lower_limit_drops_the_youngest_and_gives_their_memory_back(caplog):
    def make():
        detector = Detector(model="normal", watch=["k0"])
        detector.feed(fleet(KEYS[:1000], 40))
        detector.feed(series("k999", [99], START + 2400))
        detector.feed(fleet(["once"], 1))
        assert kinds(detector.limit_memory(MIB).alerts) == [("resolved", "retired")]
        return detector

    detector, size = allocated(make)
    kept = len(detector.keys())
    assert detector.keys() == KEYS[:kept] and 0.99 * MIB < detector.memory() <= MIB
    assert size < 1.2 * MIB and detector.census().evicted == 1001 - kept
    assert f"Dropped {1001 - kept} series, as they no longer fit in memory." in caplog.messages
    assert len(detector.points("k0").points) == 40 and list(detector.watched()) == ["k0"]
    detector.reconfigure(window=2000)
    assert 0 < len(detector.keys()) < kept / 2 and detector.memory() <= MIB


def test_parts_are_bounded_and_the_caller_may_stop_after_any():
    events = batch(KEYS[:100] * 4, np.repeat(START + DAY * np.arange(4), 100))
    whole = Detector(model="poisson", bucket=60, warmup=10**9)
    expected, detector = whole.feed(events), Detector(whole.settings)
    keys = []
    while len(events):
        part = next(detector.feed_in_parts(events))
        assert len(part.keys) <= len(events) + BUCKET_POINTS
        keys, events = keys + part.keys, events.select(slice(part.taken, None))
    assert keys == expected.keys and len(keys) > 400_000


def test_a_late_tick_spreads_its_buckets_over_the_next_ticks():
    detector = Detector(model="poisson", bucket=60, warmup=10**9)
    detector.feed(batch(KEYS[:500] * 3, START + np.repeat([0, 1, 2], 500)))
    detector.feed(batch(KEYS[:250], np.full(250, START + 40_000)))  # These are held, as a jump.
    detector.tick(START + 40_000)
    counts = [detector.tick(START + 80_000).values for _ in range(8)]
    assert max(map(len, counts)) <= ROUND and len(counts[-1]) == 0
    assert sum(map(np.sum, counts)) == 250 and sum(map(len, counts)) == 250 * (665 + 1332)


def test_score_gets_through_millions_of_empty_buckets_under_a_memory_cap(tmp_path):
    """The buckets' scores would take 3 GB together. The cap leaves room for the libraries."""
    rows = [f"{START + day * DAY:.0f},{key}" for day in range(8) for key in KEYS]
    rows += [f"{START + 7 * DAY + 60:.0f},k7"] * 500 + [f"{START + 7 * DAY + 200:.0f},k7"]
    (tmp_path / "daily.csv").write_text("\n".join(["timestamp,key", *rows]))
    command = [sys.executable, "-m", "streamer", "score", "daily.csv", "--bucket", "60"]
    done = subprocess.run(
        [*command, "--model", "poisson", "--publish", "incidents", "--tests", "1e9"],
        cwd=tmp_path,
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (1024 * MIB,) * 2),
    )
    assert done.returncode == 0, done.stderr
    alerts = list(map(json.loads, done.stdout.splitlines()))
    assert ("k7", 500) in [(alert["key"], alert["value"]) for alert in alerts]
