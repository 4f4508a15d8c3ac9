"""Follows a detector's incidents and outages, and ranks them for the report."""

import math
from dataclasses import dataclass

import numpy as np

from streamer.detector import Outcome
from streamer.outages import Incident, Outages

MOST_INCIDENTS = 10_000


@dataclass(slots=True)
class RankedIncident:
    incident: Incident
    p_value: float = math.inf  # The lowest among its flags. A silence has no flags.


class Ranking:
    """Counts all incidents, but keeps only the worst, so that memory is bounded."""

    def __init__(self) -> None:
        self.count, self.outages = 0, Outages()
        self._kept: list[RankedIncident] = []
        self._latest: dict[str, RankedIncident] = {}  # Each key's last one that is no silence.

    def add(self, outcome: Outcome) -> None:
        opened = []
        for alert in outcome.alerts:
            self.outages.add(alert)
            if alert.opens and alert.incident:
                self.count += 1
                self._kept.append(ranked := RankedIncident(self.outages.incidents[alert.incident]))
                if alert.kind == "event":
                    opened.append(ranked)
        self._add_flags(outcome, opened)
        if len(self._kept) > 2 * MOST_INCIDENTS:
            self._kept = self.worst_first()
            unresolved = (each for each in self._kept if not each.incident.resolution)
            self._latest = {
                each.incident.first.key: each for each in unresolved if not each.incident.is_silence
            }

    def is_page(self, incident: Incident) -> bool:
        """Whether it pages on its own evidence, or as one of a crowd."""
        return incident.paged < math.inf or self.outages.of(incident.id) is not None

    def worst_first(self) -> list[RankedIncident]:
        """Pages come first, and then the lowest p-values."""

        def rank(each: RankedIncident) -> tuple[bool, float, float]:
            return not self.is_page(each.incident), each.p_value, -(each.incident.worst.score or 0)

        return sorted(self._kept, key=rank)[:MOST_INCIDENTS]

    def _add_flags(self, outcome: Outcome, opened: list[RankedIncident]) -> None:
        """Flags come from the scores, because `publish` may leave most of them without an alert.

        `opened` has an incident for each score that opens one, in the same order.
        """
        places, coming = np.flatnonzero(outcome.scores["flagged"]), iter(opened)
        flags = outcome.scores[["opens", "p_value"]][places].tolist()
        for place, (opens, p_value) in zip(places.tolist(), flags, strict=True):
            if opens:
                self._latest[outcome.keys[place]] = next(coming)
            if ranked := self._latest.get(outcome.keys[place]):
                ranked.p_value = min(ranked.p_value, p_value)
