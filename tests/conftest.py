import os
from types import SimpleNamespace

import pytest
from hypothesis import settings

from tests.broker import Broker
from tests.programs import require

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50)
settings.load_profile("seeded")

# The broker's tests mostly wait, so two workers take about half as long as one, even on two cores.
# More would compete for those cores with the brokers, whose timeouts are short.
WORKERS = 2


def pytest_xdist_auto_num_workers(config):
    """Only the whole suite is shared out. Named tests run in this process, unless `-n` is given."""
    return WORKERS if config.args == config.getini("testpaths") else 0


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """A broker at `.bootstrap`, shared by a worker's tests. To restart one, make a `Broker`."""
    if address := os.environ.get("TEST_KAFKA"):
        yield SimpleNamespace(bootstrap=address)
    else:
        require("java", "mvn")
        with Broker(tmp_path_factory.mktemp("kafka")) as broker:
            yield broker


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "kafka" in getattr(item, "fixturenames", ()):
            item.add_marker("broker")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _forbid_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _forbid_skip_in_ci((yield))


def _forbid_skip_in_ci(report):
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"A skip fails in CI: {report.longrepr}"
    return report
