"""`streamer score`: the service's engine, on files or a pipe."""

import argparse
import logging
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from streamer.cli.arguments import add_files
from streamer.cli.signals import Interrupt
from streamer.config.detector import DetectorSettings
from streamer.config.files import FileSettings
from streamer.config.input import InputSettings, RegistrySettings
from streamer.config.settings import ScoreSettings
from streamer.config.sources import add_flags, load
from streamer.errors import StreamerError

if TYPE_CHECKING:
    from streamer.detector import Outcome
    from streamer.events import Alert, Batch

log = logging.getLogger(__name__)
LINES = 200  # that are encoded at a time. So few stay in the processor's cache.


def configure(parser: argparse.ArgumentParser) -> None:
    add_files(parser)
    parser.add_argument("--report", type=Path, metavar="FILE", help="Also write an HTML report.")
    parser.add_argument(
        "--compare",
        metavar="MODELS",
        help="Show these models side by side in the report, as in poisson,z,z+log.",
    )
    add_flags(parser, InputSettings, "columns and fields")
    add_flags(parser, RegistrySettings, "schema registry")
    add_flags(parser, FileSettings, "files")
    add_flags(parser, DetectorSettings, "detector")


def main(arguments: argparse.Namespace) -> None:
    started, settings = time.perf_counter(), load(ScoreSettings, arguments)
    paths: list[Path] = arguments.files
    if arguments.compare and not arguments.report:
        raise StreamerError("--compare shows models in a report. Add --report FILE.")

    from streamer.cli.inputs import total_size
    from streamer.detector import Detector
    from streamer.formats.files.source import shown
    from streamer.report.terminal import progress, summary

    size, detector, report = total_size(paths), Detector(settings), None
    if arguments.report:
        from streamer.report.document import check_writable
        from streamer.report.page import Report

        check_writable(arguments.report, paths)
        compare = arguments.compare.split(",") if arguments.compare else []
        titles = [shown(Path(path.name)) for path in paths]  # Reports get shared, so no folders.
        title = f"{titles[0]} and {len(paths) - 1} more files" if paths[3:] else ", ".join(titles)
        report = Report(detector, title, compare)
    with Interrupt() as interrupt:
        feed = (report or detector).feed_in_parts
        run = Scoring(feed, settings, arguments.list_skipped, interrupt)
        with progress("Scoring", size) as advance:
            failures = run.score_all(paths, settings, advance)
        if not interrupt.happened:  # An interrupted bucket has only part of its count.
            for outcome in (report or detector).finish_in_parts():
                run.publish(outcome)
        run.printer.flush()
        if run.events:
            census = detector.census()
            summary(
                events=run.events,
                series=census.warming + census.ready + census.evicted,
                flagged=run.flagged,
                incidents=run.incidents,
                pages=run.timeline.outages.pages(),
                seconds=time.perf_counter() - started,
                skipped=run.skipped,
            )
        if run.events and report:
            report.write(arguments.report, skipped=run.skipped)
    if interrupt.happened:
        raise KeyboardInterrupt
    if failures:
        raise StreamerError(f"{failures} of {len(paths)} files failed, as told above.")
    if not run.events:
        raise StreamerError("There is nothing to score: the input has no events.")


class Scoring:
    """Feeds files to a detector, prints its alerts and keeps count."""

    def __init__(
        self,
        feed: Callable[["Batch"], Iterable["Outcome"]],
        settings: ScoreSettings,
        list_skipped: bool,
        interrupt: Interrupt,
    ) -> None:
        from streamer.outages.timeline import Timeline
        from streamer.report.terminal import AlertPrinter

        self._feed, self._list_skipped, self._interrupt = feed, list_skipped, interrupt
        self.timeline = Timeline(settings.zone, every_event=settings.publish == "all")
        self.printer = AlertPrinter(self.timeline)
        self._on_terminal = sys.stdout.isatty()
        self.events = self.flagged = self.incidents = 0
        self.skipped: Counter[str] = Counter()

    def score_all(
        self, paths: list[Path], settings: ScoreSettings, advance: Callable[[float], None]
    ) -> int:
        """Returns how many files failed. One bad file among several does not stop the others."""
        from streamer.formats.files import names

        failures = 0
        for path, name in zip(paths, names(paths) if len(paths) > 1 else [None], strict=True):
            try:
                self._score(path, name, settings, advance)
            except StreamerError as error:
                if len(paths) == 1:
                    raise
                log.error("%s", error)
                failures += 1
        return failures

    def _score(
        self,
        path: Path,
        name: str | None,
        settings: ScoreSettings,
        advance: Callable[[float], None],
    ) -> None:
        from streamer.formats.files import read
        from streamer.formats.files.source import shown
        from streamer.formats.skips import Skips

        skips, before = Skips(shown(path), tell_all=self._list_skipped), self.events
        parts = read(path, settings, name=name, advance=advance)
        for batch, rejects, skipped in self._interrupt.until(parts):
            skips.add(rejects, skipped)
            for outcome in self._feed(batch) if len(batch) else ():
                self.publish(outcome)
                skips.add(outcome.rejects, outcome.skipped)
                self.events += outcome.taken - len(outcome.rejects)
        self.skipped += skips.counts
        skips.close(self.events - before)

    def publish(self, outcome: "Outcome") -> None:
        if self._on_terminal:
            self.printer.show(outcome.alerts)
        else:
            self._write_lines(outcome.pending.stream())
        self.flagged += int(outcome.scores["flagged"].sum())
        self.incidents += int(outcome.scores["opens"].sum())

    def _write_lines(self, alerts: Iterator["Alert"]) -> None:
        from streamer.formats.encoder import json_lines

        while some := list(islice(alerts, LINES)):
            sys.stdout.buffer.write(json_lines(some))
            for alert in some:
                if alert.incident:  # The summary counts the pages here too.
                    self.timeline.outages.add(alert)
        sys.stdout.buffer.flush()
