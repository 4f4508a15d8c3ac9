"""The page, in Chromium."""

import re
import subprocess
import sys

import numpy as np
import pytest
from playwright.sync_api import expect

from streamer import Detector
from streamer.events import Batch
from streamer.report.page import Report
from tests.report.browser import centre, column
from tests.report.reports import START, batch_of, noise, report_of

SPIKED = {"b10": noise(600, {100: 13.5}), "b9": noise(600, {500: 1e6}), "a": noise(600, {300: 5})}
HOSTILE = [
    '</script><img src=x onerror="alert(1)">',
    "<!--<script>",
    "$data ${script} {{7*7}} &amp; `${alert(2)}`",
    "__proto__",
]


def test_score_writes_a_page_with_its_flag_in_red_outside_the_band(visit, tmp_path):
    rows = [f"{START + 60 * n},{value}" for n, value in enumerate(noise(300, {200: 15}))]
    (tmp_path / "cpu.csv").write_text("\n".join(["timestamp,value", *rows, f"{START},oops"]))
    command = ["score", "cpu.csv", "--model", "normal", "--report", "report.html", "--compare", "z"]
    subprocess.run([sys.executable, "-m", "streamer", *command], cwd=tmp_path, check=True)
    page = visit(tmp_path / "report.html")
    expect(page.locator("h1")).to_have_text("cpu.csv")
    expect(page.locator("#about")).to_contain_text("not scored: 1 ")
    expect(page.locator(".chart")).to_have_count(2)
    chart = page.locator(".chart").first
    expect(chart.locator(".flag")).to_have_css("fill", "rgb(220, 38, 38)")
    expect(chart.locator(".density")).to_be_visible()
    x, y = centre(chart.locator(".flag"))
    assert y < chart.locator(".band").bounding_box()["y"]
    page.mouse.move(x, y)
    expect(page.locator("#tip")).to_have_text(
        re.compile(r"2023-11-15 01:34\svalue 15\sexpected 10.*flagged: outside its usual", re.S)
    )


def test_incidents_come_worst_first_then_sort_and_filter(visit):
    page = visit(report_of(SPIKED))
    expect(column(page, 2)).to_have_text(["b9", "a", "b10"])
    for title, order in [
        ("Series", ["a", "b9", "b10"]),
        ("Opened", ["b10", "a", "b9"]),
        ("Lowest p", ["b9", "a", "b10"]),
        ("Lowest p", ["b10", "a", "b9"]),
    ]:
        page.locator("#incidents th button", has_text=title).click()
        expect(column(page, 2)).to_have_text(order)
    page.fill("#filter", "B1")
    expect(column(page, 2)).to_have_text(["b10"])
    expect(page.locator(".card:visible h3")).to_have_text(["b10"])


def test_a_far_spike_is_marked_at_the_edge_and_flattens_nothing(visit):
    chart = visit(report_of(SPIKED)).locator(".chart").first
    expect(chart.locator(".beyond")).to_have_text("1,000,000")
    assert chart.locator(".band").bounding_box()["height"] > 30


def test_dragging_zooms_and_times_follow_the_zone(visit):
    page = visit(report_of({"a": SPIKED["a"]}, timezone="Asia/Kolkata"))
    expect(column(page, 3)).to_have_text("2023-11-15 08:44")
    x, y = centre(page.locator(".chart .flag"))
    page.mouse.move(x - 30, y)
    page.mouse.down()
    page.mouse.move(x + 30, y)
    page.mouse.up()
    tick = page.locator(".chart text", has_text="08:45")
    assert centre(tick)[0] > centre(page.locator(".chart .flag"))[0] > centre(tick)[0] - 50
    page.click("text=Show all")
    expect(tick).to_have_count(0)


