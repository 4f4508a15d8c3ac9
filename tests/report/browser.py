"""Headless Chromium, and the README's picture.

`python -m tests.report.browser docs/commands/report.png` takes the picture.
"""

import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

PICTURED = ["shop.db_memory_mb", "shop.api_cpu", "shop.cache_read_ms"]
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}


def column(page, number):
    """The cells of a column of the list of incidents, counted from 1."""
    return page.locator(f"#incidents td:nth-child({number})")


def centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


@contextmanager
def chromium():
    # Playwright itself turns off background networking, updates, sync and the first run.
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


def photograph(picture):
    """The demo's report, with three of its series."""
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        report = Path(folder, "demo.html")
        subprocess.run([sys.executable, "-m", "streamer", "demo", "--report", report], check=True)
        page = browser.new_page(viewport={"width": 1200, "height": 1000}, device_scale_factor=1.5)
        page.goto(report.as_uri())
        page.wait_for_selector(".chart")
        hide = "keys => report.series.forEach(each => each.card.hidden = !keys.includes(each.key))"
        page.evaluate(hide, PICTURED)
        page.add_style_tag(content="tbody tr:nth-child(n+5), .more, #terms { display: none }")
        page.add_style_tag(content="main { padding-bottom: 8px }")
        page.set_viewport_size(
            {"width": 1200, "height": page.evaluate("document.body.offsetHeight")}
        )
        page.locator(".card:not([hidden]) .chart").nth(len(PICTURED) - 1).wait_for()
        page.screenshot(path=picture)


if __name__ == "__main__":
    photograph(sys.argv[1])
