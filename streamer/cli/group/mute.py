"""`streamer mute`: keeps series from alerting and from learning, for a deploy or a holiday."""

import argparse
import json
import math
import sys
import time
from typing import TYPE_CHECKING

from streamer.cli.arguments import add_wait, duration, moment, require_text, shown_time
from streamer.config.kafka import KafkaSettings
from streamer.config.settings import RunSettings
from streamer.config.sources import add_flags, load
from streamer.errors import StreamerError

if TYPE_CHECKING:
    from streamer.bus.client.cluster import Cluster
    from streamer.detector import Mute, Unmute

LONGEST = 3650 * 86_400


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s PATTERN... (--for DURATION | --until TIME | --end), or --list"
    parser.add_argument(
        "patterns",
        nargs="*",
        metavar="PATTERN",
        help="""Keys as in rules, such as 'cart.*' or '*host="a"*'.""",
    )
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--for", dest="length", type=duration, metavar="DURATION", help="Such as 20m, 1h30m or 2d.")
    add("--until", metavar="TIME", help="When the mute ends.")
    add("--end", action="store_true", help="End the mutes of these patterns, and planned ones too.")
    add("--list", action="store_true", help="Print the mutes, as JSON Lines off a terminal.")
    parser.add_argument(
        "--from",
        dest="start",
        metavar="TIME",
        help="ISO 8601 or epoch seconds. Without a zone, it is in `timezone`. Default: now.",
    )
    add_wait(parser)
    add_flags(parser, KafkaSettings, "Kafka")


def main(arguments: argparse.Namespace) -> None:
    settings = load(RunSettings, arguments)
    require_text(arguments.patterns)
    if arguments.list == bool(arguments.patterns) or "" in arguments.patterns:
        raise StreamerError("Give either a pattern, such as 'cart.*' or '*', or --list alone.")
    if arguments.start and (arguments.list or arguments.end):
        raise StreamerError("--from says when a new mute starts. Give it with --for or --until.")

    from streamer.bus.client.cluster import Cluster
    from streamer.bus.client.connection import explained
    from streamer.detector import Mute, Unmute

    span = None if arguments.list or arguments.end else _span(arguments, settings.timezone)
    with explained(settings), Cluster(settings) as cluster:
        if span:
            mutes = [Mute(pattern, *span, time.time()) for pattern in arguments.patterns]
            start, end = (shown_time(seconds, settings.timezone) for seconds in span)
            _send(cluster, settings, mutes, arguments.wait, f"Muted from {start} until {end}.")
            _warn_of_typos(cluster, settings, arguments.patterns)
        elif arguments.end:
            now = math.floor(time.time())
            open_ended = {mute.pattern for mute in _stored(cluster, settings) if mute.end > now}
            if unknown := [each for each in arguments.patterns if each not in open_ended]:
                raise StreamerError(
                    f"No mute that is planned or in force has the pattern {unknown[0]!r}. "
                    "Copy it from `streamer mute --list`."
                )
            endings = [Unmute(pattern, now) for pattern in arguments.patterns]
            _send(cluster, settings, endings, arguments.wait, "Ended.")
        else:
            _print(_stored(cluster, settings), settings.timezone)


def described(mute: "Mute", timezone: str) -> dict[str, str]:
    now = time.time()
    return {
        "pattern": mute.pattern,
        "from": shown_time(mute.start, timezone),
        "until": shown_time(mute.end, timezone),
        "state": "planned" if now < mute.start else "active" if now < mute.end else "over",
    }


def _span(arguments: argparse.Namespace, timezone: str) -> tuple[float, float]:
    now = time.time()
    # Many producers stamp events in whole seconds, so a mute starts with the current second.
    start = moment(arguments.start, timezone) if arguments.start else float(math.floor(now))
    if arguments.until:
        end = moment(arguments.until, timezone)
    else:
        end = (start if arguments.start else now) + arguments.length
    if arguments.length == 0 or not 0 < end - start <= LONGEST:
        raise StreamerError("A mute must end after it starts, and within ten years.")
    return start, end


def _stored(cluster: "Cluster", settings: RunSettings) -> "list[Mute]":
    from streamer.bus.commands.replicas import Replicas

    with Replicas(cluster, settings) as replicas:
        return replicas.mutes()


def _warn_of_typos(cluster: "Cluster", settings: RunSettings, patterns: list[str]) -> None:
    """This is no error, since a mute may be meant for series that are yet to come."""
    from streamer.bus.commands.lookup import unmatched
    from streamer.bus.commands.replicas import Replicas

    try:
        with Replicas(cluster, settings) as replicas:
            found = unmatched(replicas, patterns)
    except StreamerError as error:
        print(f"Cannot tell which series this matches. {error}", file=sys.stderr)
        return
    for pattern, advice in found.items():
        print(f"No series that the group has saved matches {pattern!r}. {advice}", file=sys.stderr)


def _send(
    cluster: "Cluster",
    settings: RunSettings,
    changes: "list[Mute] | list[Unmute]",
    seconds: float,
    done: str,
) -> None:
    from streamer.bus.commands.inboxes import Inboxes
    from streamer.bus.state import entries
    from streamer.detector import Mute

    inboxes = Inboxes(cluster, settings)
    inboxes.require_upgrade()
    inboxes.broadcast(entries.MUTE if isinstance(changes[0], Mute) else entries.UNMUTE, changes)
    if not inboxes.confirmed(seconds):
        if inboxes.has_workers():
            raise StreamerError(
                f"The workers of the group {settings.group!r} have not confirmed yet. The request "
                "stays in Kafka, and applies once they have caught up."
            )
        done += f" The group {settings.group!r} has no workers now. It applies when they start."
    print(done, file=sys.stderr)


def _print(mutes: "list[Mute]", timezone: str) -> None:
    rows = [described(mute, timezone) for mute in sorted(mutes, key=lambda mute: mute.start)]
    for row in rows:
        line = "{state:8} {from} to {until}  {pattern!r}".format_map(row)
        print(line if sys.stdout.isatty() else json.dumps(row))
    if not rows:
        print("There are no mutes.", file=sys.stderr)
