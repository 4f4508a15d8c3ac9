"""`streamer evaluate`: how models and thresholds would have done on labelled files."""

import argparse
import logging
import math
import sys
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from statistics import median_low
from typing import Any

import msgspec

from streamer.config.detector import DetectorSettings
from streamer.config.fields import build
from streamer.config.files import FileSettings
from streamer.config.input import InputSettings, RegistrySettings
from streamer.config.settings import ScoreSettings
from streamer.config.sources import add_flags, load
from streamer.errors import StreamerError

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s PATH... [options]"
    parser.add_argument(
        "paths", nargs="+", type=Path, metavar="PATH", help="Labelled files, or folders of them."
    )
    truth = parser.add_mutually_exclusive_group()
    truth.add_argument(
        "--label",
        metavar="COLUMN",
        help="The column with 1 or true for an anomaly. Default: label, is_anomaly or the like.",
    )
    truth.add_argument(
        "--windows",
        type=Path,
        metavar="FILE",
        help="JSON that lists the [start, end] of each incident, by file or series, as NAB's does.",
    )
    parser.add_argument(
        "--compare", "--models", metavar="MODELS", help="Models side by side, as in auto,kde,z+log."
    )
    parser.add_argument(
        "--thresholds",
        metavar="LIST",
        help="Thresholds on the p-value side by side, as in 1e-3,5e-5. Default: alpha / tests.",
    )
    parser.add_argument("--per-series", action="store_true", help="Add a line for each series.")
    add_flags(parser, InputSettings, "columns and fields")
    add_flags(parser, RegistrySettings, "schema registry")
    add_flags(parser, FileSettings, "files")
    add_flags(parser, DetectorSettings, "detector")


def main(arguments: argparse.Namespace) -> None:
    settings = load(ScoreSettings, arguments)

    from streamer.cli.inputs import total_size
    from streamer.evaluation.backtest import ScoredSeries, backtest, measure
    from streamer.evaluation.truth import find_files, read_labelled, read_windows
    from streamer.formats.files import names
    from streamer.formats.files.source import shown
    from streamer.formats.skips import Skips
    from streamer.report.terminal import progress

    trials = _trials(settings, arguments.compare, arguments.thresholds)
    paths = find_files(arguments.paths)
    total_size(paths)
    windows = read_windows(arguments.windows, settings) if arguments.windows else None
    results: list[list[ScoredSeries]] = [[] for _ in trials]
    with progress("Evaluating", len(paths) * len(trials)) as advance:
        for path, name in zip(paths, names(paths), strict=True):
            file = read_labelled(path, name, settings, arguments.label, windows)
            for (model, trial), series in zip(trials, results, strict=True):
                found, rejects = backtest(file, trial)
                series += found
                skips = Skips(f"{shown(path)} with {model}")
                skips.add(rejects, {})
                skips.close(sum(map(len, file.batches)))
                advance(1)
    if not any(results):
        raise StreamerError("There is nothing to evaluate: the input has no events.")
    lines = []
    for (model, trial), series in zip(trials, results, strict=True):
        for each in series if arguments.per_series else ():
            head = {"model": model, "threshold": each.threshold, "file": each.file, "key": each.key}
            lines.append(head | measure([each])._asdict())
        total = measure(series)
        threshold = median_low([each.threshold for each in series] or [trial.threshold])
        head = {"model": model, "threshold": threshold}
        lines.append(head | {"series": len(series)} | total._asdict())
    if early := sum(len(each.ranges) for each in series) - total.incidents:
        log.info(
            "Incidents in the first rows, which are left for learning, are not counted: %d.", early
        )
    if sys.stdout.isatty():
        _print_table(lines, arguments.per_series)
    else:
        sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(lines))


def _trials(
    settings: DetectorSettings, models: str | None, thresholds: str | None
) -> list[tuple[str, DetectorSettings]]:
    """Every model at every threshold."""
    own = settings.model + ("" if settings.transform == "none" else f"+{settings.transform}")
    trials = [(own, settings)]
    if models:
        from streamer.report.runs import variant

        trials = [(name.strip(), variant(settings, name)) for name in models.split(",")]
    if not thresholds:
        return trials
    if settings.density_below:
        raise StreamerError("--thresholds are p-values, which density_below ignores. Drop one.")
    return [
        (name, replace(trial, alpha=_threshold(text), tests=1))
        for name, trial in trials
        for text in thresholds.split(",")
    ]


def _threshold(text: str) -> float:
    try:
        return build(DetectorSettings, {"alpha": float(text)}).alpha
    except ValueError:
        raise StreamerError(
            f"A threshold lies between 0 and 1, as 5e-5 does. {text!r} does not."
        ) from None


def _print_table(lines: list[dict[str, Any]], per_series: bool) -> None:
    from streamer.report.terminal import table

    def figure(value: float, form: str) -> str:
        return "-" if math.isnan(value) else format(value, form)

    def cells(line: dict[str, Any]) -> list[str]:
        delay = line["delay_seconds"]
        return [
            line["model"],
            f"{line['threshold']:.2g}",
            *[line.get("key", "all")] * per_series,
            f"{line['found']:,} of {line['incidents']:,}",
            f"{line['false_alarms']:,}",
            "-" if math.isnan(delay) else str(timedelta(seconds=round(delay))),
            figure(line["f1"], ".2f"),
            figure(line["nab"], ".1f"),
            figure(line["best_f1"], ".2f"),
            figure(line["best_threshold"], ".1g"),
        ]

    figures = ["found", "false alarms", "delay", "F1", "NAB", "best F1", "at"]
    headers = ["model", "threshold", *["series"] * per_series, *figures]
    table(headers, map(cells, lines), numbers=["threshold", *figures])
