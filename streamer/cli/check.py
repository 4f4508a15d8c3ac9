"""`streamer check`: tries the settings, the connection and a few records."""

import argparse

from streamer.cli import run
from streamer.config.settings import Settings
from streamer.config.sources import load


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--offline", action="store_true", help="Check only the settings.")
    run.configure(parser)


def main(arguments: argparse.Namespace) -> None:
    from streamer.bus.client.connection import explained
    from streamer.check import check_kafka, say

    settings = load(Settings, arguments)
    say("ok", "The settings are valid.")
    if not arguments.offline:
        with explained(settings):
            check_kafka(settings)
