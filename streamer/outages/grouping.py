"""From alerts to outages.

Alerts are only filed as they come. The outages are worked out afresh from all the incidents when
somebody asks, which is why the order of arrival cannot matter. Only pages and the members of crowds
take part in that, so chance notices neither cost time nor link one outage to another.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from streamer.events import Alert
from streamer.outages.crowds import CROWD, Crowds
from streamer.outages.incident import Incident, seconds
from streamer.outages.links import linked

KEPT = 100_000  # Ended incidents. Once there are half as many again, the oldest are forgotten.


@dataclass(frozen=True, eq=False)
class Outage:
    """Incidents that are one page between them."""

    # The id of the member that was first published as a page. No later alert can take that place,
    # so the id changes only if the outage turns out to be part of an older one.
    id: str
    members: list[Incident]  # In the order of opening.

    @property
    def opened(self) -> float:
        return self.members[0].opened

    @property
    def ended(self) -> float:
        """When its last member ended, or infinity."""
        return max(member.ended for member in self.members)

    @property
    def is_open(self) -> bool:
        return self.ended == math.inf


class Outages:
    def __init__(self) -> None:
        self.incidents: dict[str, Incident] = {}
        # Those that are pages on their own evidence, in the order of arrival, which is quickest.
        self._paged: dict[Incident, None] = {}
        self._crowds = Crowds()
        self._outages: list[Outage] = []
        self._outage_of: dict[str, Outage] = {}
        self._stale = False
        self._ended = self._forgotten_pages = 0

    def add(self, alert: Alert, published: float | None = None) -> bool:
        """Take in an alert. Returns whether it opens an incident, makes it a page or ends it.

        `published` is the time of the Kafka record, and defaults to that of the event.
        """
        if not alert.incident:
            return False
        happened = seconds(alert)
        published = happened if published is None else published
        incident = self.incidents.get(alert.incident)
        new = incident is None or (alert.opens and not incident.first.opens)
        if incident is None:
            incident = self.incidents[alert.incident] = Incident(alert, happened, published)
        paged, was_open = incident.paged, incident.resolution is None
        incident.add(alert, happened, published)
        if new and alert.opens and not incident.is_silence:
            self._crowds.add(incident)
        promoted, ends = incident.paged != paged, was_open and incident.resolution is not None
        if promoted:
            self._paged[incident] = None
        self._stale |= (new or promoted or ends) and self._is_grouped(incident)
        self._ended += ends
        if ends and self._ended > 1.5 * KEPT:
            self._trim()
        return new or promoted or ends

    def paging(self) -> list[Outage]:
        """The outages, ended ones included, in the order of opening.

        After a change this takes time in proportion to their members, so ask once for many alerts.
        """
        if self._crowds.update() or self._stale:
            self._regroup()
        return self._outages

    def of(self, incident: str | None) -> Outage | None:
        """The outage of the incident with this id. A notice that is in none does not page."""
        self.paging()
        return self._outage_of.get(incident or "")

    def pages(self) -> int:
        """How many outages there have been, forgotten ones included."""
        return len(self.paging()) + self._forgotten_pages

    def forget(self, is_over: Callable[[Incident], bool]) -> None:
        """Drop each outage whose members are all over, and each other incident that is."""
        over = [outage for outage in self.paging() if all(map(is_over, outage.members))]
        alone = [each for each in self.incidents.values() if each.id not in self._outage_of]
        self._forgotten_pages += len(over)
        self._drop(member for outage in over for member in outage.members)
        self._drop(filter(is_over, alone))

    def _is_grouped(self, incident: Incident) -> bool:
        return incident in self._paged or incident in self._crowds

    def _regroup(self) -> None:
        since = {incident: incident.paged for incident in self._paged}
        for incident, time in self._crowds.members():
            since[incident] = min(time, since.get(incident, time))
        self._outages = [
            Outage(min((since[member], member.id) for member in members)[1], members)
            for members in linked(since)
            # A notice that only happened to open beside a crowd is linked to too few to page.
            if any(member in self._paged for member in members) or len(members) >= CROWD
        ]
        self._outage_of = {each.id: outage for outage in self._outages for each in outage.members}
        self._stale = False

    def _trim(self) -> None:
        """Forget the incidents that ended first, but if possible none of an open outage."""
        ended = [each for each in self.incidents.values() if each.resolution]
        ended.sort(key=lambda incident: (incident.updated, incident.id))
        oldest = set(ended[: len(ended) - KEPT])
        self.forget(oldest.__contains__)
        if self._ended > 1.25 * KEPT:
            # An outage that never ends must not fill the memory. It keeps the member that names it.
            names = {outage.id for outage in self.paging()}
            self._drop(
                each for each in oldest if each.id in self.incidents and each.id not in names
            )

    def _drop(self, incidents: Iterable[Incident]) -> None:
        for incident in incidents:
            self._stale |= self._is_grouped(incident)
            self._ended -= incident.resolution is not None
            self._paged.pop(incident, None)
            self._crowds.remove(incident)
            del self.incidents[incident.id]
