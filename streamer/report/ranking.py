"""Gathers alerts into incidents, and ranks them for the report."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from streamer.events import Alert

MOST_INCIDENTS = 10_000


@dataclass(slots=True)
class RankedIncident:
    opening: Alert
    worst: Alert
    severity: str = "notice"
    resolution: Alert | None = None

    @property
    def rank(self) -> tuple[bool, float, float]:
        """Sorts the worst first. A silence has no p-value, and comes last of its severity."""
        p_value = 1.0 if self.worst.p_value is None else self.worst.p_value
        return self.severity != "page", p_value, -(self.worst.score or 0.0)


class Ranking:
    """Counts all incidents, but keeps only the worst, so that memory is bounded."""

    def __init__(self) -> None:
        self.count = self.pages = 0
        self._kept: dict[str, RankedIncident] = {}

    def add(self, alerts: Iterable[Alert]) -> None:
        for alert in alerts:
            if alert.incident is None:
                continue
            if alert.opens:
                self.count += 1
                self._kept[alert.incident] = RankedIncident(alert, alert)
            if (incident := self._kept.get(alert.incident)) is None:
                continue
            if alert.severity == "page" and incident.severity != "page":
                self.pages += 1
                incident.severity = "page"
            if alert.kind == "resolved":
                incident.resolution = alert
            elif alert.flagged and (alert.score or 0.0) > (incident.worst.score or 0.0):
                incident.worst = alert
        if len(self._kept) > 2 * MOST_INCIDENTS:
            self._kept = {str(each.opening.incident): each for each in self.worst_first()}

    def worst_first(self) -> list[RankedIncident]:
        return sorted(self._kept.values(), key=lambda incident: incident.rank)[:MOST_INCIDENTS]


def seconds(alert: Alert) -> float:
    return datetime.fromisoformat(alert.timestamp).timestamp()
