import numpy as np
import pytest

from streamer import Detector
from streamer.events import Kind
from tests.detector.streams import START, batch, kinds, minutes, noise, series, ticks


def test_a_reset_raises_no_alert():
    outcome = Detector().feed(series("hits_total", [*range(0, 5001, 10), 4, 14]))
    assert outcome.alerts == [] and outcome.skipped == {"counter_start": 1, "counter_reset": 1}
    assert set(outcome.values) == {10 / 60}
    assert outcome.indices[-1] == 502 and outcome.scores["p_value"][-1] > 0.05


def test_an_older_or_repeated_sample_is_never_a_reset():
    times = START + np.array([0, 60, 120, 60, 120, 180])
    outcome = Detector(model="normal").feed(batch("a_total", times, [0, 60, 120, 60, 7, 240]))
    assert outcome.values.tolist() == [1, 1, 2]
    assert outcome.skipped == {"counter_start": 1, "late": 2}


def test_a_jump_in_the_rate_is_flagged():
    steps = np.random.default_rng(0).poisson(600, 300)
    steps[-1] = 1200
    [alert] = Detector(model="normal").feed(series("a_total", steps.cumsum())).alerts
    assert alert.value == 20 and alert.expected == pytest.approx(10, abs=0.2)


@pytest.mark.parametrize(
    ("key", "kind", "counter", "scored"),
    [
        ("a", Kind.UNTYPED, None, [60, 180]),
        ('a_total{b="c"}', Kind.UNTYPED, None, [2]),
        ("a_count", Kind.UNTYPED, None, [2]),
        ("a_sum", Kind.UNTYPED, None, [2]),
        ("a_bucket", Kind.UNTYPED, None, [2]),
        ('a{b="c_total"}', Kind.UNTYPED, None, [60, 180]),
        ("a_total", Kind.GAUGE, None, [60, 180]),
        ("a", Kind.COUNTER, None, [2]),
        ("a_total", Kind.COUNTER, False, [60, 180]),
        ("a", Kind.GAUGE, True, [2]),
    ],
)
def test_a_rule_outranks_the_format_which_outranks_the_name(key, kind, counter, scored):
    detector = Detector(model="normal", rules=[{"match": "a*", "counter": counter}])
    outcome = detector.feed(batch(key, minutes(2), [60, 180], kinds=[kind] * 2))
    assert outcome.values.tolist() == scored


@pytest.mark.parametrize("mean", [0.1, 20])
def test_a_gauge_with_a_counters_name_is_found_out(mean):
    values = np.random.default_rng(0).poisson(mean, 300)
    detector = Detector(model="normal", tests=1e15)
    outcome = detector.feed(series("error_count", values))
    assert outcome.values[-200:].tolist() == values[-200:].tolist()
    learned = detector.points("error_count").points[:, 0]
    assert len(learned) > 100 and (learned % 1 == 0).all()
    told = Detector(model="normal", counter=True).feed(series("error_count", values))
    assert told.skipped["counter_reset"] == np.count_nonzero(np.diff(values) < 0)


def test_a_count_model_gets_the_increase():
    assert Detector(model="poisson").feed(series("a_total", [5, 12])).values.tolist() == [7]


def test_a_rate_outside_the_domain_is_rejected():
    outcome = Detector(model="normal", transform="log").feed(series("a_total", [0, 60, 60, 120]))
    assert outcome.values.tolist() == [1, 1]
    assert [reject[:2] for reject in outcome.rejects] == [(2, "out_of_domain")]


def test_a_counter_gets_over_one_wrong_time():
    times = minutes(100)
    times[50] += 365 * 86400
    outcome = Detector(model="normal").feed(batch("a_total", times, 60 * np.arange(100)))
    assert outcome.skipped["late"] == 8 and outcome.values[-30:].tolist() == [1] * 30


@pytest.mark.parametrize("model", ["auto", "poisson"])
@pytest.mark.parametrize("readings", [[0], [0, 0, 0], [49_000], [7, 0]])
def test_a_meter_that_drops_out_and_comes_back_shows_no_rise(readings, model):
    for seed in range(20):
        values = 50_000.0 + np.random.default_rng(seed).poisson(2, 600).cumsum()
        back = 500 + len(readings)
        values[500:back] = readings
        scores = Detector(model=model).process("energy_total", minutes(600), values)
        assert not np.isnan(scores.p_value[back:]).any()
        assert not scores.flagged[back : back + 20].any()


def test_a_true_reset_is_not_bridged_when_the_counter_soon_passes_its_old_value():
    values = [*range(0, 6001, 60), 0, 60, 0, 60, 120]
    assert set(Detector(model="normal").feed(series("a_total", values)).values) == {1}


def test_a_burst_across_a_bad_reading_is_still_flagged():
    values = 50_000.0 + np.random.default_rng(0).poisson(20, 502).cumsum()
    values[500], values[501] = 0, values[501] + 1000
    assert Detector().process("energy_total", minutes(502), values).flagged[501]


@pytest.mark.parametrize(
    ("key", "past", "value"),
    [
        ("healthy_host_count", [12] * 2000, 0),
        ("healthy_host_count", [12] * 2000, 11),
        ("mem_total", [2**34] * 2000, 2**33),
        ("mem_total", [2**33] * 500 + [2**34] * 2000, 2**33),
    ],
)
def test_the_fall_of_a_steady_gauge_with_a_counters_name_is_found(key, past, value):
    detector = Detector()
    detector.feed(series(key, past))
    alert = detector.feed(series(key, [value], START + 60 * len(past))).alerts[-1]
    assert (alert.opens, alert.value, alert.direction) == (True, value, "down")
    assert alert.expected == pytest.approx(past[-1])


