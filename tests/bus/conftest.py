import contextlib
import logging

import pytest

from tests.bus.site import Site
from tests.programs import require


@pytest.fixture
def sites(kafka, tmp_path, caplog):
    require("kcat")
    caplog.set_level(logging.INFO, "streamer")
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(
            contextlib.closing(Site(kafka.bootstrap, tmp_path, **options))
        )


@pytest.fixture
def site(sites):
    return sites()
