import os

import pytest

from tests.bus.conftest import sites  # noqa: F401  (These are fixtures.)
from tests.ops.conftest import command  # noqa: F401
from tests.registry.server import SmallRegistry
from tests.servers import serving


@pytest.fixture
def registry():
    """One that the test can break. It has `url`."""
    registry = SmallRegistry()
    with serving(registry.answer) as registry.url:
        yield registry


@pytest.fixture
def url(request):
    """The address of any registry. TEST_SCHEMA_REGISTRY may name a real one, to be written to."""
    return os.environ.get("TEST_SCHEMA_REGISTRY") or request.getfixturevalue("registry").url
