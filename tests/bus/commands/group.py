"""Running commands against a site's group, and two workers that crash together."""

import argparse
import contextlib
import importlib
import io
import json

import pytest

from tests.bus.site import total
from tests.programs import eventually

KEYINGS = pytest.mark.parametrize(
    "key", [lambda event: event["key"], None], ids=["keyed", "routed"]
)


def command(site, name, *words):
    """Run it in this process, which saves the imports. Returns its JSON lines and its messages."""
    module, parser = importlib.import_module(f"streamer.cli.{name}"), argparse.ArgumentParser()
    parser.add_argument("--config")
    module.configure(parser)
    output, messages = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(messages):
        module.main(parser.parse_args([*map(str, words), *site.flags()]))
    return list(map(json.loads, output.getvalue().splitlines())), messages.getvalue()


@contextlib.contextmanager
def two_workers(site, **settings):
    """Both own partitions within the block, and then end without a last checkpoint."""
    with (
        site.worker(crash=True, wait=False, **settings) as first,
        site.worker(crash=True, wait=False, **settings) as second,
    ):
        workers = first, second
        eventually(lambda: all(m.ready and total(m, "restore_progress") == 2 for m in workers))
        yield workers
