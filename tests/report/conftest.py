import pytest
from playwright.sync_api import expect

from tests.programs import require
from tests.report.browser import chromium

expect.set_options(timeout=30_000)  # This only turns a hang into a failure.


@pytest.fixture(scope="module")
def browser():
    require("chromium")
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a report or a file, offline. The test fails on any error, dialog or request."""
    contexts, faults = [], []

    def visit(report, address="", **device):
        path = tmp_path / "report.html"
        if report != path:
            report.write(path)
        device = {"viewport": {"width": 1280, "height": 900}} | device
        contexts.append(browser.new_context(offline=True, **device))
        contexts[-1].on("request", note)
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda message: faults.append(message.text))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.goto(path.as_uri() + address)  # The page holds back its load event until it is filled.
        return page

    def note(request):
        if not request.url.startswith(("data:", tmp_path.as_uri() + "/report.html")):
            faults.append(request.url)

    yield visit
    for context in contexts:
        context.close()
    assert not faults
