"""The whole suite, one benchmark after another: uv run --group peers python -m benchmarks."""

import argparse
import subprocess
import sys

SPEED = ("models", "engine", "formats", "files", "report", "service", "scaling")
QUALITY = ("calibration", "fleet")
WITH_DATA = ("detection", "end_to_end")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", metavar="FOLDER", help="Holds nab/, ms-cloud/, aiops-kpi/.")
    parser.add_argument("--quick", action="store_true", help="Too small for its figures to count.")
    arguments = parser.parse_args()
    runs = [[name, *["--quick"] * arguments.quick] for name in SPEED + QUALITY]
    runs += [[name, arguments.data] for name in WITH_DATA if arguments.data]
    failed = [
        name
        for name, *flags in runs
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *flags]).returncode
    ]
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
