"""What every model promises. A new name in `ModelName` is tested here without a further word."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamer import Detector
from streamer.events import MODELS as NAMES
from tests.families import as_stream
from tests.models.series import (
    CONTINUOUS,
    COUNTS,
    MODELS,
    assert_same,
    eventful,
    healthy,
    noise,
    score,
)

every_model = pytest.mark.parametrize("model", MODELS)
continuous_models = pytest.mark.parametrize("model", CONTINUOUS)
SIDES = {"up": 1, "down": -1, "both": 0}


@every_model
@pytest.mark.parametrize(("window", "warmup", "first"), [(1000, None, 30), (2, None, 2), (9, 5, 5)])
def test_scoring_starts_after_the_warmup(model, window, warmup, first):
    scores = score(model, healthy(model, 60), window=window, warmup=warmup)
    assert np.isnan(scores.p_value[:first]).all()
    assert not scores.flagged[:first].any()
    assert ((scores.p_value[first:] >= 0) & (scores.p_value[first:] <= 1)).all()
    assert model == "auto" or {NAMES[index] for index in scores.model[first:]} == {model}


@every_model
@given(cuts=st.lists(st.integers(0, 900), max_size=6))
@settings(max_examples=5)
def test_where_batches_are_cut_changes_nothing(model, cuts):
    keys, times, values = as_stream(eventful(model, 900))
    detector, edges = Detector(model=model), [0, *sorted(cuts), 900]
    parts = [
        detector.process(keys[part], times[part], values[part], describe=True).records
        for part in map(slice, edges, edges[1:])
    ]
    assert_same(np.concatenate(parts), score(model, values).records)


@every_model
def test_series_do_not_affect_each_other(model):
    rows = np.array([eventful(model, seed=seed) for seed in range(3)])
    keys, times, values = as_stream(rows)
    order = np.argsort(times, kind="stable")
    mixed = Detector(model=model).process([keys[i] for i in order], times[order], values[order])
    for index, row in enumerate(rows):
        np.testing.assert_array_equal(mixed.p_value[index::3], score(model, row).p_value)


@every_model
def test_describing_changes_no_verdict(model):
    values = eventful(model)
    plain, described = Detector(model=model).process(*as_stream(values)), score(model, values)
    np.testing.assert_array_equal(plain.p_value, described.p_value)
    assert_same(plain.records[plain.flagged], described.records[described.flagged])


@every_model
def test_an_event_is_scored_before_it_is_learned(model):
    history = healthy(model, 200)
    near, far = score(model, history, 405), score(model, history, 500)
    for field in ("expected", "lower", "upper"):
        assert near.records[field][-1] == far.records[field][-1]
    assert near.p_value[-1] > far.p_value[-1]


@every_model
def test_the_window_holds_the_latest_points(model):
    values, detector = healthy(model, 130), Detector(model=model, window=50)
    detector.process(*as_stream(values))
    np.testing.assert_allclose(detector.points("0").points[:, 0], values[-50:], rtol=1e-6)


EXTREMES = [0.0, 5e-324, 1e-300, 1e-150, 1e-9, 0.3, 0.1 + 0.2, 1.0, 2.0, 1e9, 2.0**53, 1e150]
any_value = st.sampled_from(EXTREMES) | st.floats(-1e150, 1e150) | st.integers(0, 5).map(float)


@every_model
@given(
    runs=st.lists(st.tuples(any_value, st.sampled_from([1, 1, 1, 3, 50])), max_size=30),
    window=st.sampled_from([2, 3, 5, 40, 1000]),
    direction=st.sampled_from(list(SIDES)),
    alpha=st.sampled_from([0.9, 5e-5, 1e-15, 1e-300]),
)
@settings(max_examples=40)
def test_output_is_finite_whatever_the_input(model, runs, window, direction, alpha):
    values = [1.0, 1.0, 1.0] + [value for value, length in runs for _ in range(length)]
    scores = score(
        model, values, window=window, warmup=2, direction=direction, alpha=alpha, tests=1
    )
    scored = scores.records[~scores.rejected][2:]
    for field in ("p_value", "score", "expected"):
        assert np.isfinite(scored[field]).all(), field
    # A bound is NaN where it would be of no use, which is far beyond every value.
    for field in ("lower", "upper"):
        assert not (abs(scored[field]) > 1e10 * max(map(abs, values))).any(), field
    assert ((scored["p_value"] >= 0) & (scored["p_value"] <= 1)).all()
    assert (scored["score"] >= 0).all()
    assert not (scored["lower"] > scored["upper"]).any()


@every_model
@pytest.mark.parametrize("direction", SIDES)
@pytest.mark.parametrize(("window", "tests"), [(1000, 1000), (20, 5)])
def test_flagging_starts_at_the_bounds(model, direction, window, tests):
    values = eventful(model, 900)
    scores = score(model, values, direction=direction, window=window, tests=tests).records[30:]
    observed = np.where(np.isnan(scores["observed"]), values[30:], scores["observed"])
    above = (observed > scores["upper"]) & (direction != "down")
    below = (observed < scores["lower"]) & (direction != "up")
    np.testing.assert_array_equal(scores["flagged"], above | below)
    assert scores["flagged"].any()
    assert (scores["direction"][above] == 1).all()
    assert (scores["direction"][below] == -1).all()
    assert (scores["p_value"] < scores["threshold"])[scores["flagged"]].all()
    assert np.isfinite(scores["expected"]).all()
    assert not (scores["lower"] > scores["expected"]).any()
    assert not (scores["upper"] < scores["expected"]).any()


@every_model
@pytest.mark.parametrize("direction", SIDES)
def test_only_the_chosen_direction_is_flagged(model, direction):
    for side in (1, -1):
        scores = score(model, healthy(model, 1000), 400 + side * 300, direction=direction)
        assert scores.flagged[-1] == (SIDES[direction] != -side)
        assert scores.direction[-1] == side


@every_model
def test_the_score_ranks_events_whose_p_values_vanish(model):
    large, larger = (score(model, healthy(model, 500), spike) for spike in (10**8, 10**9))
    assert large.flagged[-1]
    assert larger.score[-1] > large.score[-1]


@every_model
@pytest.mark.parametrize(
    ("setting", "passes", "holds"),
    [("min_deviation", 250, 350), ("min_relative_deviation", 0.6, 0.9)],
)
def test_a_least_deviation_holds_back_the_flag_alone(model, setting, passes, holds):
    passed, held = (
        score(model, healthy(model, 1000), 700, **{setting: x}) for x in (passes, holds)
    )
    assert passed.flagged[-1]
    assert not held.flagged[-1]
    assert held.p_value[-1] == passed.p_value[-1]


@continuous_models
@pytest.mark.parametrize(
    ("transform", "forward"), [("log", np.log), ("sqrt", np.sqrt), ("root5", lambda x: x**0.2)]
)
def test_a_transform_is_undone_in_the_output(model, transform, forward):
    values = np.append(noise(300, 400, 20), 4000)
    inside, outside = score(model, values, transform=transform), score(model, forward(values))
    np.testing.assert_allclose(inside.p_value, outside.p_value, rtol=1e-4)
    assert inside.flagged[-1]
    for field in ("expected", "lower", "upper"):
        np.testing.assert_allclose(
            forward(inside.records[field][-1]), outside.records[field][-1], rtol=1e-6
        )


@continuous_models
@pytest.mark.parametrize(("factor", "offset"), [(1e-9, 0), (1e9, 0), (1, 1e9)])
def test_units_do_not_matter(model, factor, offset):
    values = noise(1500, 100, 1)
    values[[700, 900, 1200]] = 112, 85, 130
    plain, converted = score(model, values), score(model, values * factor + offset)
    assert plain.flagged[[700, 900, 1200]].all()
    np.testing.assert_array_equal(plain.flagged, converted.flagged)
    if model != "gamma" or not offset:  # a gamma's skew depends on its distance from zero
        np.testing.assert_allclose(plain.p_value, converted.p_value, rtol=0.02, atol=1e-9)


@pytest.mark.parametrize(
    ("model", "transform", "bad"),
    [(model, "none", [np.nan, np.inf, -np.inf, 1e200]) for model in MODELS]
    + [(model, "log", [0, -1]) for model in CONTINUOUS]
    + [(model, "root3", [-8]) for model in CONTINUOUS]
    + [(model, "none", [-1, 2.5, 1e16]) for model in COUNTS]
    + [("gamma", "none", [-1e-9]), ("gamma", "log", [0.5])],
)
def test_a_rejected_value_leaves_no_trace(model, transform, bad):
    keys, times, values = as_stream(eventful(model))
    places = np.repeat([0, 10, 300], len(bad))
    scores = Detector(model=model, transform=transform).process(
        keys + keys[: len(places)],
        np.insert(times, places, times[places]),
        np.insert(values, places, bad * 3),
        describe=True,
    )
    assert len(scores.rejects) == scores.rejected.sum() == len(places)
    assert all(reject.reason and reject.detail for reject in scores.rejects)
    assert np.isnan(scores.p_value[scores.rejected]).all()
    assert_same(scores.records[~scores.rejected], score(model, values, transform=transform).records)
