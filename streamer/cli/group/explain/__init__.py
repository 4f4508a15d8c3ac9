"""`streamer explain`: what a group knows of a series, and whether a value would fire.

Start with `main` below. `facts.py` gathers the JSON object, which `display.py` puts into
words and `drawing.py` draws.
"""

import argparse
import math
import sys
from pathlib import Path

from streamer.cli.arguments import duration, moment, require_text
from streamer.config.kafka import KafkaSettings
from streamer.config.settings import RunSettings
from streamer.config.sources import add_flags, load
from streamer.errors import StreamerError

LONGEST_AHEAD = 35 * 86_400


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("series", metavar="KEY", help="A series' key, or a pattern such as 'db.*' to list series.")
    add("--value", dest="tried", type=_finite, metavar="X", help="Would this value fire, and why?")
    add("--at", metavar="TIME", help="The time to ask about. Default: when its next point is due.")
    add(
        "--feature",
        action="append",
        default=[],
        type=_feature,
        metavar="NAME=X",
        help="A feature to ask with. Default: those of its latest point.",
    )
    add(
        "--ahead",
        type=duration,
        default="12h",
        metavar="DURATION",
        help="How far ahead to show the band. Default: 12h.",
    )
    add("--report", type=Path, metavar="FILE", help="Also draw it, as an HTML page.")
    add("--json", action="store_true", help="Print JSON on a terminal too.")
    add_flags(parser, KafkaSettings, "Kafka")


def main(arguments: argparse.Namespace) -> None:
    settings = load(RunSettings, arguments)
    require_text([arguments.series])
    if arguments.ahead > LONGEST_AHEAD:
        raise StreamerError("--ahead is 35 days at most, which covers every rhythm.")

    import msgspec

    from streamer.bus.client.cluster import Cluster
    from streamer.bus.client.connection import explained
    from streamer.bus.commands.lookup import look_up
    from streamer.bus.commands.replicas import Replicas
    from streamer.cli.group.explain import display, facts
    from streamer.detector.inspection.trials import Trials

    with explained(settings), Cluster(settings) as cluster, Replicas(cluster, settings) as replicas:
        matches, detector = look_up(replicas, arguments.series)
    known, as_text = matches[0].standing, sys.stdout.isatty() and not arguments.json
    is_pattern = known.key != arguments.series and any(c in arguments.series for c in "*?")
    asks_of_one = arguments.tried is not None or arguments.at or arguments.report
    if len(matches) > 1 and asks_of_one:
        raise StreamerError(
            f"{len(matches):,} series match. Give the key of one, such as {known.key!r}."
        )
    if len(matches) > 1 or (is_pattern and not asks_of_one):
        rows = list(map(facts.summary, matches))
        if as_text:
            display.show_list(rows)
    else:
        trials = Trials(detector, known, dict(arguments.feature))
        time = moment(arguments.at, known.settings.timezone) if arguments.at else trials.due
        rows = [facts.explanation(matches[0], trials, time, arguments.ahead, arguments.tried)]
        if as_text:
            display.show(rows[0])
        if arguments.report:
            from streamer.cli.group.explain.drawing import Drawing

            words, until = display.in_words(rows[0]), time + arguments.ahead
            Drawing(detector, known, trials, until, words).write(arguments.report)
    for row in () if as_text else rows:
        print(msgspec.json.encode(row).decode())


def _finite(text: str) -> float:
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a finite number")


def _feature(text: str) -> tuple[str, float]:
    name, _, value = text.rpartition("=")
    if not name:
        raise argparse.ArgumentTypeError("write a name and a number, as in load=0.7")
    return name, _finite(value)
