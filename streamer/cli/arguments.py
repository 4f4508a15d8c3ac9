"""Arguments that several commands have in common."""

import argparse
import re
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from streamer.errors import StreamerError

UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
AMOUNT = re.compile(r"(\d{1,9}(?:\.\d+)?)([smhdw])")
TIMES = "Write it as 2027-03-01T22:00Z, with an offset such as +01:00, or in epoch seconds."


def add_files(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s FILE... [options]"
    parser.add_argument(
        "files",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="CSV, TSV, JSON, Parquet or a topic dump, compressed or not. - is standard input.",
    )
    parser.add_argument("--list-skipped", action="store_true", help="Log every skipped row.")


def add_wait(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--wait", type=float, default=30, metavar="SECONDS", help="For the workers. Default: 30."
    )


def duration(text: str) -> float:
    """The seconds in a text such as 90s or 1h30m."""
    if not text or AMOUNT.sub("", text):
        raise argparse.ArgumentTypeError("write a number and a unit (s, m, h, d, w), as in 1h30m")
    return sum(float(number) * UNITS[unit] for number, unit in AMOUNT.findall(text))


def moment(text: str, timezone: str) -> float:
    """The epoch seconds of a time, which is in this zone unless it names its own."""
    from streamer.formats.records.times import plausible, to_seconds

    seconds = to_seconds([text], ZoneInfo(timezone))
    if not plausible(seconds)[0]:
        raise StreamerError(f"Cannot read the time {text!r}. {TIMES}")
    return float(seconds[0])


def shown_time(seconds: float, timezone: str) -> str:
    local = datetime.fromtimestamp(round(seconds), ZoneInfo(timezone))
    return local.isoformat(timespec="seconds").replace("+00:00", "Z")


def require_text(keys: Iterable[str]) -> None:
    try:
        "".join(keys).encode()
    except UnicodeError:
        raise StreamerError("A key is not UTF-8. Copy it from one of its alerts.") from None
