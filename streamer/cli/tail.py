"""`streamer tail`: follows the alerts topic."""

import argparse
import sys

from streamer.cli.arguments import duration
from streamer.config.kafka import KafkaSettings
from streamer.config.sources import add_flags, load
from streamer.config.zone import ZoneSettings

MOST_WAITING = 50_000


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--since",
        type=age,
        default="1h",
        metavar="AGE",
        help="Start with the alerts published in this time: 0s, 90m, 7d or all. Default: 1h.",
    )
    parser.add_argument(
        "--series", default="*", metavar="PATTERN", help="Only keys such as 'db.*'."
    )
    parser.add_argument("--pages", action="store_true", help="Only incidents that page.")
    parser.add_argument("--json", action="store_true", help="Print every record, as JSON Lines.")
    parser.add_argument(
        "--follow",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="Wait for new alerts, until Ctrl-C. On by default.",
    )
    add_flags(parser, ZoneSettings, "times")
    add_flags(parser, KafkaSettings, "Kafka")


def age(text: str) -> float:
    return float("inf") if text == "all" else duration(text)


def main(arguments: argparse.Namespace) -> None:
    from streamer.bus.client.connection import explained
    from streamer.bus.commands.follow import Follower
    from streamer.detector.series.patterns import Patterns
    from streamer.formats.encoder import json_lines
    from streamer.outages.timeline import Timeline
    from streamer.report.terminal import ERRORS, AlertPrinter

    settings, series = load(KafkaSettings, arguments), Patterns([[arguments.series]])

    def matches(key: str) -> bool:
        return series.first(key) is not None

    zone = load(ZoneSettings, arguments).zone
    timeline = Timeline(zone, only_pages=arguments.pages, matches=matches)
    printer = AlertPrinter(timeline)
    with explained(settings), Follower(settings, arguments.since) as follower:
        if arguments.follow:
            ERRORS.print(f"Following {settings.alerts_topic}. Ctrl-C stops.", style="dim")
        while arguments.follow or not follower.caught_up:
            records = sorted(follower.poll(), key=lambda published: published.time)
            if arguments.json:
                alerts = [
                    alert
                    for alert, _ in records
                    if matches(alert.key) and (alert.severity == "page" or not arguments.pages)
                ]
                sys.stdout.buffer.write(json_lines(alerts))
                sys.stdout.buffer.flush()
                continue
            for alert, published in records:
                timeline.add(alert, published)
            # The partitions of a backlog come one after another, so its rows wait to be sorted.
            if follower.caught_up or timeline.waiting > MOST_WAITING:
                printer.show()
        printer.flush()
