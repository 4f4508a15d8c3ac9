"""A quick, seeded version of `benchmarks.calibration`."""

import numpy as np
import pytest
from scipy import stats

from streamer import Detector
from tests import families
from tests.families import as_stream
from tests.models.trials import LONG, PROMISED, SHORT, TRIALS, allowed, false_alarms, found, meets

TESTED = ("auto", "kde", "poisson", "negative-binomial", "gamma", "normal", "iqr", "mad")


@pytest.mark.parametrize("length", [LONG, SHORT])
@pytest.mark.parametrize(
    ("model", "family"), [(model, family) for model in TESTED for family in PROMISED[model]]
)
def test_false_alarms(model, family, length):
    assert false_alarms(model, family, 1e-3, 200_000, length) <= allowed(model, family)


@pytest.mark.parametrize("length", [LONG, SHORT])
@pytest.mark.parametrize(
    "family",
    ["lognormal", "Student's t 3", "Pareto 2.5", "5% non-zero", "Weibull 0.6", "random walk"],
)
def test_false_alarms_at_the_default_threshold(family, length):
    """These families come nearest to their limits."""
    assert false_alarms("auto", family, 5e-5, 1_500_000, length) <= allowed("auto", family)


@pytest.mark.parametrize("family", ["lognormal", "Pareto 2.5"])
def test_a_young_heavy_tail_gets_no_tiny_p_values(family):
    assert false_alarms("auto", family, 1e-6, 1_500_000, SHORT) <= allowed("auto", family)


@pytest.mark.parametrize("family", ["lognormal", "Student's t 3", "5% non-zero", "Poisson 0.1"])
@pytest.mark.parametrize("feature", ["weekday", "load"])
def test_false_alarms_in_young_series_with_features(family, feature):
    keys, times, values = families.stream(
        families.FAMILIES[family]._replace(step=families.DAY), 4000, SHORT
    )
    load = {"load": np.random.default_rng(0).random(len(values))} if feature == "load" else None
    p_values = Detector(model="kde", features=feature).process(keys, times, values, load).p_value
    for threshold in (2.5e-3, 5e-5):
        share = (p_values < threshold).sum() / np.isfinite(p_values).sum()
        assert share <= allowed("kde", family) * threshold


@pytest.mark.parametrize(
    ("model", "trial"),
    [(model, name) for name in TRIALS for model in TRIALS[name].targets if model in TESTED],
)
def test_power(model, trial):
    assert meets(found(model, trial, 100), TRIALS[trial].targets[model])


def negative_binomial(mean, shape):
    return stats.nbinom(shape, shape / (shape + mean))


@pytest.mark.parametrize(
    ("model", "law", "least"),
    [(model, stats.norm(), 0.5) for model in ("normal", "iqr")]
    + [("mad", stats.norm(), 0.3)]  # 0.62 in the long run, and ±0.12 from seed to seed
    + [("gamma", stats.gamma(shape), 0.1) for shape in (0.2, 1, 30)]
    + [("poisson", stats.poisson(mean), 0.5) for mean in (100, 1e6)]
    + [("poisson", stats.poisson(mean), 0) for mean in (0.01, 0.2, 0.8, 1.3, 2, 3, 6, 15)]
    + [("negative-binomial", negative_binomial(*law), 0.3) for law in [(15, 10), (1e6, 5)]]
    + [
        ("negative-binomial", negative_binomial(*law), 0) for law in [(0.1, 0.05), (1, 0.5), (3, 2)]
    ],
    ids=lambda value: str(value.args) if hasattr(value, "args") else None,
)
@pytest.mark.parametrize("direction", ["both", "up"])
def test_the_first_scored_event(model, law, least, direction):
    """The true chance of a value outside the bounds is far less noisy than a count of flags."""
    values = law.rvs((10_000, 31), random_state=np.random.default_rng(0))
    detector = Detector(model=model, direction=direction, window=30)
    first = detector.process(*as_stream(values), describe=True).records[30::31]
    below = law.cdf(np.nextafter(first["lower"], -np.inf)) * (direction == "both")
    assert least <= (below + law.sf(np.nan_to_num(first["upper"], nan=np.inf))).mean() / 5e-5 <= 1.5
