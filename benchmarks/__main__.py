"""The benchmarks of speed, one after another: uv run --group peers python -m benchmarks."""

import argparse
import subprocess
import sys
import time

SPEED = ("service", "models", "scaling", "formats", "engine", "files", "report")
QUALITY = ("calibration", "fleet")
WITH_DATA = ("detection", "end_to_end")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quality", action="store_true", help="Also count false alarms.")
    parser.add_argument(
        "--data", metavar="FOLDER", help="Also score nab/, ms-cloud/ and aiops-kpi/ from there."
    )
    parser.add_argument("--quick", action="store_true", help="Too small for its figures to count.")
    arguments = parser.parse_args()
    runs = [[name, *["--quick"] * arguments.quick] for name in SPEED + QUALITY * arguments.quality]
    runs += [[name, arguments.data] for name in WITH_DATA if arguments.data]
    failed = []
    for name, *flags in runs:
        started = time.monotonic()
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *flags]).returncode:
            failed.append(name)
        print(f"\nbenchmarks.{name} took {time.monotonic() - started:.0f} s.", flush=True)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
