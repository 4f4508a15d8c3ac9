"""The kernel density and its tails, against worked examples and slow references."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, stats

from streamer import Detector
from streamer.errors import StreamerError
from streamer.events import VIEWS
from streamer.models.kde import tails, valleys
from streamer.stats import KernelDensity
from tests import families
from tests.families import DAY, START, as_stream
from tests.models.series import noise, score

POINTS = [5, 5.5, 4.7, 5.6, 6.2, 5.4, 5.7, 4.3, 4.9, 8.3, 8.1, 7.9, 8.5, 8.6, 8.4, 8.9, 9]
NIGHTS = [(5.5, 0), (5.7, 1), (6.5, 2), (6.4, 3), (6.8, 4), (8.6, 5), (8.7, 6)]
seeds = st.integers(0, 1000)
kernel_models = pytest.mark.parametrize("model", ["kde", "auto"])


def given_features(values, model="kde", settings=None, **features):
    detector = Detector(model=model, **(settings or {}))
    return detector.process(*as_stream(values), features, describe=True)


@pytest.mark.parametrize(("query", "density"), [(5.5, 0.183821), (10, 0.062001)])
def test_worked_densities(query, density):
    streamed = score("kde", POINTS, query, bandwidth=1, warmup=len(POINTS))
    assert streamed.density[-1] == pytest.approx(density, abs=1e-6)
    assert KernelDensity(POINTS, 1).pdf(query) == pytest.approx(density, abs=1e-6)


@pytest.mark.parametrize(
    ("query", "density", "expected"),
    [((6.8, 0), 0.020480, 5.630), ((8.3, 0), 0.001574, 5.630), ((8.3, 5), 0.039499, 8.451)],
)
def test_worked_densities_given_the_day(query, density, expected):
    hours, days = np.transpose([*NIGHTS, query])
    streamed = given_features(hours, settings={"bandwidth": 1, "warmup": 7}, day=days)
    whole = KernelDensity(NIGHTS, 1)
    assert [streamed.density[-1], whole.pdf(query)] == pytest.approx([density] * 2, abs=1e-6)
    assert [streamed.expected[-1], whole.expected(query[1])] == pytest.approx([expected] * 2, 1e-4)


@given(seed=seeds, size=st.integers(1, 200), axes=st.integers(1, 3))
def test_the_density_equals_scipys(seed, size, axes):
    rng = np.random.default_rng(seed)
    points, queries = rng.normal(size=(size, axes)), rng.normal(0, 3, (10, axes))
    density = KernelDensity(points, rng.uniform(0.3, 2, axes))
    slow = stats.norm.pdf(queries[:, None], points, density.bandwidth).prod(axis=2).mean(axis=1)
    np.testing.assert_allclose(density.pdf(queries), slow, rtol=1e-9, atol=1e-290)


@given(seed=seeds, scale=st.sampled_from([1e-12, 1, 1e12]), centre=st.sampled_from([-50, 0, 50]))
def test_expected_is_the_highest_mode(seed, scale, centre):
    rng = np.random.default_rng(seed)
    points = centre + rng.normal(size=300) + 12 * (rng.random(300) < 0.25)
    width = KernelDensity(points).bandwidth[0]
    grid = np.linspace(centre - 4, centre + 16, 2000)

    def depth(at):
        return -stats.norm.pdf(np.asarray(at)[..., None], points, width).mean(axis=-1)

    start = grid[depth(grid).argmin()]
    lowest = optimize.minimize_scalar(depth, bounds=(start - 0.1, start + 0.1)).fun
    assert depth(KernelDensity(points * scale).expected() / scale) == pytest.approx(lowest, 0.002)
    streamed = score("kde", points * scale, centre * scale, bandwidth=width * scale)
    assert depth(streamed.expected[-1] / scale) == pytest.approx(lowest, 0.05)


def test_the_bandwidth_sees_past_modes_outliers_and_ties():
    points = noise(1000, 0)
    plain = KernelDensity(points).bandwidth[0]
    assert plain == pytest.approx(0.9 * 1000**-0.2, rel=0.25)
    for awkward in (points + 1000 * (np.arange(1000) % 2), [*points, 1e9], points.round()):
        assert plain / 2 < KernelDensity(awkward).bandwidth[0] < 3 * plain
    assert KernelDensity([0.3] * 10).expected() == 0.3


@pytest.mark.parametrize("wrong", [{"points": []}, {"bandwidth": 0}, {"bandwidth": [1, 2]}])
def test_a_wrong_argument_is_refused(wrong):
    with pytest.raises(StreamerError):
        KernelDensity(**{"points": POINTS} | wrong)


@given(seed=seeds, size=st.integers(5, 900))
def test_the_peaks_are_those_of_the_last_generations(seed, size):
    """With no patience, each value is an excursion by itself."""
    values, generation = np.random.default_rng(seed).normal(size=size), 200
    [tail] = np.zeros(1, tails.Tail.dtype).view(np.recarray)
    for count, value in enumerate(values):
        tail.events[0] = count % 16  # too young for any excursion to last
        tails.add(tail, value, generation, 1)
    remembered = values[max(0, size // generation - 1) * generation :]
    np.testing.assert_array_equal(tail.peaks[0, : tail.sizes[0]], np.sort(remembered)[::-1][:65])


@pytest.mark.parametrize("bend", [-0.7, 0.0, 0.9])
def test_the_tail_is_an_average_over_the_scales_error(bend):
    peaks = np.sort(np.random.default_rng(0).exponential(size=41))[::-1]
    fit = tails.fit_peaks(peaks, 1000.0, 2.0, bend, 0.0)

    def straight(value):
        slope = (lambda e: 1 / (1 + bend / 2 * e)) if bend > 0 else (lambda e: 1 - bend / 2 * e)
        return integrate.quad(slope, 0, value - peaks[-1])[0]

    rate = stats.gamma(40, scale=1 / sum(map(straight, peaks)))
    for value in (1.0, 4.0, 6.0):
        slow = 41 / 1001 * rate.expect(lambda r, x=value: np.exp(-r * straight(x)))
        assert tails.survival(fit, value) == pytest.approx(slow, rel=0.01)
        assert tails.quantile(fit, tails.survival(fit, value)) == pytest.approx(value)


@given(seed=seeds, value=st.floats(-3, 3))
def test_a_rank_is_that_among_the_points_read(seed, value):
    points = np.random.default_rng(seed).normal(size=400)
    found = valleys.locate(points, value, 0.1)
    candidates = [
        (
            ((read >= value).sum() + 1) / (len(read) + 1),
            ((read <= value).sum() + 1) / (len(read) + 1),
        )
        for read in (points[:end] for end in range(64, 500, 64))
    ]
    assert found[:2] in candidates
    assert found[2] == (abs(points - value) <= 0.1).any()


@kernel_models
def test_a_valley_is_flagged_by_name(model):
    history = families.sample(families.two_modes(20), 1, 2000)[0]
    last = score(model, history, 10).records[-1]
    assert last["flagged"] and VIEWS[last["view"]] == "valley"
    assert not last["lower"] <= 10 <= last["upper"]


def test_a_density_cut_off_replaces_the_p_value():
    settings = {"bandwidth": 1, "warmup": len(POINTS), "density_below": 0.1}
    usual, rare = (score("kde", POINTS, last, **settings) for last in (5.5, 10))
    assert (usual.flagged[-1], rare.flagged[-1], rare.threshold[-1]) == (False, True, 0.1)


@kernel_models
def test_sunday_does_not_mask_monday(model):
    nights = families.sleep(1, 57)[0]
    nights[-1] = 9.3
    scores = Detector(model=model, features="weekday", tests=5).process(*as_stream(nights, DAY))
    assert scores.flagged[-1]
    assert scores.expected[-1] == pytest.approx(7, abs=0.5)


def test_only_a_derived_hour_wraps_around():
    hours = np.array([23.9] * 20 + [12.0] * 20 + [0.1])
    values = np.where(hours == 12, 0.0, 50.0) + noise(41, 0)
    times = START + DAY * np.arange(41) + 3600 * hours
    derived, supplied = (
        Detector(model="kde", features="hour").process("a", times, values, given, describe=True)
        for given in (None, {"hour": hours})
    )
    assert derived.expected[-1] == pytest.approx(50, abs=2)
    assert supplied.expected[-1] == pytest.approx(0, abs=2)


@kernel_models
@pytest.mark.parametrize("scale", [1e-9, 1.0, 1e9])
def test_constant_and_collinear_features_each_on_its_own_scale(model, scale):
    load = np.random.default_rng(1).uniform(0, 10, 1500)
    values = 5 * load + noise(1500, 0)
    load[-1], values[-1] = 2, 30  # ordinary, but not at this load
    scores = given_features(values, model, load=load * scale, twice=2 * load, one=np.ones(1500))
    assert scores.flagged[-1] and scores.flagged.sum() <= 3
    assert scores.lower[-1] < scores.expected[-1] < scores.upper[-1] < 30
    assert scores.expected[-1] == pytest.approx(10, abs=1.5)


def test_a_shift_given_features_becomes_the_new_normal():
    side = np.arange(2000) % 2
    values = 50 * side + noise(2000) + 20 * (np.arange(2000) >= 1000)
    scores = given_features(values, side=side)
    assert scores.opens[1000] and scores.flagged[1100:].sum() <= 1
    assert scores.expected[-1] == pytest.approx(80, abs=1)
