import os
import sys
import uuid
from unittest import mock

import pytest

from streamer import cli
from tests.ops.issuer import Issuer
from tests.ops.topics import FreshTopics
from tests.servers import serving


@pytest.fixture
def topics(kafka):
    return FreshTopics(kafka.bootstrap)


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


@pytest.fixture
def issuer():
    """A token endpoint. Its `settings` are those of a client that it knows."""
    issuer = Issuer("reader", "hunter2")
    with serving(issuer.answer) as url:
        issuer.settings = {
            "sasl_mechanism": "OAUTHBEARER",
            "sasl_username": "reader",
            "sasl_password": "hunter2",
            # Tokens are cached by their settings, and a port may come up twice.
            "oauth_token_url": f"{url}/{uuid.uuid4().hex}",
            "oauth_scope": "kafka",
        }
        yield issuer


@pytest.fixture
def aws_variables():
    """Dummy credentials. AWS's library gets no file, role or metadata service to look in."""
    variables = {name: text for name, text in os.environ.items() if not name.startswith("AWS_")}
    variables |= {
        "AWS_ACCESS_KEY_ID": "DUMMYKEY",
        "AWS_SECRET_ACCESS_KEY": "hunter2",
        "AWS_REGION": "eu-north-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        **dict.fromkeys(
            ["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"], os.devnull
        ),
    }
    with mock.patch.dict(os.environ, variables, clear=True):
        yield
