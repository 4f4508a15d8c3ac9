"""`streamer demo`: a made-up shop with planted faults, scored here or sent to Kafka."""

import argparse
import logging
import math
import signal
import sys
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamer.config.detector import DetectorSettings
from streamer.config.kafka import KafkaSettings
from streamer.config.model import ModelSettings
from streamer.config.service import MonitoringSettings
from streamer.config.sources import add_flags, load
from streamer.errors import StreamerError

if TYPE_CHECKING:
    from streamer.demo.scorecard import Scorecard

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, default=0, help="Another seed gives other noise.")
    parser.add_argument(
        "--report",
        type=Path,
        default=Path("streamer-demo.html"),
        metavar="FILE",
        help="Where to write the report. Default: %(default)s.",
    )
    parser.add_argument(
        "--live",
        action="store_true",
        help="Go on in real time until stopped. Without a broker, serve metrics as well.",
    )
    add_flags(parser, ModelSettings, "model")
    add_flags(parser, MonitoringSettings, "metrics, with --live")
    add_flags(parser, KafkaSettings, "Kafka: --bootstrap-servers sends the events there instead")


def main(arguments: argparse.Namespace) -> None:
    if arguments.seed < 0:
        raise StreamerError(f"Wrong seed {arguments.seed}. Give 0 or more.")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    # Only the flag counts: a variable or a file meant for `run` may name a production topic.
    if "bootstrap_servers" in arguments:
        _send(load(KafkaSettings, arguments), arguments.seed, arguments.live)
        return

    from streamer.demo.shop import WATCH

    # The user's rules and format are meant for their own series, so only the model is taken.
    model = vars(load(ModelSettings, arguments))
    settings = DetectorSettings(**model, publish="incidents", watch=WATCH)
    if arguments.live:
        _follow(settings, load(MonitoringSettings, arguments), arguments.seed)
    else:
        _replay(settings, arguments.seed, arguments.report)


def _send(settings: KafkaSettings, seed: int, live: bool) -> None:
    from streamer.bus.client.connection import route_client_log
    from streamer.bus.commands.feed import feed
    from streamer.demo import stream

    route_client_log(settings)
    if live:
        log.info("Sending to %s every %d s, until stopped.", settings.input_topic, stream.LIVE_STEP)
        feed(settings, (poll.messages for poll in stream.live(seed)))
    else:
        sent = feed(settings, [stream.joined(stream.recorded(seed)).messages])
        print(f"Sent {sent:,} events to {settings.input_topic}. Score them with `streamer run`.")


def _follow(settings: DetectorSettings, monitoring: MonitoringSettings, seed: int) -> None:
    from streamer.demo import stream
    from streamer.demo.pipeline import Pipeline
    from streamer.demo.shop import FAULTS
    from streamer.detector import Detector
    from streamer.monitor import Monitor
    from streamer.report.terminal import AlertPrinter

    detector, printer = Detector(settings), AlertPrinter(names=(fault.key for fault in FAULTS))
    pipeline = Pipeline(detector, detector.feed)
    with Monitor(monitoring) as monitor:
        monitor.watch(pipeline.metrics)
        for poll in stream.live(seed):
            printer.show(pipeline.poll(poll.messages) + pipeline.publish(detector.tick(poll.time)))
            pipeline.metrics.ready = True


def _replay(settings: DetectorSettings, seed: int, path: Path) -> None:
    from streamer.demo import stream
    from streamer.demo.pipeline import Pipeline
    from streamer.demo.scorecard import scorecard
    from streamer.demo.shop import DAY, FAULTS, HEALTHY, TROUBLED
    from streamer.detector import Detector
    from streamer.report.document import check_writable
    from streamer.report.page import Report
    from streamer.report.terminal import OUTPUT, AlertPrinter, plain, progress

    check_writable(path)
    OUTPUT.print(
        f"A made-up shop sends its metrics every {stream.RECORDED.step // 60} minutes for "
        f"{(HEALTHY + TROUBLED) // DAY} days. The last {TROUBLED // DAY} hold {len(FAULTS)} "
        "planted faults, of which the detector is told nothing.\n"
    )
    detector, printer = Detector(settings), AlertPrinter(names=(fault.key for fault in FAULTS))
    report = Report(detector, title=f"The demo shop, seed {seed}")
    pipeline, alerts = Pipeline(detector, report.feed), []
    with progress("Scoring") as advance:
        for poll in stream.recorded(seed):
            published = pipeline.poll(poll.messages)
            report.add(ticked := detector.tick(poll.time))
            published += pipeline.publish(ticked)
            printer.show(published)
            alerts += published
            advance(len(poll.messages))
    _show(scorecard(alerts), report.totals(), pipeline.rejected)
    report.write(path, pipeline.rejected)
    OUTPUT.print(f"\nSee why each fired: {plain(path.resolve().as_uri())}", soft_wrap=True)


def _show(card: "Scorecard", totals: dict[str, Any], rejected: Mapping[str, int]) -> None:
    from rich.text import Text

    from streamer.report.terminal import OUTPUT, table, unscored
    from streamer.wording import counted, number

    rows: list[tuple[str | Text, ...]] = []
    for finding in card.findings:
        result, view = Text("missed", "bold red"), ""
        if finding.openings:
            first, *repeats = finding.openings
            when = f"in {finding.delay / 60:.0f} min" if finding.delay else "at once"
            again = f", {counted(len(repeats), 'repeat')}" if repeats else ""
            result, view = Text(f"found {when}{again}", "green"), first.view or "silence"
        rows.append((finding.fault.description, finding.fault.key, result, view))
    alarms = Counter((alarm.key, alarm.view or "silence") for alarm in card.false_alarms)
    for (key, view), count in alarms.items():
        rows.append(("nothing", key, Text(counted(count, "false alarm"), "yellow"), view))
    OUTPUT.print()
    table(("planted", "series", "result", "view"), rows)
    hits = sum(bool(finding.openings) for finding in card.findings)
    OUTPUT.print(
        f"\nFound {hits} of {len(card.findings)} planted faults, with "
        f"{counted(len(card.false_alarms), 'false alarm')} in {totals['scored']:,} scored events.",
        style="bold",
        soft_wrap=True,
    )
    if not math.isnan(totals["by_chance"]):
        OUTPUT.print(
            f"The stated false-alarm rate allows {number(totals['by_chance'], 2)} on average."
        )
    unscored(rejected, OUTPUT)