@pytest.mark.parametrize(
    ("values", "kind"),
    [([5] * 500 + [6] * 500 + [0] * 50, Kind.UNTYPED), ([6] * 1000 + [0] * 50, Kind.COUNTER)],
)
def test_the_reset_of_a_rare_counter_raises_no_alert(values, kind):
    scores = Detector().feed(batch("a_total", minutes(1050), values, kinds=[kind] * 1050)).scores
    assert not scores["flagged"][-60:].any() and not np.isnan(scores["p_value"][-60:]).any()


def test_one_small_fall_gives_a_gauge_away():
    values = [12] * 50 + [13] * 9 + [12] * 2000 + [0]
    outcome = Detector(model="normal").feed(series("healthy_host_count", values))
    assert outcome.values[-2001:].tolist() == values[-2001:] and outcome.scores["opens"][-1]


def test_a_counter_that_was_reset_before_it_ever_rose_becomes_a_counter_again():
    outcome = Detector().feed(series("a_total", [1000, *range(0, 30_000, 60)]))
    assert outcome.alerts == [] and outcome.values[-450:].tolist() == [1] * 450


@pytest.mark.parametrize("mean", [1, 600])
@pytest.mark.parametrize("period", [40, 400])
def test_a_counter_without_a_counters_name_is_found_out_and_its_resets_are_quiet(mean, period):
    steps = np.random.default_rng(0).poisson(mean, (1200 // period, period))
    values = steps.cumsum(axis=1).ravel().astype(float)
    values[:period] += 1e6
    outcome = Detector(model="normal", tests=1e15).feed(series("bytes_sent", values))
    assert outcome.alerts == [] and outcome.skipped == {"counter_reset": len(steps) - 1}
    assert outcome.values[-30:] == pytest.approx(steps[-1, -30:] / 60)


def test_a_climb_in_fractions_is_a_gauge_until_it_starts_again_from_zero():
    values = np.tile(60.25 * np.arange(100), 2)
    outcome = Detector(model="normal", tests=1e15).feed(series("cpu_seconds", values))
    assert outcome.alerts == []
    assert outcome.values.tolist() == [*values[:100], *[60.25 / 60] * 99]


@pytest.mark.parametrize("past", [np.full(200, 50.0), noise(200, mean=50).round()])
def test_a_gauge_that_starts_to_leak_stays_a_gauge(past):
    values = [*past, *range(60, 210)]
    assert Detector(model="normal").feed(series("heap", values)).values.tolist() == values


def test_a_smooth_gauge_that_starts_by_rising_ends_as_a_gauge():
    values = (2000 - 500 * np.cos(np.arange(1000) / 30)).round()
    outcome = Detector(model="normal", tests=1e15).feed(series("watts", values))
    assert outcome.alerts == [] and outcome.values[-900:].tolist() == values[-900:].tolist()


def test_the_fall_of_a_gauge_that_had_only_grown_is_flagged():
    values = 1e6 + np.random.default_rng(0).poisson(600, 300).cumsum()
    values[-1] *= 0.7
    [alert] = Detector(model="normal", tests=1e9).feed(series("rows", values)).alerts
    assert alert.direction == "down" and alert.value < 0


@pytest.mark.parametrize(
    ("key", "kind", "settings"),
    [
        ("disk_percent", Kind.UNTYPED, {}),
        ("disk", Kind.GAUGE, {}),
        ("disk", Kind.UNTYPED, {"range": (0, 100)}),
        ("disk", Kind.UNTYPED, {"counter": False}),
    ],
)
def test_what_is_known_to_be_a_gauge_may_rise_for_ever(key, kind, settings):
    events = batch(key, minutes(90), np.arange(90), kinds=[kind] * 90)
    assert Detector(model="normal", **settings).feed(events).values.tolist() == list(range(90))


def test_a_type_that_comes_later_outranks_the_guess():
    events = batch("a", minutes(5), [0, 60, 120, 180, 0], kinds=[0, 0, 2, 2, 2])
    outcome = Detector(model="normal").feed(events)
    assert outcome.values.tolist() == [0, 60, 1, 1] and outcome.skipped == {"counter_reset": 1}


@pytest.mark.parametrize(
    ("key", "kind"), [('a_bucket{job="b",le="0.5"}', Kind.UNTYPED), ("uptime", Kind.UNSCORED)]
)
def test_buckets_and_clocks_are_scored_only_on_request(key, kind):
    detector, events = Detector(model="normal"), batch(key, minutes(2), [0, 60], kinds=[kind] * 2)
    assert detector.feed(events).skipped == {"unscored": 2} and detector.keys() == []
    assert Detector(model="normal", counter=True).feed(events).values.tolist() == [1]


@pytest.mark.parametrize(("silence", "records"), [(None, []), (5, ["silence"])])
def test_a_sporadic_gauge_may_pause(silence, records):
    detector = Detector(model="normal", silence=silence)
    detector.feed(batch("a", minutes(20), noise(20), kinds=[Kind.SPORADIC] * 20))
    assert kinds(ticks(detector, START + 1200, START + 3000)) == records
