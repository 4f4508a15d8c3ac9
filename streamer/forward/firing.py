"""What should be firing. It follows from the alerts topic alone, so a restart changes nothing."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from streamer.config.forward import ForwardSettings
from streamer.events import Alert
from streamer.report.terminal import explain
from streamer.wording import number

Labels = frozenset[tuple[str, str]]  # Alertmanager's identity of an alert
DETAILS = ("value", "expected", "lower", "upper", "observed", "p_value", "model", "view")


class Firing(NamedTuple):
    since: float
    annotations: dict[str, str]


@dataclass(slots=True)
class Incident:
    first: Alert  # whose labels are kept, since other labels would make it a new alert
    latest: Alert
    since: float
    until: float = 0.0
    pages: bool = False
    live: bool = False  # True if it was published soon after its event, and so is no history


class Incidents:
    def __init__(self, settings: ForwardSettings, source: str) -> None:
        self.changed = False  # True if an alert has begun or ended since `firing` was called
        self._settings, self._source = settings, source
        self._open: dict[str, Incident] = {}
        self._held: dict[str, Incident] = {}  # rebaselined ones, at most one for each series

    def add(self, alert: Alert, published: float) -> None:
        resolves, pages = alert.kind == "resolved", alert.severity == "page"
        if not alert.incident:
            return
        happened = _seconds(alert.timestamp)
        # A producer's fast clock must not make an alert start after it ends.
        new = Incident(alert, alert, since=min(happened, published))
        incident = self._open.setdefault(alert.incident, new)
        before = incident.pages, self._fires(incident)
        if alert.flagged or alert.kind != "event":
            incident.latest = alert
        incident.pages |= pages
        incident.live |= published - happened <= self._settings.forward_max_delay
        incident.until = published + self._settings.forward_max_age
        if resolves:
            del self._open[alert.incident]
        if resolves and alert.reason == "rebaselined":
            self._hold(incident, published)
        if self._fires(incident) and (resolves or before != (incident.pages, True)):
            self.changed = True

    def firing(self, now: float) -> dict[Labels, Firing]:
        self.changed = False
        self._open = {name: each for name, each in self._open.items() if each.until > now}
        self._held = {key: each for key, each in self._held.items() if each.until > now}
        return {
            self._labels(incident): Firing(min(incident.since, now), _annotations(incident))
            for incident in (*self._open.values(), *self._held.values())
            if self._fires(incident)
        }

    def history(self) -> int:
        """Open incidents that would fire, had they been published in time."""
        return sum(self._wanted(each) and not each.live for each in self._open.values())

    def _hold(self, incident: Incident, published: float) -> None:
        incident.until = published + self._settings.forward_hold
        key = incident.first.key
        if self._fires(incident):
            self._held[key] = incident
        elif key in self._held:
            self._held[key].latest = incident.latest  # the level has moved again

    def _wanted(self, incident: Incident) -> bool:
        return incident.pages or self._settings.forward_notices

    def _fires(self, incident: Incident) -> bool:
        return incident.live and self._wanted(incident)

    def _labels(self, incident: Incident) -> Labels:
        first = incident.first
        labels = {
            "alertname": "StreamerSilence" if first.kind == "silence" else "StreamerAnomaly",
            "severity": "page" if incident.pages else "notice",
            "key": first.key,
            "incident": first.incident or "",
            "source": self._source,
        }
        for name, value in sorted((first.labels or {}).items()):
            name = re.sub(r"[^a-zA-Z0-9_]|^(?=\d)|^$", "_", name)
            while name in labels:  # so that a series' own label cannot change where it is routed
                name = f"exported_{name}"
            labels[name] = value
        return frozenset((name, value) for name, value in labels.items() if value)


def rfc3339(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def _seconds(timestamp: str) -> float:
    try:
        return max(datetime.fromisoformat(timestamp).timestamp(), 0)
    except ValueError:
        return 0  # which makes it count as history


def _annotations(incident: Incident) -> dict[str, str]:
    alert = incident.latest
    if alert.reason == "rebaselined":
        return {
            "summary": f"{alert.key}: the level is {number(alert.new_level)}, "
            f"and was {number(alert.old_level)}",
            "description": "The detector now takes this level as normal, though the fault may go "
            f"on. This alert ends at {rfc3339(incident.until)}.",
            "old_level": str(alert.old_level),
            "new_level": str(alert.new_level),
        }
    details = {name: str(value) for name in DETAILS if (value := getattr(alert, name)) is not None}
    return {"summary": f"{alert.key}: {explain(alert)}", **details}
