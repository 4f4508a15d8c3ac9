"""`streamer forget`: erases all that a group has stored of some series."""

import argparse
import sys

from streamer.config.kafka import KafkaSettings
from streamer.config.service import ServiceSettings
from streamer.config.sources import add_flags, load
from streamer.errors import StreamerError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("keys", nargs="+", metavar="KEY", help="A series' key, as in its alerts.")
    parser.add_argument(
        "--wait", type=float, default=30, metavar="SECONDS", help="For the workers. Default: 30."
    )
    add_flags(parser, KafkaSettings, "Kafka")


def main(arguments: argparse.Namespace) -> None:
    settings = load(ServiceSettings, arguments)
    try:
        "".join(arguments.keys).encode()
    except UnicodeError:
        raise StreamerError("A key is not UTF-8. Copy it from one of its alerts.") from None

    from streamer.bus.client.connection import route_client_log
    from streamer.bus.commands.forget import forget

    route_client_log(settings)
    if not forget(settings, arguments.keys, arguments.wait):
        raise StreamerError(
            f"No worker of the group {settings.group!r} has confirmed yet. The request stays in "
            "Kafka, and is carried out once they run."
        )
    print("Forgotten.", file=sys.stderr)
