"""Finding series in a group's state."""

import difflib
from itertools import islice
from typing import NamedTuple

from streamer.bus.commands.replicas import Replicas
from streamer.bus.routing.merge import fingerprints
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
            similar += difflib.get_close_matches(pattern, islice(keys, COMPARED), n=1)
            ignored = table.rules[table.rule_of(pattern)].settings is None
    if not kept:
        similar = difflib.get_close_matches(pattern, similar, n=1)
        cure = f"Did you mean {similar[0]!r}?" if similar else "'*' lists all that it has."
        cause = "A rule ignores it." if ignored else cure
        raise StreamerError(f"The group has no series that matches {pattern!r}. {cause}")
    return [matches[key] for key in ([pattern] if pattern in matches else sorted(matches))], kept


def _likeliest_first(key: str, partitions: int) -> list[int]:
    hashes = [*(hashed(key) for hashed in PARTITIONERS.values()), int(fingerprints([key])[0])]
    return list(dict.fromkeys([*(each % partitions for each in hashes), *range(partitions)]))
