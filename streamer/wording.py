"""Numbers, counts and lists as a person would write them."""

import math
from collections.abc import Sequence


def number(value: float | None, digits: int = 4) -> str:
    """The number with few digits, but with all of those before the decimal point."""
    if value is None or math.isnan(value):
        return "-"
    rounded = f"{value:.{digits}g}"
    return f"{value:,.0f}" if 10 ** min(digits, 3) <= abs(float(rounded)) < 1e15 else rounded


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 or noun.endswith("s") else "s")


def listed(words: Sequence[str], most: int = 3) -> str:
    """The words as "a, b and c". Those past the first few are only counted."""
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
