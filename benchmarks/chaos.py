"""Exactly once under faults, with the default model on three brokers. It measures no speed."""

import argparse
import contextlib
import random
import sys
import tempfile
from pathlib import Path

from tests.broker import Brokers
from tests.bus.chaos import FAULTS, Chaos
from tests.bus.site import Site

REPLICATED = {"min.insync.replicas": 2, "transaction.state.log.min.isr": 2}
KEYED = {"keyed": 1, "unkeyed": 0, "switching": 0.3}  # the share of events that have keys


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="Each kind of fault once.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=KEYED)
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
    with tempfile.TemporaryDirectory() as folder, Brokers(folder, properties=REPLICATED) as brokers:
        brokers.start()
        nodes = list(brokers.nodes.values())
        for topic in [arguments.only] if arguments.only else KEYED:
            with contextlib.closing(Site(brokers.bootstrap, arguments.folder or folder)) as site:
                chaos = Chaos(
                    nodes, site, KEYED[topic], arguments.seed, arguments.defect, say, "auto"
                )
                differences = chaos.run(faults, events, series=50)
            say(f"{topic}, {len(faults)} faults: {differences or 'no differences'}")
            failed |= bool(differences)
    sys.exit(failed)


def say(text: str) -> None:
    print(text, flush=True)


if __name__ == "__main__":
    main()
