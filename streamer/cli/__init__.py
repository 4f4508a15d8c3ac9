"""The command line. Each command is a module with `configure(parser)` and `main(arguments)`."""

import argparse
import atexit
import gc
import importlib
import logging
import os
import sys
from pathlib import Path

from streamer.errors import StreamerError

COMMANDS = {
    "demo": "Watch the detector find planted faults. Needs no broker.",
    "run": "Read events from Kafka and publish alerts.",
    "score": "Score files, or standard input.",
    "evaluate": "Backtest on labelled files.",
    "check": "Try the config, the connection and a few real records.",
    "tail": "Follow the alerts topic.",
    "forward": "Keep Alertmanager in step with the incidents.",
    "forget": "Erase all that is stored of one series.",
    "schema": "Print the JSON Schema of the input or the output.",
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="streamer", description="Streaming anomaly detection for Kafka."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if sys.argv[1:2] == [name]:
            module = importlib.import_module(f"streamer.cli.{name}")
            command.add_argument("--config", type=Path, metavar="FILE", help="Settings, in TOML.")
            module.configure(command)
    arguments = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%F %T")
    logging.getLogger("streamer").setLevel(logging.INFO)
    # Searching numba's many objects for cycles would take a third of a small file's time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        module.main(arguments)
    except StreamerError as error:
        sys.exit(f"streamer: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        # Python flushes on exit, and would complain of the closed pipe again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
