"""The usual spellings of a day and of a time of day."""

import math
import re
from contextlib import suppress
from datetime import date
from functools import lru_cache

DAY = 86400
ORDERS = ("dmy", "mdy", "ymd")
EPOCH = date(1970, 1, 1)
# Arrow reads this pattern too. The day may stand on both sides: Mon Jan 15 10:00:00 2024.
PARTS = (
    r"(?i)^(?:(?P<day>.*?)(?:[t_]|\b))?"
    r"(?P<clock>[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)?(?: ?[ap]\.?m\b\.?)?)"
    r" ?(?P<zone>(?:z|utc|gmt)?(?:[+-][0-9]{1,2}:?(?:[0-9]{2})?)?)(?: utc)?(?P<year> [0-9]{4})?$"
)
MONTHS = {
    name[:length]: number
    for number, name in enumerate(
        (
            *("january", "february", "march", "april", "may", "june", "july", "august"),
            *("september", "october", "november", "december"),
        ),
        1,
    )
    for length in (3, 4, None)
}
_FILLING = re.compile(r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|\b(of|at)\b")


def is_time(cell: str) -> bool:
    """Whether it spells a day, a time of day or both. A bare number does not."""
    if len(cell) > 64 or cell.isdigit() or not re.search(r"\d", cell):
        return False
    parts = re.match(PARTS, " ".join(cell.split()))
    day = (parts["day"] or "") + (parts["year"] or "") if parts else cell
    return any(not math.isnan(read_day(day, order)) for order in ORDERS) if day else bool(parts)


@lru_cache(maxsize=1 << 16)
def read_day(text: str, order: str) -> float:
    """Its midnight in epoch seconds, or NaN. `order` serves where the text leaves it open."""
    text = _FILLING.sub(" ", text.lower()).strip(" ,:")
    words = re.split(r"[\s,./-]+", text)
    if re.fullmatch(r"\d{8}", text):
        words = [text[:4], text[4:6], text[6:]]
    elif re.fullmatch(r"\d{4}[-/](\d\d|[a-z]+)", text):
        words = [*words, "1"]
    elif re.fullmatch(r"([a-z]+[ -]|\d\d?/)\d{4}", text):
        words = [words[1], words[0], "1"]
    if len(words) != 3:
        return math.nan
    if len(words[0]) == 4 and words[0].isdigit():
        order = "ymd"
    elif words[0] in MONTHS:
        order = "mdy"
    elif words[1] in MONTHS and (order == "mdy" or len(words[2]) == 4):
        order = "dmy"
    year, month, day = (words[order.index(part)] for part in "ymd")
    with suppress(ValueError, OverflowError):
        if len(year) in (2, 4) and len(day) <= 2:
            full = int(year) if len(year) == 4 else 1969 + (int(year) - 69) % 100
            return (date(full, MONTHS.get(month) or int(month), int(day)) - EPOCH).days * DAY
    return math.nan


@lru_cache(maxsize=1 << 17)
def read_clock(text: str) -> float:
    """Seconds since midnight, from a `clock` of PARTS, or NaN."""
    numbers = re.findall(r"\d+(?:[.,]\d+)?", text)
    hour, minute, second = (float(number.replace(",", ".")) for number in [*numbers, "0"][:3])
    if half := re.search("[ap]", text.lower()):
        hour = hour % 12 + 12 * (half[0] == "p") if hour <= 12 else math.nan
    seconds = hour * 3600 + minute * 60 + second
    return seconds if minute < 60 and second < 61 and seconds <= DAY else math.nan


def read_zone(text: str) -> float:
    """Seconds ahead of UTC, from a `zone` of PARTS. NaN if there is none."""
    if offset := re.search(r"([+-])(\d\d??):?(\d\d)?$", text):
        seconds = int(offset[2]) * 3600 + int(offset[3] or 0) * 60
        return seconds if offset[1] == "+" else -seconds
    return 0.0 if text else math.nan
