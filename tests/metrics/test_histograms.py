"""Histograms and summaries, from their bytes to their alerts."""

import json
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

from streamer import Detector
from streamer.detector import Mute
from streamer.detector.inspection.standing import standing
from streamer.detector.inspection.trials import Trials
from streamer.events import MAX_BUCKETS, Batch, Kind
from streamer.formats.packing import pack, unpack
from tests.detector.streams import Store, ticks
from tests.formats.producers import T, decode, otlp_json, reasons
from tests.metrics.histograms import REPORTERS, STEP, latencies, points_of, with_slow_tail


def reporters(*words, without="-json-"):
    """JSON gives the same events as protobuf, so the detector's tests leave it out."""
    names = [n for n in REPORTERS if all(word in n for word in words) and without not in n]
    return pytest.mark.parametrize("name", names)


def opened(outcome):
    return [(a.key.partition("{")[0], a.direction) for a in outcome.alerts if a.opens]


@reporters(without="?")
def test_each_interval_has_its_own_rate_and_quantiles(name):
    medians = [40, 20, 300, 8]
    intervals = [latencies([1200], seed, median)[0] for seed, median in enumerate(medians)]
    outcome = REPORTERS[name].scored(intervals, model="normal")
    numbers = range(0 if "delta" in name else 1, 4)
    assert points_of(outcome, "rate") == dict.fromkeys(numbers, 20)
    for suffix, level in [("p50", 0.5), ("p99", 0.99)]:
        true = {number: np.quantile(intervals[number], level) for number in numbers}
        # The default explicit buckets are up to 2.5 times as wide as their lower bound.
        assert points_of(outcome, suffix) == pytest.approx(true, 0.7 if "explicit" in name else 0.1)


@reporters("explicit")
def test_a_quantile_is_interpolated_as_in_prometheus(name):
    slow = np.repeat([30.0, 60.0, 300.0], [100, 296, 4])
    beyond = np.repeat([30.0, 1e5], [300, 100])
    outcome = REPORTERS[name].scored([slow, slow, beyond], model="normal")
    assert points_of(outcome, "p50")[1] == pytest.approx(50 + 25 * 100 / 296)
    assert points_of(outcome, "p99")[1] == pytest.approx(75)
    assert points_of(outcome, "p99")[2] == 10_000


@reporters("exponential")
def test_negative_values_and_zeros_have_their_places(name):
    values = np.concatenate([-latencies([600])[0], np.zeros(100), latencies([300], seed=1)[0]])
    outcome = REPORTERS[name].scored([values[::2], values, values], model="normal")
    found = points_of(outcome, "p50")[2], points_of(outcome, "p99")[2]
    assert found == pytest.approx(np.quantile(values, [0.5, 0.99]), 0.05)


@reporters(without="?")
def test_a_tenfold_tail_is_found_while_the_median_stays_level(name):
    intervals = latencies([500] * 64)
    intervals[60:] = map(with_slow_tail, intervals[60:])
    outcome = REPORTERS[name].scored(intervals, model="normal", transform="log", tests=1e6)
    assert opened(outcome) == [("latency_p99", "up")]
    assert outcome.alerts[0].timestamp == "2026-01-01T01:00:00Z"
    assert outcome.alerts[-1].severity == "page" and outcome.alerts[-1].labels == {"host": "w1"}


def test_the_default_model_finds_a_tenfold_tail():
    intervals = latencies(np.random.default_rng(0).poisson(1000, 305))
    intervals[300:] = map(with_slow_tail, intervals[300:])
    alerts = REPORTERS["otlp-protobuf-explicit"].scored(intervals).alerts
    assert {a.key for a in alerts if a.severity == "page"} == {'latency_p99{host="w1"}'}


@reporters()
def test_quiet_intervals_are_pooled_and_raise_no_alert(name):
    intervals = latencies([400] * 80)
    intervals[60:66] = map(np.array, ([], [9000.0], [], [1.0, 2.0], [], []))
    outcome = REPORTERS[name].scored(intervals, model="normal", transform="log", tests=1e6)
    assert [found for found in opened(outcome) if found[0] != "latency_rate"] == []
    for suffix in ("p50", "p99"):
        assert [number for number in points_of(outcome, suffix) if 58 < number < 68] == [59, 66, 67]


