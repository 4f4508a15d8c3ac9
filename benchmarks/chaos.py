"""Exactly once under faults, at length. This checks correctness and measures nothing."""

import argparse
import contextlib
import random
import sys
import tempfile
from pathlib import Path

from tests.broker import Broker
from tests.bus.chaos import FAULTS, Chaos
from tests.bus.site import Site


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="Each kind of fault once.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=["keyed", "unkeyed"])
    parser.add_argument(
        "--defect",
        choices=["none", "no-fence", "no-replay"],
        default="none",
        help="Break the guarantee on purpose, to see the run fail.",
    )
    parser.add_argument("--folder", type=Path, help="Keep the logs here.")
    arguments = parser.parse_args()
    events, rounds = (50_000, 1) if arguments.quick else (2_000_000, 4)
    faults = FAULTS * rounds
    random.Random(arguments.seed).shuffle(faults)
    failed = False
    with tempfile.TemporaryDirectory() as folder, Broker(folder) as broker:
        for topic in [arguments.only] if arguments.only else ["keyed", "unkeyed"]:
            with contextlib.closing(Site(broker.bootstrap, arguments.folder or folder)) as site:
                chaos = Chaos(broker, site, topic == "keyed", arguments.seed, arguments.defect, say)
                differences = chaos.run(faults, events, series=50)
            say(f"{topic}, {len(faults)} faults: {differences or 'no differences'}")
            failed |= bool(differences)
    sys.exit(failed)


def say(text: str) -> None:
    print(text, flush=True)


if __name__ == "__main__":
    main()
