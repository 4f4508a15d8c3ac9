"""The command line.

Start with `main` below. Each command is a module with `configure(parser)` and `main(arguments)`.
Only the chosen command is imported, and it imports NumPy and the like only once it runs, so that
`--help` answers at once. Whatever concerns the whole process, such as logging, signals and the
garbage collector, is set in this package and never by importing another.
"""

import argparse
import atexit
import errno
import gc
import importlib
import logging
import os
import sys
from pathlib import Path

from streamer.config.sources import refuse_secret_flags
from streamer.errors import StreamerError

COMMANDS = {
    "demo": "Watch the detector find planted faults. Needs no broker.",
    "run": "Read events from Kafka and publish alerts.",
    "score": "Score files, or standard input.",
    "evaluate": "Backtest on labelled files.",
    "check": "Try the config, the connection and a few real records.",
    "tail": "Follow the alerts topic.",
    "forward": "Keep Alertmanager in step with the incidents.",
    "explain": "Show what a group knows of a series, and whether a value would fire.",
    "learn": "Teach a group history from files.",
    "mute": "Keep series from alerting and learning for a time.",
    "forget": "Erase all that is stored of one series.",
    "schema": "Print the JSON Schema of the input or the output.",
}
ON_A_GROUP = {"explain", "learn", "mute", "forget"}
OUTPUT_FAULTS = {
    errno.ENOSPC: "the disk is full. Free some space, or write elsewhere",
    errno.EDQUOT: "the disk quota is used up. Free some space, or write elsewhere",
    errno.EFBIG: "the file is as large as the system allows. Write elsewhere",
    errno.EBADF: "standard output is closed. To discard it, send it to /dev/null",
    errno.EIO: "the terminal or disk is gone. Write to a file that outlasts the run",
}


def main() -> None:
    _stand_in_for_closed_streams()
    try:
        try:
            _run()
        finally:
            sys.stdout.flush()
    except StreamerError as error:
        sys.exit(f"streamer: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    except OSError as error:
        if error.errno != errno.EPIPE and error.errno not in OUTPUT_FAULTS:
            raise
        # Python flushes the output again on exit, and would report the same failure at length.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if error.errno == errno.EPIPE:
            sys.exit(141)  # A reader such as `head` has seen enough, which is no fault.
        sys.exit(f"streamer: Cannot write the output: {OUTPUT_FAULTS[error.errno]}.")


def _run() -> None:
    parser = argparse.ArgumentParser(
        prog="streamer", description="Streaming anomaly detection for Kafka."
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="Print the version and exit.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if sys.argv[1:2] == [name]:
            package = "streamer.cli.group" if name in ON_A_GROUP else "streamer.cli"
            module = importlib.import_module(f"{package}.{name}")
            command.add_argument("--config", type=Path, metavar="FILE", help="Settings, in TOML.")
            module.configure(command)
    refuse_secret_flags(sys.argv[1:], parser)
    arguments, unknown = parser.parse_known_args()
    if unknown:
        # Only the first word is repeated, because a misspelt flag may be followed by a password.
        parser.error(f"unrecognized argument: {unknown[0].partition('=')[0]}")
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%F %T")
    logging.getLogger("streamer").setLevel(logging.INFO)
    # Searching numba's many objects for cycles would take a third of a small file's time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    module.main(arguments)


class _Version(argparse.Action):
    """Looks the version up only when asked, since that is slow compared with `--help`."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print("streamer", version("streamer"))
        parser.exit()


def _stand_in_for_closed_streams() -> None:
    """Python sets a stream to None if it was closed at the start, as by `>&-`.

    Input and output are opened the wrong way round, so that a command fails only if it uses them.
    """
    streams = (
        ("stdin", "r", os.O_WRONLY),
        ("stdout", "w", os.O_RDONLY),
        ("stderr", "w", os.O_WRONLY),
    )
    for name, mode, access in streams:
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, access), mode))