def test_a_thousand_series_are_drawn_only_as_they_are_reached(visit):
    values = noise(80_000)
    values[60_000:60_300] = 1000 - np.arange(300)
    keys = [f"host{n}" for n in range(1000)] * 80
    report = Report(Detector(model="normal"), "test")
    report.feed(Batch(keys, START + 60.0 * (np.arange(80_000) // 1000), values))
    page = visit(report)
    expect(page.locator(".card")).to_have_count(1000)
    page.click("text=List its 300 incidents")
    key = column(page, 2).nth(100).inner_text()
    column(page, 2).nth(100).click()
    expect(page.locator(".card:focus h3")).to_have_text(key)
    expect(page.locator(".card:focus .flag")).to_be_in_viewport()
    expect(page.locator(".card").first.locator(".chart")).to_have_count(0)
    assert page.locator(".chart").count() < 12


def test_the_slice_and_its_mode_follow_the_pointer_over_the_heat_map(visit):
    days = np.arange(280) % 7
    features = {"day": days, "rain": noise(280, seed=1)}
    page = visit(report_of({"sleep": noise(280) + 20 * (days > 4)}, features=features, model="kde"))
    heat = page.locator(".heat").bounding_box()
    for share, day, low in [(0.05, 0, 9), (0.8, 5, 29)]:
        page.mouse.move(heat["x"] + share * heat["width"], heat["y"] + 50)
        expect(page.locator(".cut")).to_contain_text(f"slice at {day}")
        assert low < float(page.locator(".cut .caption").text_content().split()[1]) < low + 2
    page.select_option(".card select", label="rain")
    expect(page.locator(".chart")).to_contain_text("density by rain (day 6)")


def test_compared_models_stand_side_by_side(visit):
    counts = np.random.default_rng(0).poisson(0.3, 3000)
    page = visit(report_of({"errors": counts}, model="poisson", compare=["z", "z+sqrt"]))
    expect(page.locator("#comparison .name")).to_have_text(["Model", "poisson", "z", "z+sqrt"])
    charts = page.locator(".chart")
    expect(charts).to_have_count(3)
    assert centre(charts.nth(0))[1] == centre(charts.nth(1))[1]
    flags = [chart.locator(".flag").count() for chart in charts.all()]
    assert flags[1] > flags[0]
    expect(page.locator("#comparison td:nth-child(4)")).to_have_text(list(map(str, flags)))


def test_names_stay_text(visit):
    keys = [*HOSTILE, "a\x1b[2J\u202eb"]
    series = {key: noise(400, {50 + 80 * n: 99}) for n, key in enumerate(keys)}
    features = {HOSTILE[0]: noise(400, seed=1), HOSTILE[1]: noise(400, seed=2)}
    page = visit(report_of(series, title=HOSTILE[0], features=features, model="kde"))
    names = {*HOSTILE, r"a\x1b[2J\u202eb"}
    page.set_viewport_size({"width": 1280, "height": 2400})
    expect(page.locator(".chart")).to_have_count(len(names))
    assert set(page.locator("h3").all_text_contents()) == names
    assert set(column(page, 2).all_text_contents()) == names
    assert set(page.locator("option").all_text_contents()) == set(features)
    expect(page.locator("h1")).to_have_text(HOSTILE[0])
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)


@pytest.mark.parametrize("settings", [{}, {"direction": "up", "transform": "root3"}])
def test_odd_series_are_drawn_with_sound_axes(visit, settings):
    report = Report(Detector(model="normal", **settings), "test", ["z+log"])
    batches = [
        batch_of("one point", [3]),
        batch_of("flat, then a jump", [0] * 500 + [50]),
        batch_of("dust", [0.3] * 99 + [0.1 + 0.2]),
        batch_of("tiny", 1e-200 * noise(99)),
        batch_of("huge", 1e140 * noise(99)),
        batch_of("far from zero", 1e12 + noise(99)),
        batch_of("one instant", noise(99), step=0),
        batch_of("microseconds", noise(99), step=1e-5),
        batch_of("newest first", noise(99), step=-60),
        batch_of("centuries", noise(99), step=-1e8),
    ]
    for batch in batches:
        report.feed(batch)
    page = visit(report)
    page.set_viewport_size({"width": 1280, "height": 3400})
    expect(page.locator(".chart")).to_have_count(2 * len(batches))
    assert not re.search("NaN|undefined|null|Infinity", page.inner_html("main"))
    for card in page.locator(".card").all():
        chart = card.locator(".chart").first
        assert chart.locator(".values").get_attribute("d")
        ticks = chart.locator("> text").all_text_contents()[1:]
        assert len(set(ticks)) == len(ticks) >= 2, card.inner_text()


def test_an_incident_has_an_address_and_back_returns_to_its_row(visit, tmp_path):
    page = visit(report_of(SPIKED | {f"calm{n}": noise(99) for n in range(5)}))
    column(page, 4).last.click()
    expect(page.locator(".card:focus h3")).to_have_text("b10")
    expect(page.locator(".card:focus .chosen")).to_be_in_viewport()
    expect(page.locator(".card:focus .story")).to_contain_text("Opened 2023-11-14 23:54.")
    address = "#" + page.url.partition("#")[2]
    page.go_back()
    expect(page.locator("tr[aria-current] .name")).to_have_text("b10")
    expect(page.locator("tr[aria-current]")).to_be_in_viewport()
    expect(page.locator(".card .story, .controls button")).to_have_count(0)
    page.go_forward()
    expect(page.locator(".chosen")).to_be_in_viewport()

    # The address also holds in another report of the same events.
    linked = visit(report_of(SPIKED), address)
    expect(linked.locator(".card:has(.chosen) h3")).to_have_text("b10")
    expect(linked.locator(".chosen")).to_be_in_viewport()
    expect(visit(tmp_path / "report.html", "#incident=%22]").locator(".chart")).to_have_count(3)


def test_a_row_gives_each_number_with_its_own_time(visit):
    page = visit(report_of({"a": noise(300, {200: 15, 203: -90})}))
    expect(column(page, 3)).to_have_text("2023-11-15 01:34")
    expect(column(page, 4)).to_have_text(
        re.compile(r"^15 at 01:34, where.*unusual: -90 at 01:37, where")
    )


def test_an_outage_is_one_row_that_leads_to_its_incidents_and_charts(visit):
    cart = {f'latency{{host="h{n}",service="cart"}}': noise(300, {200: 20 + n}) for n in range(3)}
    page = visit(report_of(cart | {'errors{host="db",service="pay"}': noise(300, {100: 15})}))
    expect(page.locator("#totals")).to_contain_text("4would send 2 pages")
    expect(column(page, 2)).to_have_text(["Outage of 3 series", re.compile("errors")])
    expect(column(page, 4).first).to_contain_text(
        "latency up on 3 hosts of service cart, since 01:34"
    )
    page.click("text=List its 3 incidents")
    expect(page.locator(".member .name")).to_have_text(list(cart)[::-1])
    column(page, 2).first.click()
    expect(page.locator(".card:visible:has(.chosen)")).to_have_count(3)
    expect(page.locator(".card:visible")).to_have_count(3)
    page.go_back()
    expect(page.locator(".card:visible")).to_have_count(4)


def test_a_counter_is_shown_as_a_rate(visit):
    page = visit(report_of({"sent_total": 60 * noise(300, {200: 50}).cumsum()}))
    expect(page.locator(".card header")).to_contain_text("rate per second")
    expect(column(page, 4)).to_contain_text("A rate of 50/s at 01:34")
    page.mouse.move(*centre(page.locator(".chart .flag")))
    expect(page.locator("#tip")).to_contain_text("value 50/s")


def test_a_page_with_nothing_to_show_says_so(visit):
    expect(visit(report_of({})).locator("#incidents td")).to_have_text("No incidents.")
