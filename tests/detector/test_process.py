from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest

from streamer import Detector
from streamer.config.settings import Settings
from streamer.detector import snapshots
from streamer.detector.engine import ROUND
from streamer.errors import StreamerError
from streamer.events import Batch, Features
from tests.detector.streams import START, batch, minutes, noise, series

TIMES, VALUES = minutes(50), noise(50)


def p_values(keys="a", times=TIMES, values=VALUES, **keywords):
    return Detector(model="normal", **keywords).process(keys, times, values).p_value


def test_there_is_an_entry_per_event_and_no_p_value_in_warm_up():
    scores = Detector(model="normal").process(["a"] * 50, TIMES, [*VALUES[:-1], 99])
    assert len(scores) == 50 and scores.flagged.dtype == bool
    assert np.isnan(scores.p_value).tolist() == [True] * 30 + [False] * 20
    assert np.flatnonzero(scores.opens).tolist() == [49]
    assert repr(scores) == "<Scores of 50 events: 1 flagged, 0 rejected>"
    with pytest.raises(AttributeError, match="p_value"):
        _ = scores.pvalue


@pytest.mark.parametrize(
    "convert",
    [list, tuple, iter, np.array, pa.array, lambda column: np.repeat(column, 2)[::2]],
)
def test_any_sequence_will_do(convert):
    given = p_values(convert(["a"] * 50), convert(TIMES.tolist()), convert(VALUES.tolist()))
    np.testing.assert_array_equal(given, p_values())


def test_keys_are_compared_as_text():
    detector = Detector(model="normal")
    detector.process([7, "7", b"7", np.str_("7"), np.int64(7), (1, 2)], TIMES[:6], VALUES[:6])
    assert detector.keys() == ["7", "(1, 2)"] and {type(key) for key in detector.table.slots} == {
        str
    }
    assert len(detector.points(7).points) == 5 and detector.points("other") is None


@pytest.mark.parametrize(
    "times",
    [
        np.array([START], "i8"),
        np.array(["2026-01-01"], "datetime64[ns]"),
        [datetime(2026, 1, 1, tzinfo=UTC)],
        [datetime(2026, 1, 1, 1)],
    ],
)
def test_datetimes_become_epoch_seconds(times):
    detector = Detector(model="normal", timezone="Europe/Paris")
    detector.process("a", times, [1])
    assert detector.table.used["clock"]["last"].tolist() == [START]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((["a", "b"], [1], [1]), "2 keys, 1 timestamps and 1 values"),
        ((["a"], [1], [1, 2]), "1 keys, 1 timestamps and 2 values"),
        ((["a"], [1], [1], {"x": [1, 2]}), "2 of the feature 'x' for 1 events"),
        ((["a"], [1], [1], [[1]]), "must map each name"),
        ((["a"], [1], ["high"]), "values must be numbers"),
        ((["a"], [1], [10**400]), "values must be numbers"),
        ((["a"], ["today"], [1]), "timestamps must be numbers"),
        ((["a"], [1], [[1]]), "flat sequence"),
        (("a", 1, 1), "flat sequence"),
        ((["a"], [1]), "no values"),
    ],
)
def test_wrong_arguments_are_named(arguments, message):
    with pytest.raises(StreamerError, match=message):
        Detector(model="normal").process(*arguments)


def test_wrong_settings_are_named():
    with pytest.raises(StreamerError, match="Did you mean 'window'"):
        Detector(windw=10)
    with pytest.raises(StreamerError, match="as keywords"):
        Detector("kde")
    assert (
        Detector(Settings(window=50), alpha=0.1).settings == Detector(window=50, alpha=0.1).settings
    )


def test_no_events_and_more_than_a_round():
    assert len(Detector(model="normal").process([], [], [])) == 0
    assert Detector(model="normal").feed(batch([], [])).alerts == []
    times, values = minutes(ROUND + 100), noise(ROUND + 100)
    detector = Detector(model="normal")
    halves = [detector.process("a", times[cut], values[cut]) for cut in (np.s_[:999], np.s_[999:])]
    joined = np.concatenate([half.p_value for half in halves])
    np.testing.assert_array_equal(p_values("a", times, values), joined)


def test_values_that_are_no_number_are_counted_and_never_read_as_zero():
    values = [*noise(500), np.nan, np.inf, None, "NaN", *noise(20, 1), 100]
    scores = Detector().process("a", minutes(525), values)
    assert [reject[:2] for reject in scores.rejects] == [
        (i, "not_a_number") for i in range(500, 504)
    ]
    assert np.flatnonzero(scores.rejected).tolist() == [500, 501, 502, 503]
    assert np.isnan(scores.p_value[500:504]).all() and not np.isnan(scores.p_value[504:]).any()
    assert np.flatnonzero(scores.flagged[500:]).tolist() == [24]


