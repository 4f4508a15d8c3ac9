"""`streamer forget`: erases all that a group has stored of some series."""

import argparse
import sys

from streamer.cli.arguments import add_wait, require_text
from streamer.config.kafka import KafkaSettings
from streamer.config.service import ServiceSettings
from streamer.config.sources import add_flags, load
from streamer.errors import StreamerError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("keys", nargs="+", metavar="KEY", help="A series' key, as in its alerts.")
    add_wait(parser)
    add_flags(parser, KafkaSettings, "Kafka")


def main(arguments: argparse.Namespace) -> None:
    settings = load(ServiceSettings, arguments)
    require_text(arguments.keys)

    from streamer.bus.client.connection import explained
    from streamer.bus.commands.inboxes import forget

    with explained(settings):
        confirmed = forget(settings, arguments.keys, arguments.wait)
    if not confirmed:
        raise StreamerError(
            f"No worker of the group {settings.group!r} has confirmed yet. The request stays in "
            "Kafka, and is carried out once they run."
        )
    print("Forgotten.", file=sys.stderr)
