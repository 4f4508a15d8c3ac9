"""The drawn band agrees with the flags, and no value vanishes from a chart."""

import numpy as np
import pytest
from playwright.sync_api import expect

from streamer import Detector
from streamer.report import trace
from streamer.report.page import Report
from tests.report.browser import PHONE
from tests.report.reports import batch_of, noise, panel_of, report_of

# For each flag of a chart, whether the band is painted above and below its centre.
INSIDE = """chart => {
  const band = chart.querySelector(".band"), frame = band.ownerSVGElement.viewBox.baseVal;
  const painted = (x, y) =>
    y > frame.y && y < frame.y + frame.height && band.isPointInFill(new DOMPoint(x, y));
  return Array.from(chart.querySelectorAll(".flag"), (flag) => {
    const box = flag.getBBox(), x = box.x + box.width / 2, y = box.y + box.height / 2;
    return painted(x, y - 0.2) && painted(x, y + 0.2);
  });
}"""


def troubled_series():
    """Between them, these are flagged by every view, and their bands widen after each fault."""
    random, minutes = np.random.default_rng(0), np.arange(5000)
    calm = random.normal(50, 1, 5000)
    bursts = np.where((minutes > 600) & (random.random(5000) < 0.01), 5e6, 70 + calm)
    modes = calm + 60 * (random.random(5000) < 0.5)
    return {
        "bursts": bursts,
        "both ways": calm + np.select([minutes == 4000, minutes == 4002], [40, -40]),
        "shift": calm + 4 * (minutes > 4000) + 60 * (minutes > 4500),
        "drift": calm + 0.02 * np.maximum(minutes - 3500, 0),
        "stuck": np.where(minutes > 4500, 50.5, calm),
        "valley": np.where(minutes == 4000, 80, modes),
    }


@pytest.mark.parametrize("device", [{"viewport": {"width": 1280, "height": 900}}, PHONE])
def test_no_flag_lies_inside_the_band(visit, monkeypatch, device):
    monkeypatch.setattr(trace, "DESCRIBED", 2**11)  # Most events get no bounds, as in a long file.
    report = Report(Detector(), "test")
    for key, values in troubled_series().items():
        report.feed(batch_of(key, values))
    page, data = visit(report, **device), report.data({})
    for card, series in zip(page.locator(".card").all(), data["series"], strict=True):
        card.scroll_into_view_if_needed()
        flags = series["panels"][0]["flags"]["value"]
        assert card.locator(".chart").evaluate(INSIDE) == [False] * len(flags)
    assert data["runs"][0]["flagged"] > 20
    for incident in data["incidents"][:8]:
        page.goto(f"{page.url.partition('#')[0]}#incident={incident['id']}")
        expect(page.locator(".card:focus .story")).to_contain_text(incident["sentence"][1:])
        assert set(page.locator(".card:focus .chart").evaluate(INSIDE)) == {False}


def test_a_flag_just_past_its_bound_is_outside_a_band_that_is_wide_beside_it(visit):
    report = report_of({"a": noise(6000, {3000: 13})}, tests=1000, model="normal")
    page = visit(report)
    widen = "report.series[0].panels[0].band.upper.fill(14); fitCards()"
    page.evaluate(widen)
    assert page.locator(".chart").evaluate(INSIDE) == [False]


def test_a_dot_chart_marks_unflagged_values_that_are_off_its_scale(visit):
    values = noise(600, {20: 1e6, 25: -1e6}) + 50 * (np.arange(600) % 2)
    report = report_of({"a": values})  # The two come during warm-up, when nothing is flagged.
    assert panel_of(report, "a")["flagged"] == 0
    chart = visit(report).locator(".chart")
    expect(chart.locator(".stray")).to_have_count(2)
    expect(chart.locator(".halo")).to_have_text(["1,000,000", "-999,950"])
    assert "L" not in chart.locator(".values").get_attribute("d")
