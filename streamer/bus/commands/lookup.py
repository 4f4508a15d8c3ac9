"""Finding series in a group's state."""

import difflib
import re
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from streamer.bus.commands.replicas import Replicas
from streamer.bus.routing.homes import fingerprints
from streamer.bus.routing.placement import PARTITIONERS
from streamer.detector import Detector
from streamer.detector.inspection.standing import Standing, standing
from streamer.detector.series.patterns import matcher
from streamer.errors import StreamerError

COMPARED = 5000  # keys of each partition, in the search for one that looks like a mistyped key


class Match(NamedTuple):
    standing: Standing
    partition: int

    @property
    def rank(self) -> tuple[bool, float]:
        """A series can be in several partitions, if it was taught there or has moved."""
        return self.standing.state != "taught", self.standing.last


def look_up(replicas: Replicas, pattern: str) -> tuple[list[Match], Detector]:
    """The series with exactly this key, or else those that match it, in the order of their keys.

    The detector is that of the match, if there is only one. The others are not kept in memory.
    """
    matches, is_match = dict[str, Match](), matcher(pattern)
    kept, similar, ignored = None, list[str](), False
    for number in _likeliest_first(pattern, replicas.partitions):
        detector = replicas.restore(number).detector
        keys, table = detector.keys(), detector.table
        exact = pattern in table.slots or pattern in matches
        for key in [pattern] * (pattern in table.slots) if exact else filter(is_match, keys):
            found = Match(standing(detector, key), number)
            if key not in matches or found.rank > matches[key].rank:
                matches[key], kept = found, detector
        if pattern in matches and matches[pattern].standing.state in ("warming", "ready"):
            break
        if not matches:
            similar += _similar(pattern, keys)
            ignored = table.rules[table.rule_of(pattern)].settings is None
    if not kept:
        cause = "A rule ignores it." if ignored else _advice(pattern, similar)
        raise StreamerError(f"The group has no series that matches {pattern!r}. {cause}")
    return [matches[key] for key in ([pattern] if pattern in matches else sorted(matches))], kept


def unmatched(replicas: Replicas, patterns: Iterable[str]) -> dict[str, str]:
    """The patterns that match no series in the group's checkpoints, each with advice."""
    similar = {pattern: list[str]() for pattern in patterns}
    for keys in replicas.saved_keys():
        similar = {
            pattern: found + _similar(pattern, keys)
            for pattern, found in similar.items()
            if not any(map(matcher(pattern), keys))
        }
        if not similar:
            break
    return {pattern: _advice(pattern, found) for pattern, found in similar.items()}


def _similar(pattern: str, keys: list[str]) -> list[str]:
    """What may have been meant, if anything."""
    if any(map(matcher(loose := _loosened(pattern)), keys)):
        return [loose]
    return difflib.get_close_matches(pattern, islice(keys, COMPARED), n=1)


def _loosened(pattern: str) -> str:
    """People write `cpu{host="a"}` as in Prometheus, for keys that have further labels too."""
    name, _, labels = pattern.partition("{")
    pairs = sorted(re.findall(r'[^\s,=*]+="[^"]*"', labels))
    return f"{name or '*'}{{*{'*'.join(pairs)}*}}" if pairs else f"*{pattern}*"


def _advice(pattern: str, similar: list[str]) -> str:
    loose = _loosened(pattern)
    meant = [loose] if loose in similar else difflib.get_close_matches(pattern, similar, n=1)
    return f"Did you mean {meant[0]!r}?" if meant else "`streamer explain '*'` lists them all."


def _likeliest_first(key: str, partitions: int) -> list[int]:
    hashes = [*(hashed(key) for hashed in PARTITIONERS.values()), int(fingerprints([key])[0])]
    return list(dict.fromkeys([*(each % partitions for each in hashes), *range(partitions)]))
