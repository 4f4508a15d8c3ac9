"""`streamer learn`: teaches a group history from files."""

import argparse
import dataclasses
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from streamer.cli.arguments import add_files, add_wait
from streamer.config.detector import DetectorSettings
from streamer.config.fields import fields
from streamer.config.files import FileSettings
from streamer.config.input import InputSettings, RegistrySettings
from streamer.config.kafka import KafkaSettings
from streamer.config.settings import LearnSettings
from streamer.config.sources import add_flags, load
from streamer.errors import StreamerError
from streamer.wording import counted, listed

if TYPE_CHECKING:
    from collections.abc import Callable

    from streamer.bus.commands.learn import Teacher
    from streamer.detector.lessons import Effect


def configure(parser: argparse.ArgumentParser) -> None:
    add_files(parser)
    parser.add_argument(
        "--replace",
        action="store_true",
        help="Give every series the model of this history, even one that has newer data.",
    )
    add_wait(parser)
    add_flags(parser, KafkaSettings, "Kafka")
    add_flags(parser, InputSettings, "columns and fields")
    add_flags(parser, RegistrySettings, "schema registry")
    add_flags(parser, FileSettings, "files")
    add_flags(parser, DetectorSettings, "detector, for a group that has never run")


def main(arguments: argparse.Namespace) -> None:
    settings = load(LearnSettings, arguments)

    from streamer.bus.client.cluster import Cluster
    from streamer.bus.client.connection import explained
    from streamer.bus.commands.inboxes import Inboxes
    from streamer.bus.commands.learn import Teacher
    from streamer.bus.commands.replicas import Replicas
    from streamer.cli.inputs import total_size
    from streamer.report.terminal import progress, unscored

    size, events, skipped = total_size(arguments.files), 0, Counter[str]()
    with explained(settings), Cluster(settings) as cluster:
        inboxes = Inboxes(cluster, settings)
        inboxes.require_upgrade()
        with Replicas(cluster, settings) as replicas:
            teacher = Teacher(inboxes, replicas, settings, arguments.replace)
            reading = _for_files(settings, teacher.group_settings)
            with progress("Learning", size) as advance:
                for path in arguments.files:
                    events += _learn(path, reading, teacher, skipped, advance, arguments)
            if not events:
                raise StreamerError("There is nothing to learn: the input has no events.")
            effects = teacher.deliver(arguments.wait)
        unscored(skipped)
        _sum_up(events, effects)
        if not inboxes.confirmed(0):
            print(
                f"It is stored in Kafka, and the workers of the group {settings.group!r} take it "
                "once they run.",
                file=sys.stderr,
            )


def _for_files(settings: LearnSettings, group: DetectorSettings) -> LearnSettings:
    """The group's own rules say what an event needs. A file may be in another zone, though."""
    stored = {name: getattr(group, name) for name in fields(DetectorSettings)}
    if settings.timezone != DetectorSettings.timezone:
        del stored["timezone"]
    return dataclasses.replace(settings, **stored)


def _learn(
    path: Path,
    settings: LearnSettings,
    teacher: "Teacher",
    skipped: Counter[str],
    advance: "Callable[[float], None]",
    arguments: argparse.Namespace,
) -> int:
    """Returns the number of sound events in the file."""
    from streamer.formats.files import read
    from streamer.formats.files.source import shown
    from streamer.formats.skips import Skips

    skips, events = Skips(shown(path), tell_all=arguments.list_skipped), 0
    # Each file is read as if it were alone, so that its keys are not told from those of the others.
    for batch, rejects, passed_over in read(path, settings, advance=advance):
        skips.add(rejects, passed_over)
        events += len(batch)
        for outcome in teacher.feed(batch):
            skips.add(outcome.rejects, outcome.skipped)
            events -= len(outcome.rejects)
    skipped += skips.counts
    skips.close(events)
    return events


def _sum_up(events: int, effects: "dict[Effect, list[str]]") -> None:
    from streamer.detector.lessons import Effect
    from streamer.report.terminal import plain

    lines = {
        Effect.TAUGHT: "Taught {count}: {keys}.",
        Effect.KNOWN: "Left {count} unchanged, having learned that time already: {keys}.",
        Effect.OUTDATED: "Left {count} unchanged, having newer data than this history: {keys}. "
        "With --replace, the history takes the place of what has been learned.",
    }
    print(f"Read {counted(events, 'event')}.", file=sys.stderr)
    for effect, line in lines.items():
        if keys := effects[effect]:
            count = counted(len(keys), "series")
            print(plain(line.format(count=count, keys=listed(keys))), file=sys.stderr)