@reporters(without="summary")
def test_a_slow_trickle_still_has_quantiles(name):
    intervals = latencies([5] * 42)
    outcome = REPORTERS[name].scored(intervals, model="normal")
    first = int("delta" not in name)
    assert list(points_of(outcome, "p50")) == list(range(first + 3, 42, 4))
    pooled = np.concatenate(intervals[first + 20 : first + 40])
    assert points_of(outcome, "p99").keys() == {first + 19, first + 39}
    assert np.quantile(pooled, 0.97) < points_of(outcome, "p99")[first + 39] <= 250


@pytest.mark.parametrize("far", [300.0, 6000.0])
def test_a_quantile_that_wanders_between_buckets_is_not_flagged(far):
    """About one request in a hundred is far slower, so the 99th percentile now and then jumps."""
    counts = [*np.random.default_rng(0).integers(3, 10, 100), 12, 5, 14, 11]
    intervals = [np.repeat([30.0, 200.0, far], [900, 100 - n, n]) for n in counts]
    outcome = REPORTERS["otlp-protobuf-explicit"].scored(intervals, model="normal")
    assert np.nanmin(outcome.scores["p_value"]) < 1e-9 and outcome.alerts == []


@reporters(without="delta")
def test_a_restart_or_a_repeated_record_gives_no_point(name):
    reporter = REPORTERS[name]
    first = reporter.records(latencies([200] * 3))
    second = reporter.records(latencies([200] * 2, seed=1), start=T + 3 * STEP)
    outcome = Detector(model="normal").feed(reporter.batch([*first, first[1], *second]))
    assert list(points_of(outcome, "p99")) == list(points_of(outcome, "rate")) == [1, 2, 4]
    assert outcome.skipped == {"counter_start": 3, "late": 3, "counter_reset": 3}


def test_only_the_rate_of_a_histogram_goes_silent():
    reporter, detector = REPORTERS["otlp-protobuf-explicit"], Detector(model="normal")
    detector.feed(reporter.batch(reporter.records(latencies([200] * 20))))
    alerts = ticks(detector, T + 20 * STEP, T + 40 * STEP)
    assert [(a.kind, a.key) for a in alerts] == [("silence", 'latency_rate{host="w1"}')]


@settings(max_examples=25)
@given(
    name=st.sampled_from([name for name in REPORTERS if "-json-" not in name]),
    seed=st.integers(0, 2**32),
    max_series=st.sampled_from([4, 100]),
)
def test_neither_batching_nor_routing_nor_a_crash_changes_anything(name, seed, max_series):
    random, reporter = np.random.default_rng(seed), REPORTERS[name]
    hosts = [
        reporter.records(latencies(random.choice([0, 3, 40, 300], 16), seed), hosts=[host])
        for host in ("w1", "w2")
    ]
    batch = reporter.batch([record for pair in zip(*hosts, strict=True) for record in pair])
    keywords = {"model": "normal", "warmup": 2, "publish": "all", "max_series": max_series}
    whole, detector, store, alerts = Detector(**keywords), Detector(**keywords), Store(), []
    for part in np.split(np.arange(len(batch)), np.sort(random.choice(len(batch), 8))):
        alerts += detector.feed(unpack(pack(batch.select(part)))).alerts
        store.save(detector)
        detector = store.load()
        detector.reconfigure(max_watched=len(alerts))
    assert alerts == whole.feed(batch).alerts != []
    assert detector.memory() == whole.memory()


def test_a_forgotten_histogram_starts_afresh():
    reporter, detector = REPORTERS["otlp-protobuf-explicit"], Detector(model="normal")
    first, second = reporter.records(latencies([200] * 2))
    detector.feed(reporter.batch([first]))
    detector.forget('latency_p50{host="w1"}')
    assert detector.feed(reporter.batch([second])).skipped == {"counter_start": 1}


