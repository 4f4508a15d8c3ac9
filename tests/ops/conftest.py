import sys

import pytest

from streamer import cli
from tests.ops.topics import Topics


@pytest.fixture
def topics(kafka):
    return Topics(kafka.bootstrap)


@pytest.fixture
def command(monkeypatch, capfd):
    """Runs the command line in this process. Returns what it exits with, and what it printed."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["streamer", *map(str, arguments)])
        try:
            cli.main()
            ending = 0
        except SystemExit as exit:
            ending = exit.code
        return ending, "".join(capfd.readouterr())

    return run
