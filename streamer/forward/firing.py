"""What should be firing. It follows from the alerts topic alone, so a restart changes nothing."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple
from urllib.parse import quote

from streamer.config.forward import PLACEHOLDER, ForwardSettings
from streamer.events import Alert
from streamer.outages import Incident, Outage, Outages, headline, sentence

Labels = frozenset[tuple[str, str]]  # Alertmanager's identity of an alert.
DETAILS = (
    *("value", "quantity", "expected", "lower", "upper", "observed"),
    *("p_value", "model", "view"),
)
HOUR = 3600
# An incident is remembered for this long after it has stopped firing, because others may yet be
# linked to it, and their outage may bear its id.
MEMORY = 24 * HOUR


class Firing(NamedTuple):
    since: float
    annotations: dict[str, str]
    graph: str = ""


class Built(NamedTuple):
    """An incident's alert, which is used again for as long as its basis is the same."""

    basis: object
    labels: Labels
    alert: Firing


class Forwarded:
    """Turns the incidents on the alerts topic into Alertmanager's alerts."""

    def __init__(self, settings: ForwardSettings, source: str) -> None:
        self.changed = False  # True if an alert may have begun or ended since `firing` was called.
        self.held_back: dict[str, Incident] = {}  # Pages that came too late. The caller clears it.
        self._settings, self._source, self._zone = settings, source, settings.zone
        self._outages = Outages()
        self._built: dict[Incident, Built] = {}
        self._moved: dict[str, Incident] = {}  # Each series' latest incident that was rebaselined.

    def add(self, alert: Alert, published: float) -> None:
        if not alert.incident:
            return
        known = self._outages.incidents.get(alert.incident)
        was_live = known is not None and self._is_live(known)
        news = self._outages.add(alert, published)
        if not (incident := known or self._outages.incidents.get(alert.incident)):
            return
        if self._is_live(incident):
            self.held_back.pop(incident.id, None)
        elif alert.severity == "page" and (alert.opens or (news and not incident.resolution)):
            self.held_back[incident.id] = incident
        if alert.reason == "rebaselined":
            self._moved[alert.key] = incident
        self.changed |= news or was_live != self._is_live(incident)

    def firing(self, now: float) -> dict[Labels, Firing]:
        self.changed = False
        groups = [(outage, "page") for outage in self._outages.paging()]
        groups += [(Outage(notice.id, [notice]), "notice") for notice in self._notices()]
        firing: dict[Labels, Firing] = {}
        before, self._built = self._built, {}
        for outage, severity in groups:
            members = self._fire(outage.members, now)
            summary = {"outage_summary": headline(outage, self._zone)} if members else {}
            for member in members:
                moved = self._moved.get(member.first.key)
                basis = outage.id, severity, member.latest, member.resolution, moved
                built = before.get(member)
                if not built or built.basis != basis:
                    labels = self._labels(member, outage, severity)
                    built = Built(basis, labels, self._alert(member, now))
                self._built[member] = built
                since, annotations, graph = built.alert
                firing[built.labels] = Firing(since, annotations | summary, graph)
        return firing

    def history(self, now: float) -> int:
        """The open incidents that would fire, had they been published in time."""
        paging = (member for outage in self._outages.paging() for member in outage.members)
        return sum(
            not (self._is_live(each) or each.resolution) and self._until(each) > now
            for each in (*paging, *self._notices())
        )

    def forget(self, now: float) -> None:
        self._outages.forget(lambda incident: self._until(incident) + MEMORY < now)
        self._moved = {key: each for key, each in self._moved.items() if self._until(each) > now}

    def _notices(self) -> list[Incident]:
        incidents = self._outages.incidents.values() if self._settings.forward_notices else ()
        return [incident for incident in incidents if not self._outages.of(incident.id)]

    def _is_live(self, incident: Incident) -> bool:
        return incident.delay <= self._settings.forward_max_delay

    def _until(self, incident: Incident) -> float:
        if incident.is_rebaselined:
            return incident.updated + self._settings.forward_hold
        return incident.updated + (0 if incident.resolution else self._settings.forward_max_age)

    def _fire(self, incidents: Iterable[Incident], now: float) -> list[Incident]:
        """Those that are open, and each series' latest one that is held at a new level."""
        current = [each for each in incidents if self._is_live(each) and self._until(each) > now]
        held = {each.first.key: each for each in current if each.is_rebaselined}
        return [*(each for each in current if not each.resolution), *held.values()]

    def _alert(self, incident: Incident, now: float) -> Firing:
        # A producer's fast clock must not make an alert start after it ends.
        since = max(min(incident.opened, incident.announced, now), 0)
        graph = _graph(self._settings.forward_graph_url, incident)
        return Firing(since, self._annotations(incident), graph)

    def _labels(self, incident: Incident, outage: Outage, severity: str) -> Labels:
        first = incident.first  # Other labels than those of the first would make it a new alert.
        labels = {
            "alertname": "StreamerSilence" if incident.is_silence else "StreamerAnomaly",
            "severity": severity,
            "key": first.key,
            "incident": incident.id,
            "outage": outage.id,
            "source": self._source,
        }
        for name, value in sorted((first.labels or {}).items()):
            name = re.sub(r"[^a-zA-Z0-9_]|^(?=\d)|^$", "_", name)
            while name in labels:  # A series' own label must not change where it is routed.
                name = f"exported_{name}"
            labels[name] = value
        return frozenset((name, value) for name, value in labels.items() if value)

    def _annotations(self, incident: Incident) -> dict[str, str]:
        key, latest = incident.first.key, incident.latest
        # The level may have moved again since, in an incident that does not fire.
        if incident.resolution and (moved := self._moved.get(key, incident).resolution):
            return _of_new_level(moved, self._until(incident), self._zone)
        values = ((name, getattr(latest, name)) for name in DETAILS)
        details = {name: str(value) for name, value in values if value is not None}
        return {"summary": f"{key}: {sentence(incident.first, self._zone)}", **details}


def rfc3339(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def _of_new_level(alert: Alert, until: float, zone: tzinfo) -> dict[str, str]:
    return {
        "summary": f"{alert.key}: {sentence(alert, zone)}",
        "description": "The detector now takes this level as normal, though the fault may go on. "
        f"This alert ends at {rfc3339(until)}.",
        "old_level": str(alert.old_level),
        "new_level": str(alert.new_level),
    }


def _graph(url: str, incident: Incident) -> str:
    if not url:
        return ""
    values = dict(incident.traits.labels) | {
        "key": incident.first.key,
        "metric": incident.first.key.partition("{")[0],
        "from": str(int(1000 * (incident.opened - HOUR))),
    }
    return PLACEHOLDER.sub(lambda match: quote(values.get(match[1], ""), safe=""), url)
