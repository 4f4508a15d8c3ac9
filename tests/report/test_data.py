"""What the page is given to draw."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer import Detector
from streamer.errors import StreamerError
from streamer.events import Batch
from streamer.report import page, ranking, trace
from streamer.report.names import short_names
from streamer.report.page import Report
from streamer.stats import KernelDensity
from tests.report.reports import START, batch_of, minutes, noise, panel_of, report_of


@pytest.mark.parametrize("publish", ["flagged", "incidents", "all"])
def test_a_report_changes_no_alert_and_lists_each_incident(publish):
    batch = batch_of("a", noise(400, {100: 50, 101: 90, 300: -40}))
    report = Report(Detector(model="normal", publish=publish), "test", ["mad"])
    alerts = report.feed(batch).alerts
    assert alerts == Detector(model="normal", publish=publish).feed(batch).alerts
    listed = sorted((row["start"], row["outcome"]) for row in report.data({})["incidents"])
    assert listed == [(1000 * (START + 60 * minute), "recovered") for minute in (100, 300)]


@pytest.mark.parametrize("publish", ["flagged", "incidents"])
@pytest.mark.parametrize("size", [7, 400])
def test_incidents_are_ranked_by_their_lowest_p_value(publish, size):
    values = noise(400, {100: 14, 103: 17, 105: 15, 300: 15})
    report = Report(Detector(model="normal", publish=publish), "test")
    for first in range(0, 400, size):
        report.feed(batch_of("a", values[first : first + size], first))
    p_values = Detector(model="normal").feed(batch_of("a", values)).scores["p_value"]
    rows = report.data({})["incidents"]
    assert [row["p_value"] for row in rows] == [p_values[103], p_values[300]]
    assert rows[0]["sentence"].startswith("14 at 23:54")


def test_long_names_keep_what_tells_them_apart():
    shared = 'cluster="production-europe-west-1",namespace="shop/checkout"'
    keys = [f'cpu{{{shared},core="{core}",pod="cart-{pod}"}}' for core in "01" for pod in "ab"]
    paths = [
        f"exports/2026/production/europe-west-1/{pod}/checkout/cpu_utilization" for pod in "ab"
    ]
    names = short_names([*keys, *paths, 'up{job="a"}'])
    assert names[keys[1]] == 'cpu{…namespace="shop/checkout",core="0",pod="cart-b"}'
    assert names[paths[1]] == "exports/2026/production/europe-west-1/b/checkout/…"
    assert names['up{job="a"}'] == 'up{job="a"}'


PARTS = st.sampled_from(["a", "b" * 30, 'x="1"', 'x="2"', *'{},/."=…\\'])


@given(st.sets(st.lists(PARTS, min_size=1, max_size=12).map("".join), max_size=8))
def test_different_keys_never_share_a_short_name(keys):
    assert len(set(short_names(keys).values())) == len(keys)


def test_a_short_series_is_drawn_whole_with_the_detectors_own_band():
    values = noise(4000, {200: 50})
    panel = panel_of(report_of({"a": values}), "a")
    scores = Detector(model="normal").feed(batch_of("a", values), describe=True).scores
    assert panel["values"]["value"] == values.tolist()
    assert minutes(panel["band"]).tolist() == list(range(30, 4000))
    for name in ("expected", "lower", "upper"):
        assert panel["band"][name] == pytest.approx(scores[name][30:], abs=1e-3)
    assert (minutes(panel["flags"]).tolist(), panel["flags"]["value"]) == ([200], [50])


@given(st.lists(st.integers(-9, 9), min_size=1, max_size=300), st.integers(1, 40))
def test_thinning_in_steps_keeps_both_extremes_of_every_stretch(values, size):
    sample, values = (
        trace.ThinnedPoints(trace.VALUE, "value", "value", share=1 / 512),
        np.array(values),
    )
    for start in range(0, len(values), size):
        positions = np.arange(start, min(start + size, len(values)))
        lengths = positions[-1:] + 1
        columns = {"position": positions, "time": positions, "value": values[positions]}
        sample.add(lengths, series=0 * positions, opening=0 * positions, **columns)
        kept = sample.settle(lengths)
    (stride,) = sample.strides(lengths)
    assert len(kept) <= 2 * 8 + 2
    for start in range(0, len(values), stride):
        stretch, drawn = (
            values[start : start + stride],
            kept[kept["position"] // stride == start // stride],
        )
        assert (drawn["value"].min(), drawn["value"].max()) == (stretch.min(), stretch.max())


def test_a_long_series_keeps_its_spikes_and_every_point_around_an_incident():
    unflagged = {20_001: 11.5, 90_007: 8.5}
    panel = panel_of(report_of({"a": noise(200_000, unflagged | {150_003: 99})}), "a")
    drawn = dict(zip(minutes(panel["values"]), panel["values"]["value"], strict=True))
    assert panel["thinned"] and len(drawn) < 9000
    assert unflagged.items() <= drawn.items()
    assert set(range(149_960, 150_050)) <= drawn.keys()
    assert panel["flags"]["value"] == [99]


def test_memory_and_describing_do_not_grow_with_the_input(monkeypatch):
    monkeypatch.setattr(trace, "STRETCHES", 2**13)
    report, keys = Report(Detector(model="normal"), "test"), [f"k{n}" for n in range(100)] * 100
    peaks, described = [], []
    report.feed(batch_of("compiles", [1.0]))
    tracemalloc.start()
    for number in range(60):
        times = START + np.arange(len(keys)) // 100 + 100.0 * number
        scores = report.feed(Batch(keys, times, noise(len(keys), seed=number))).scores
        described.append(np.mean(~np.isnan(scores["expected"])))
        peaks.append(tracemalloc.get_traced_memory()[1])
    tracemalloc.stop()
    assert peaks[-1] < 1.2 * peaks[10]
    assert 0 < described[-1] < 0.05


def test_past_the_limits_flagged_series_and_the_worst_incidents_are_kept(monkeypatch):
    monkeypatch.setattr(trace, "FIRST_SERIES", 2)
    monkeypatch.setattr(trace, "MOST_SERIES", 4)
    monkeypatch.setattr(ranking, "MOST_INCIDENTS", 2)
    calm = {f"calm{n}": noise(100) for n in range(5)}
    data = report_of(calm | {f"spike{n}": noise(100, {70: 20 + n}) for n in range(7)}).data({})
    assert {series["key"] for series in data["series"]} == {"calm0", "calm1", "spike0", "spike1"}
    assert [(row["key"], row["series"]) for row in data["incidents"]] == [
        ("spike6", None),
        ("spike5", None),
    ]
    assert data["incident_count"] == 7 and "only flagged ones" in data["limits"][0]


def test_the_density_is_that_of_the_learned_window():
    values = np.r_[noise(300) + 50, noise(100), noise(100) + 5]
    density = panel_of(report_of({"a": values}, window=200, warmup=999), "a")["density"]
    heights = KernelDensity(values[-200:, None]).pdf(np.array(density["values"])[:, None])
    assert density["size"] == 200
    assert density["maps"][0]["slices"][0] == pytest.approx(100 * heights / heights.max(), abs=0.51)


def test_a_mode_carries_no_rounding_dust():
    counts = np.random.default_rng(0).poisson(0.3, 500)
    assert panel_of(report_of({"a": counts}), "a")["density"]["maps"][0]["modes"] == [0]


def test_a_transformed_density_is_placed_in_the_users_units():
    density = panel_of(report_of({"a": 100 * noise(300)}, transform="log"), "a")["density"]
    assert (
        800 < density["values"][0] < density["maps"][0]["modes"][0] < density["values"][-1] < 1200
    )


def test_the_heat_map_has_the_mode_of_each_slice():
    hours, days = [5.5, 5.7, 6.5, 6.4, 6.8, 8.6, 8.7], range(7)
    report = report_of({"sleep": hours}, features={"day": days}, model="kde", bandwidth=1)
    (heat,) = panel_of(report, "sleep")["density"]["maps"]
    assert (heat["feature"], heat["at"]) == ("day", list(days))
    assert [heat["modes"][0], heat["modes"][5]] == pytest.approx([5.630, 8.451], abs=1e-3)


def test_heat_maps_are_cut_at_the_worst_event_and_limited_in_number(monkeypatch):
    monkeypatch.setattr(page, "HEAT_MAPS", 2)
    series = {"calm": noise(200), "spiked": noise(200, {136: 90})}
    report = Report(Detector(model="kde", features="hour,load", timezone="Asia/Tokyo"), "test")
    load = noise(200, seed=1)
    for key, values in series.items():
        report.feed(batch_of(key, values, features={"load": load}))
    maps = panel_of(report, "spiked")["density"]["maps"]
    assert {heat["feature"]: heat["at"][heat["chosen"]] for heat in maps} == pytest.approx(
        {"load": load[136], "hour": 9.5}
    )
    assert "feature" not in panel_of(report, "calm")["density"]["maps"][0]
    assert report.data({})["limits"] == ["Only the first 2 heat maps are drawn."]


def test_a_compared_model_does_what_it_would_alone_whatever_the_rules_choose():
    counts = np.random.default_rng(0).negative_binomial(1, 0.2, 3000).astype(float)
    rules = [{"match": "skip", "ignore": True}, {"match": "a", "model": "mad", "tests": 10}]
    report = report_of({"a": counts, "skip": counts}, compare=["z", "z+log"], rules=rules)
    for run, transform in zip(report.data({})["runs"][1:], ["none", "log"], strict=True):
        alone = Detector(model="z", transform=transform, tests=10).feed(batch_of("a", counts))
        assert (run["flagged"], run["rejected"]) == (
            alone.scores["flagged"].sum(),
            len(alone.rejects),
        )
    assert run["label"] == "z+log" and run["rejected"] == (counts == 0).sum()


def test_compared_models_close_their_last_buckets_too():
    report = report_of({"a": np.ones(3000)}, compare=["mad"], step=1.0, bucket=60)
    own, compared = (panel_of(report, "a", run)["values"] for run in (0, 1))
    assert own == compared and set(own["value"]) == {60}


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["zed"], "Cannot compare with 'zed'.*One of auto, kde"),
        (["z+cube"], "Cannot compare with 'z.cube'.*One of none, log"),
        (["poisson+log"], "needs raw counts"),
        (["z"] * 16, "at most 15"),
    ],
)
def test_a_wrong_comparison_is_refused_at_once(names, message):
    with pytest.raises(StreamerError, match=message):
        Report(Detector(model="normal"), "test", names)


def test_an_unwritable_path_is_named(tmp_path):
    with pytest.raises(StreamerError, match=r"Cannot write the report .*missing.*another path"):
        report_of({"a": noise(50)}).write(tmp_path / "missing" / "report.html")
