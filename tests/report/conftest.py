import pytest

from tests.programs import require
from tests.report.browser import chromium


@pytest.fixture(scope="module")
def browser():
    require("chromium")
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a report or a file, offline. The test fails on any error, dialog or request."""
    context = browser.new_context(offline=True, viewport={"width": 1280, "height": 900})
    faults = []

    def visit(report):
        path = tmp_path / "report.html"
        if report != path:
            report.write(path)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda message: faults.append(message.text))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.goto(path.as_uri(), wait_until="commit")
        page.wait_for_selector("#cards[style]", state="attached")
        return page

    def note(request):
        if not request.url.startswith(("data:", tmp_path.as_uri() + "/report.html")):
            faults.append(request.url)

    context.on("request", note)
    yield visit
    context.close()
    assert not faults
