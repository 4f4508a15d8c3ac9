"""The page on a phone and on paper."""

import numpy as np
from playwright.sync_api import expect

from tests.report.browser import PHONE, centre, column
from tests.report.reports import noise, report_of

TALL = {"width": 360, "height": 1200}  # The first chart is then in sight.
LABELS = 'cluster="production-europe-west-1",namespace="checkout",container="server"'


def swipe(page, start, end):
    """Playwright can only tap, so a moving finger goes through Chromium's own protocol."""
    session = page.context.new_cdp_session(page)
    for step, (x, y) in enumerate(np.linspace(start, end, 6).tolist()):
        kind = "touchMove" if step else "touchStart"
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y}]})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def test_a_finger_reads_zooms_and_scrolls_a_chart(visit):
    page = visit(report_of({"a": noise(600, {300: 15})}), **PHONE | {"viewport": TALL})
    x, y = centre(page.locator(".chart .flag"))
    page.touchscreen.tap(x + 6, y + 6)
    expect(page.locator("#tip")).to_be_visible()
    expect(page.locator("#tip")).to_contain_text("value 15")
    box = page.locator("#tip").bounding_box()
    assert box["x"] >= 0 and box["x"] + box["width"] <= 360 and box["y"] + box["height"] < y
    page.locator("#totals").tap()
    expect(page.locator("#tip")).to_be_hidden()

    swipe(page, (x - 30, y + 40), (x + 30, y + 42))
    expect(page.locator(".chart text", has_text="03:00")).to_have_count(1)
    expect(page.locator(".controls button")).to_have_text(["Zoom out", "Show all"])
    swipe(page, (x, y + 90), (x, y - 90))
    page.wait_for_function("() => scrollY > 0")


def test_a_finger_moves_the_slice_of_a_heat_map(visit):
    days = np.arange(280) % 7
    report = report_of({"sleep": noise(280) + 20 * (days > 4)}, features={"day": days}, model="kde")
    page = visit(report, **PHONE | {"viewport": TALL})
    heat = page.locator(".heat").bounding_box()
    page.touchscreen.tap(heat["x"] + 0.05 * heat["width"], heat["y"] + 50)
    expect(page.locator(".cut")).to_contain_text("slice at 0")


def test_long_names_and_the_list_fit_a_phone(visit):
    keys = [f'request_duration_seconds{{{LABELS},pod="cart-{n}"}}' for n in range(3)] + ["x" * 200]
    series = {key: noise(900, {100 + 200 * n: 20 + n}) for n, key in enumerate(keys)}
    page = visit(report_of(series), **PHONE)
    overflowing = """() => Array.from(document.querySelectorAll("html, .sheet, td, h3, .card"))
        .filter((it) => it.scrollWidth > Math.min(360, it.clientWidth + 1))
        .map((it) => it.tagName)"""
    assert page.evaluate(overflowing) == []
    expect(column(page, 2).last).to_contain_text('pod="cart-0"}')
    expect(column(page, 2).last).not_to_contain_text("cluster")
    column(page, 4).last.tap()
    expect(page.locator(".card:focus h3")).to_have_text(keys[0])
    expect(page.locator(".card:focus .flag")).to_be_in_viewport()
    assert page.evaluate(overflowing) == []


def test_every_row_and_chart_is_printed(visit):
    series = {f"series {n}": noise(1500, {100 + 80 * n: 20}) for n in range(17)}
    page = visit(report_of(series), color_scheme="dark")
    count = "document.querySelectorAll('.chart .flag').length"
    page.evaluate(f"addEventListener('beforeprint', () => window.printed = {count})")
    assert page.pdf(format="A4").startswith(b"%PDF")
    assert page.evaluate("printed") == 17
    expect(column(page, 2)).to_have_count(10)
    expect(page.locator("#incidents .more")).to_have_text("Show 7 more")

    page.set_viewport_size({"width": 640, "height": 900})
    page.emulate_media(media="print")
    expect(column(page, 2)).to_have_count(17)
    expect(page.locator(".chart:visible")).to_have_count(17)
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 640
    page.emulate_media(media="screen")
    expect(column(page, 2)).to_have_count(10)
    page.click("#incidents .more")
    expect(column(page, 2)).to_have_count(17)