@pytest.mark.parametrize(
    ("keywords", "time", "value", "reason"),
    [
        ({}, START, -np.inf, "not_a_number"),
        ({}, np.nan, 1, "bad_timestamp"),
        ({}, START * 1000, 1, "bad_timestamp"),
        ({}, START, 1e200, "out_of_domain"),
        ({"transform": "log"}, START, 0, "out_of_domain"),
        ({"transform": "sqrt"}, START, -1, "out_of_domain"),
        ({"model": "poisson"}, START, -1, "out_of_domain"),
        ({"model": "poisson"}, START, 1.5, "out_of_domain"),
    ],
)
def test_a_rejected_event_touches_no_state(keywords, time, value, reason):
    clean, tried = (Detector(**{"model": "normal", "max_series": 1} | keywords) for _ in "ab")
    for detector in (clean, tried):
        detector.feed(series("a", [3]))
    outcome = tried.feed(batch(["a", "new"], [time] * 2, [value] * 2))
    assert [reject[:2] for reject in outcome.rejects] == [(0, reason), (1, reason)]
    assert outcome.keys == [] and snapshots.dump(tried) == snapshots.dump(clean)


def test_an_event_that_lacks_a_feature_is_rejected_by_name():
    detector = Detector(model="kde", features=["load", "hour"])
    given = [{"load": 1}, {"other": 1}, {"load": np.inf}, {"load": 2, "other": 5}]
    outcome = detector.feed(batch("a", minutes(4), [1, 2, 3, 4], given))
    reasons = [(reject.reason, "'load'" in reject.detail) for reject in outcome.rejects]
    assert reasons == [("missing_feature", True), ("bad_feature", True)]
    assert "'load'" in detector.process(["a"], [START], [1.0]).rejects[0].detail
    window = detector.points("a")
    assert (window.features, window.derived) == (("load", "hour"), ("hour",))
    assert window.points[:, :2].tolist() == [[1, 1], [4, 2]]


def test_a_series_takes_the_features_of_its_first_event():
    detector = Detector(model="kde")
    given = [{"x": 1}, {}, {"a": 9, "x": 2}, {"x": 5}, {}]
    outcome = detector.feed(batch(list("ababa"), minutes(5), range(5), given))
    assert [reject[:2] for reject in outcome.rejects] == [(4, "missing_feature")]
    assert detector.points("a").points.tolist() == [[0, 1], [2, 2]]
    assert detector.points("b").features == ()


def test_sets_of_features_are_bounded_and_freed():
    detector, keys = Detector(model="kde", window=10), [f"k{index}" for index in range(300)]
    outcome = detector.feed(batch(keys, minutes(300), noise(300), [{key: 1} for key in keys]))
    assert [reject.reason for reject in outcome.rejects] == ["too_many_features"] * 44
    assert not detector.process("plain", [START], [1]).rejects
    detector.forget("k0")
    assert not detector.process("late", [START], [1], {"late": [1]}).rejects
    wide = {f"x{index}": [1] for index in range(17)}
    assert Detector(model="kde").process("a", [START], [1], wide).rejected.all()


@pytest.mark.parametrize(
    "short",
    [
        {"times": np.zeros(1)},
        {"values": np.zeros(3)},
        {"labels": [None]},
        {"kinds": np.zeros(0, np.int8)},
        {"origins": np.arange(1)},
        {"features": Features([("x",)], np.zeros((2, 1)))},
        {"features": Features([("x",)] * 2, np.zeros((1, 1)))},
    ],
)
def test_a_batch_refuses_columns_of_unequal_length(short):
    with pytest.raises(StreamerError, match=f"2 keys but . {next(iter(short))[:5]}"):
        Batch(**{"keys": ["a", "b"], "times": np.zeros(2), "values": np.zeros(2)} | short)


@pytest.mark.parametrize("odd", [1, 2, 5])
def test_odd_first_events_with_a_feature_do_not_bind_their_series(odd):
    given, values = [{"x": 1}] * odd + [{}] * 500, noise(odd + 500)
    values[-1] = 100
    outcome = Detector().feed(batch("a", minutes(odd + 500), values, given))
    assert [reject.reason for reject in outcome.rejects] == ["missing_feature"] * (odd - 1)
    assert not np.isnan(outcome.scores["p_value"][-400:]).any() and outcome.scores["flagged"][-1]


def test_a_series_whose_producer_drops_a_feature_for_good_is_scored_again():
    detector = Detector(model="kde")
    detector.process("a", minutes(400), noise(400), {"x": noise(400, 1)})
    scores = detector.process("a", minutes(400, START + 24_000), noise(400))
    assert scores.rejected.tolist() == [True] * 255 + [False] * 145
    assert detector.points("a").features == () and not np.isnan(scores.p_value[-100:]).any()


@pytest.mark.parametrize(
    ("given", "features"),
    [
        ([{"x": 1}, {}] + [{"x": 1}] * 8, ("x",)),
        ([{"x": 1}, {}] * 5, ()),
        ([{"x": 1, "y": 1}] + [{"y": 1}] * 9, ("y",)),
    ],
)
def test_a_series_settles_on_the_features_that_its_events_agree_on(given, features):
    detector = Detector(model="kde")
    assert not detector.feed(batch("a", minutes(10), noise(10), given)).rejects
    assert detector.points("a").features == features and len(detector.points("a").points) >= 7
