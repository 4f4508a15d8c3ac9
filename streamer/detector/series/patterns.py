"""Key patterns, and what a key's name says of its series.

Only `*` and `?` are special in a pattern, since keys hold brackets and quotes.
"""

import fnmatch
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, lru_cache

from streamer.events import Kind

FEW_PATTERNS = 16  # Trying each of so many is quicker than looking them up.
COUNTER_SUFFIXES = ("_total", "_count", "_sum", "_bucket")
# Every new key is searched, so each branch starts with a literal, which `re` finds quickly.
PERCENTAGE = re.compile(r"%|percent(?!ile)|pct(?<![a-z]pct)(?![a-z])")
TELEGRAF_PERCENTAGE = re.compile(
    r"cpu_usage_(user|system|idle|active|nice|iowait|irq|softirq|steal|guest|guest_nice)"
    r"|diskio_io_util|pressure_avg\d+"
)
_UNTYPED, _GAUGE = Kind.UNTYPED.value, Kind.GAUGE.value


class Patterns:
    """An ordered list of choices, each with its patterns."""

    def __init__(self, choices: Sequence[Sequence[str]]) -> None:
        self._choices = [re.compile("|".join(map(_translate, patterns))) for patterns in choices]
        # An ignored key has no slot, so it is matched again in every batch.
        self.first = lru_cache(maxsize=1 << 16)(self._first)

    def _first(self, key: str) -> int | None:
        """The first choice that matches the whole key, or its name without the labels."""
        name = key.partition("{")[0]
        for index, choice in enumerate(self._choices):
            if choice.match(key) or choice.match(name):
                return index
        return None


@lru_cache(maxsize=8)
def shared_patterns(choices: tuple[tuple[str, ...], ...]) -> Patterns:
    """One for all the detectors of a process, so that their caches do not add up."""
    return Patterns(choices)


def matcher(*patterns: str) -> Callable[[str], bool]:
    """Tests whether keys match any of the patterns. It is for keys that come once.

    A key that matches holds the longest plain part of the pattern. Many patterns are looked up by
    that part, so that a key is tried against only a few of them.
    """
    if len(patterns) <= FEW_PATTERNS:
        first = Patterns([patterns])._first
        return lambda key: first(key) is not None
    by_part = defaultdict(list)
    for pattern in patterns:
        by_part[max(re.split(r"[*?]", pattern), key=len)].append(pattern)
    lengths, compiled = set(map(len, by_part)), cache(lambda part: Patterns([by_part[part]])._first)

    def matches(key: str) -> bool:
        parts = [key[at : at + size] for size in lengths for at in range(len(key) - size + 1)]
        return any(compiled(part)(key) is not None for part in by_part.keys() & parts)

    return matches


def named_kind(key: str) -> int:
    """The `Kind` that the key suggests, by Prometheus's conventions.

    A percentage is a gauge, so it is never taken for a counter, however steadily it rises.
    """
    name, _, labels = key.partition("{")
    if not name.endswith(COUNTER_SUFFIXES):
        return _GAUGE if is_named_as_percentage(name) else _UNTYPED
    bucket = name.endswith("_bucket") and (labels.startswith('le="') or ',le="' in labels)
    return Kind.UNSCORED if bucket else Kind.COUNTER


def is_named_as_percentage(key: str) -> bool:
    name = key.partition("{")[0].lower()
    return bool(PERCENTAGE.search(name) or TELEGRAF_PERCENTAGE.fullmatch(name))


def _translate(pattern: str) -> str:
    return fnmatch.translate(pattern.replace("[", "[[]"))