@given(
    st.lists(
        st.tuples(st.integers(5, 7), st.binary(max_size=64) | st.just(bytes(5000))), max_size=8
    )
)
def test_the_detector_takes_any_bytes_for_a_histogram(events):
    count, kinds = len(events), np.array([kind for kind, _ in events], np.int8)
    columns = ["a"] * count, T + np.arange(count, dtype=float), np.full(count, 0.5)
    batch = Batch(*columns, kinds=kinds, histograms=[packed for _, packed in events])
    outcome = Detector(model="normal").feed(batch)
    assert len(outcome.values) + outcome.skipped.total() + len(outcome.rejects) == count


def request_with(**fields):
    request = MetricsData()
    metrics = request.resource_metrics.add().scope_metrics.add().metrics
    data = metrics.add(name="latency").histogram
    data.aggregation_temporality = 1
    data.data_points.add(time_unix_nano=T * 10**9, **fields)
    metrics.add(name="sound").gauge.data_points.add(as_int=1)
    return request


@pytest.mark.parametrize("encode", [MetricsData.SerializeToString, otlp_json])
@pytest.mark.parametrize(
    ("bounds", "counts", "keys", "faults"),
    [
        ([], [], ["latency_rate"], []),
        ([], [9], ["latency_rate"], []),
        ([1], [4, 4, 1], [], ["bad_histogram"]),
        ([2, 1], [4, 4, 1], [], ["bad_histogram"]),
        ([1, np.nan], [4, 4, 1], [], ["bad_histogram"]),
    ],
)
def test_a_histogram_without_sound_buckets_costs_only_itself(encode, bounds, counts, keys, faults):
    request = request_with(count=9, explicit_bounds=bounds, bucket_counts=counts)
    decoded = decode(encode(request), format="otlp")
    assert (decoded.batch.keys, reasons(decoded)) == ([*keys, "sound"], faults)


def test_counts_need_not_be_packed_in_protobuf():
    packed = request_with(count=3, explicit_bounds=[1], bucket_counts=[1, 2]).SerializeToString()
    one_by_one = packed.replace(
        struct.pack("<BB2Q", 0x32, 16, 1, 2), struct.pack("<BQBQ", 0x31, 1, 0x31, 2)
    )
    assert one_by_one != packed
    first, second = (decode(each, format="otlp").batch for each in (packed, one_by_one))
    assert first.histograms == second.histograms and len(first.histograms[1]) == 32


def test_both_encodings_may_share_a_poll_and_keep_their_order():
    names = ["json-summary", "protobuf-explicit", "json-exponential", "protobuf-exponential"]
    records = [
        REPORTERS[f"otlp-{name}"].records(latencies([50]), hosts=[name])[0] for name in names
    ]
    together = decode(*records, format="otlp").batch
    alone = Batch.join([decode(record, format="otlp").batch for record in records])
    assert (together.keys, together.histograms) == (alone.keys, alone.histograms)
    assert together.origins.tolist() == np.repeat(range(4), 3).tolist()


