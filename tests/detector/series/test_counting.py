from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from streamer import Detector
from streamer.detector.series.buckets import LONGEST_GAP
from tests.detector.streams import START, batch, kinds, ticks


def buckets(*outcomes, key="a"):
    """The count of each scored bucket, by its minute."""
    return {
        (time - START) / 60: value
        for outcome in outcomes
        for own, time, value in zip(outcome.keys, outcome.times, outcome.values, strict=True)
        if own == key
    }


def count(offsets, keys="a", **keywords):
    detector = Detector(**{"model": "poisson", "bucket": 60} | keywords)
    return detector, detector.feed(batch(keys, START + np.array(offsets, float)))


def test_a_sparse_key_has_zeros_and_its_burst_is_flagged():
    detector, day = count([*range(0, 86400, 1200), *np.linspace(86400, 86459, 200)], model="auto")
    end = detector.finish()
    assert buckets(day, end) == {m: m % 20 == 0 for m in range(1, 1440)} | {1440: 200}
    assert not day.alerts and not np.isnan(day.scores["p_value"][-1])
    [alert] = end.alerts
    assert (alert.value, alert.direction, alert.timestamp) == (200, "up", "2026-01-02T00:00:00Z")


def test_partial_buckets_are_neither_scored_nor_learned():
    detector, outcome = count(np.arange(550, 2000) / 10)
    assert buckets(outcome, detector.finish()) == {1: 600, 2: 600}
    assert detector.points("a").points[:, 0].tolist() == [600, 600]


def test_one_fast_clock_harms_no_other_key():
    _, outcome = count([0, 86400, *range(1, 671)], ["a", "b", *"a" * 670])
    assert buckets(outcome) == dict.fromkeys(range(1, 11), 60) and not outcome.skipped


def test_one_wrong_time_does_not_close_its_own_keys_buckets():
    _, outcome = count([*range(100), 86400, *range(100, 671)])
    assert buckets(outcome) == dict.fromkeys(range(1, 11), 60) and outcome.skipped == {"early": 1}


def test_a_key_gets_over_a_wrong_first_time():
    _, outcome = count([86400, *range(671)])
    assert buckets(outcome) == dict.fromkeys(range(1, 11), 60)


def test_lateness_is_bounded_and_counted():
    _, outcome = count(
        [*range(145), 119, *range(145, 151), 118, *[0] * 50, 210], bucket_lateness=30
    )
    assert buckets(outcome) == {1: 61, 2: 31} and outcome.skipped == {"late": 51}


@given(st.integers(0, 2**32), st.sampled_from([0.1, 5, 200]), st.sampled_from([10, 60, 360]))
def test_disorder_within_the_lateness_loses_nothing(seed, gap, lateness):
    random = np.random.default_rng(seed)
    times = random.exponential(gap, 2000).cumsum()
    arrived = times[np.argsort(times + random.uniform(0, lateness, 2000))]
    _, outcome = count([-60, *arrived], bucket_lateness=lateness)
    truth, found = Counter((times // 60).tolist()), buckets(outcome)
    assert found == {minute: truth[minute] for minute in range(len(found))}
    assert len(found) >= (times[-3] - lateness) // 60 - 1 and not outcome.skipped


def test_a_gap_of_years_yields_a_bounded_number_of_zeros():
    _, outcome = count([0, 1e9, 1e9 + 1, 1e9 + 300])
    assert LONGEST_GAP - 1 <= len(outcome.keys) < LONGEST_GAP + 10


def test_many_long_gaps_in_one_batch():
    keys = [f"k{index}" for index in range(100)]
    _, outcome = count(np.repeat([0, 120_000, 120_001], 100), keys * 3)
    assert Counter(outcome.keys) == dict.fromkeys(keys, 1998)


def test_ticks_close_buckets_so_that_traffic_stopping_is_flagged():
    detector, _ = count(np.arange(0, 3600, 0.5), silence=0)
    alerts = ticks(detector, START + 3600, START + 3770, step=1)
    assert [(alert.value, alert.direction, alert.severity) for alert in alerts] == [
        (0, "down", "page")
    ] * 2
    assert detector.feed(batch("a", [START + 3601])).skipped == {"late": 1}


def test_ticks_go_by_the_keys_own_clock():
    detector, outcomes = Detector(model="poisson", bucket=60), []
    for second in range(0, 700, 5):
        outcomes += [
            detector.feed(batch("a", [START + second])),
            detector.tick(START + 9e4 + second),
        ]
    assert buckets(*outcomes) == dict.fromkeys(range(1, 11), 12)


def test_a_quiet_topic_of_counted_keys_makes_one_page():
    detector, _ = count(np.repeat(np.arange(0, 3600, 0.5), 5), list("abcde") * 7200)
    alerts = ticks(detector, START + 3600, START + 3900)
    assert kinds(alerts).count("silence") == 5 and "event" in kinds(alerts)
    assert [alert.kind for alert in alerts if alert.severity == "page"] == ["silence"]


def test_a_bucket_has_the_labels_of_its_series():
    detector = Detector(model="poisson", bucket=60, publish="all")
    labels = [{"app": "cart"}, None, {"app": "other"}]
    [alert] = detector.feed(batch("a", START + np.array([0, 60, 130]), labels=labels)).alerts
    assert (alert.value, alert.labels) == (1, {"app": "cart"})


def test_process_gives_an_event_the_most_unusual_bucket_that_it_closes():
    times = START + np.array([*range(3600), *[3600] * 500, 3730, 3731])
    scores = Detector(model="poisson", bucket=60).process("a", times)
    assert len(scores) == len(times) and not scores.rejected.any()
    assert np.flatnonzero(scores.flagged).tolist() == [4100] and scores.direction[4100] == 1


def test_a_late_tick_scores_open_buckets_before_it_retires_the_series():
    detector = Detector(model="normal", bucket=1, retire_after=1, publish="all")
    detector.process(["burst"] * 12, [1e9 + second for second in range(12)])
    alerts = [alert for wait in (0, 40, 41) for alert in detector.tick(2e9 + wait).alerts]
    assert sum(alert.value for alert in alerts if alert.kind == "event") == 2
    assert not detector.keys()
