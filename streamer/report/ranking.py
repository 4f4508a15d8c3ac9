"""Gathers a detector's outcomes into incidents, and ranks them for the report."""

import math
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import numpy as np

from streamer.detector import Outcome
from streamer.events import VIEWS, Alert

MOST_INCIDENTS = 10_000
STUCK = VIEWS.index("volatility")  # This view judges a spread, so its flags are no peaks.


class Peak(NamedTuple):
    """A flagged value, or the level of a flagged run."""

    distance: float  # From the expected value.
    time: float
    value: float
    expected: float
    is_level: bool


@dataclass(slots=True)
class RankedIncident:
    opening: Alert
    severity: str = "notice"
    p_value: float = math.inf  # The lowest of its flags. A silence has no flags.
    peak: Peak | None = None
    resolution: Alert | None = None

    @property
    def rank(self) -> tuple[bool, float, float]:
        """Sorts the worst first: pages, and then the lowest p-values."""
        return self.severity != "page", self.p_value, -(self.opening.score or 0.0)


class Ranking:
    """Counts all incidents, but keeps only the worst, so that memory is bounded."""

    def __init__(self) -> None:
        self.count = self.pages = 0
        self._kept: dict[str, RankedIncident] = {}
        self._latest: dict[str, RankedIncident] = {}  # by key, leaving out silences

    def add(self, outcome: Outcome) -> None:
        opened = []
        for alert in outcome.alerts:
            if alert.incident is None:
                continue
            if alert.opens:
                self.count += 1
                self._kept[alert.incident] = RankedIncident(alert)
                if alert.kind == "event":
                    opened.append(self._kept[alert.incident])
            if (incident := self._kept.get(alert.incident)) is None:
                continue
            if alert.severity == "page" and incident.severity != "page":
                self.pages += 1
                incident.severity = "page"
            if alert.kind == "resolved":
                incident.resolution = alert
        self._add_flags(outcome, opened)
        if len(self._kept) > 2 * MOST_INCIDENTS:
            self._kept = {str(each.opening.incident): each for each in self.worst_first()}
            latest = self._latest.items()
            self._latest = {key: it for key, it in latest if it.opening.incident in self._kept}

    def worst_first(self) -> list[RankedIncident]:
        return sorted(self._kept.values(), key=lambda incident: incident.rank)[:MOST_INCIDENTS]

    def _add_flags(self, outcome: Outcome, opened: list[RankedIncident]) -> None:
        """Flags come from the scores, because `publish` may leave most of them without an alert.

        `opened` has an incident for each score that opens one, in the same order.
        """
        places = np.flatnonzero(outcome.scores["flagged"])
        scores, coming = outcome.scores[places], iter(opened)
        is_level = ~np.isnan(scores["observed"])
        values = np.where(is_level, scores["observed"], outcome.values[places])
        distances = np.abs(values - scores["expected"])
        columns = distances, outcome.times[places], values, scores["expected"], is_level
        peaks = map(Peak, *(column.tolist() for column in columns))
        verdicts = scores[["opens", "p_value", "view"]].tolist()
        for place, (opens, p_value, view), peak in zip(places, verdicts, peaks, strict=True):
            if opens:
                self._latest[outcome.keys[place]] = next(coming)
            if incident := self._latest.get(outcome.keys[place]):
                incident.p_value = min(incident.p_value, p_value)
                if view != STUCK and (not incident.peak or peak.distance > incident.peak.distance):
                    incident.peak = peak


def seconds(alert: Alert) -> float:
    return datetime.fromisoformat(alert.timestamp).timestamp()