@pytest.mark.parametrize("scale", [-3, 0, 7, 10, 13, 20])
def test_the_bounds_of_exponential_buckets_are_powers_that_agree_across_scales(scale):
    def bounds(scale, offset, count):
        request = MetricsData()
        metric = request.resource_metrics.add().scope_metrics.add().metrics.add(name="latency")
        side = {"offset": offset, "bucket_counts": [1] * count}
        metric.exponential_histogram.data_points.add(scale=scale, positive=side)
        packed = decode(request.SerializeToString(), format="otlp").batch.histograms[1]
        return np.frombuffer(packed[: len(packed) // 2])[1:]

    fine = bounds(scale, -20, 40)
    assert fine == pytest.approx(2 ** (np.arange(-20, 21) * 2.0**-scale), rel=1e-15, abs=0)
    assert fine[::2].tolist() == bounds(scale - 1, -10, 20).tolist()


def test_more_series_than_the_first_table_holds_keep_their_own_keys():
    hosts = [f"{'w' * (number % 90)}{number}" for number in range(3000)]
    [record] = REPORTERS["otlp-protobuf-summary"].records(latencies([5]), hosts=hosts)
    labels = decode(record, record, format="otlp").batch.labels
    assert [each["host"] for each in labels[::3]] == 2 * hosts


def test_very_many_buckets_are_merged():
    request = request_with(count=5001, explicit_bounds=range(1, 5001), bucket_counts=[1] * 5001)
    batch = decode(request.SerializeToString(), format="otlp").batch
    assert len(batch.histograms[1]) <= 16 * MAX_BUCKETS
    assert Detector(model="normal").feed(batch).values[1:3] == pytest.approx([2500.5, 4951], 1e-4)


def test_vector_may_leave_out_the_last_bucket_or_a_quantile():
    histogram = {"buckets": [{"upper_limit": 8, "count": 90}], "count": 100}
    summary = {"quantiles": [{"quantile": 0.5, "value": 3}], "count": 100}
    decoded = decode(
        {"name": "h", "kind": "incremental", "aggregated_histogram": histogram},
        {"name": "s", "kind": "absolute", "aggregated_summary": summary},
        {"name": "bad", "kind": "absolute", "aggregated_histogram": histogram | {"buckets": 1}},
        format="vector",
    )
    assert decoded.batch.keys == ["h_rate", "h_p50", "h_p99", "s_rate", "s_p50"]
    assert decoded.batch.kinds.tolist()[::3] == [Kind.GAUGE, Kind.COUNTER]
    assert reasons(decoded) == ["bad_histogram"]
    values = Detector(model="normal").feed(decoded.batch).values
    assert values == pytest.approx([100, 8 * 50 / 90, 8])


def test_nulls_in_a_histogram_are_as_if_left_out():
    record = json.loads(otlp_json(request_with(count=9)))
    metric = record["resourceMetrics"][0]["scopeMetrics"][0]["metrics"][0]
    metric["histogram"]["dataPoints"][0] |= {"bucketCounts": None, "explicitBounds": None}
    assert decode(record, format="otlp").batch.keys == ["latency_rate", "sound"]


@pytest.mark.parametrize("name", ["otlp-protobuf-explicit", "otlp-protobuf-explicit-delta"])
@pytest.mark.parametrize("last", [20, 21, 22])
def test_no_quantile_after_a_mute_holds_observations_from_it(name, last):
    reporter, intervals = REPORTERS[name], latencies([30] * 40)
    intervals[10 : last + 1] = [100 * each for each in intervals[10 : last + 1]]
    detector = Detector(model="normal")
    detector.mute(Mute("*", T + 9.5 * STEP, T + (last - 0.5) * STEP))
    tails = points_of(detector.feed(reporter.batch(reporter.records(intervals))), "p99")
    assert max(tails) > last and max(tails.values()) <= 250


def test_distributions_are_packed_as_if_each_came_alone():
    reporter = REPORTERS["vector-distribution-delta"]
    intervals = [np.round(each) for each in latencies([5, 0, 40, 1])] + latencies([600])
    records = reporter.records(intervals)
    flawed = records[0].replace(b'"rate":1', b'"rate":-1')
    together = decode(flawed, *records, format="vector")
    alone = [entry for record in records for entry in reporter.batch([record]).histograms]
    assert together.batch.histograms == alone
    assert [(each.origin, each.reason) for each in together.rejects] == [(0, "bad_histogram")]


def test_explain_knows_a_quantile_and_that_its_buckets_may_hold_a_flag_back():
    reporter, detector = REPORTERS["vector-explicit"], Detector(model="normal")
    detector.feed(reporter.batch(reporter.records(latencies([500] * 40))))
    rate, median = (standing(detector, f'latency_{name}{{host="w1"}}') for name in ("rate", "p50"))
    assert median.quantile and not rate.quantile
    assert "unless it shares a bucket" in Trials(detector, median, {}).judge(49.9, T + 2400).why
