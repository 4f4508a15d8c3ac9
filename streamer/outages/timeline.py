"""The alerts stream as a list of news, for a person who follows it at a terminal."""

from collections.abc import Callable, Iterator
from datetime import UTC, tzinfo
from operator import itemgetter
from typing import NamedTuple
from weakref import WeakKeyDictionary

from streamer.events import Alert
from streamer.outages.crowds import CROWD
from streamer.outages.grouping import Outage, Outages
from streamer.outages.incident import Incident, seconds
from streamer.outages.words import headline, sentence


class Row(NamedTuple):
    time: float
    status: str
    name: str
    detail: str


class Timeline:
    """An incident gets a row as it opens, as it becomes a page and as it ends.

    Only one row of an outage says `page`, since the on-call engineer gets only one. The others say
    `joined`. The outage itself gets a row whenever it has doubled in size, and when it ends.
    """

    def __init__(
        self,
        zone: tzinfo = UTC,
        *,
        every_event: bool = False,
        only_pages: bool = False,
        matches: Callable[[str], bool] = lambda key: True,
    ) -> None:
        self.outages, self.zone = Outages(), zone
        self._every_event, self._only_pages, self._matches = every_event, only_pages, matches
        # Each alert comes with when it was published, and whether it changes its incident.
        self._pending: list[tuple[float, Alert, bool]] = []
        # An entry of these goes when `outages` forgets the incident. They hold the members that
        # have had a row as such, and the size last given for an outage, under its first member.
        self._statuses: WeakKeyDictionary[Incident, str] = WeakKeyDictionary()
        self._sizes: WeakKeyDictionary[Incident, int] = WeakKeyDictionary()

    def add(self, alert: Alert, published: float | None = None) -> None:
        # Every alert is grouped, so that an outage is the same whichever of its rows are shown.
        news = self.outages.add(alert, published)
        if (news or self._every_event) and self._matches(alert.key):
            self._pending.append((published or 0.0, alert, news))

    @property
    def waiting(self) -> int:
        return len(self._pending)

    def rows(self) -> Iterator[Row]:
        """The rows of all that was added since the last call, in the order of publication."""
        pending = [(alert, news) for _, alert, news in sorted(self._pending, key=itemgetter(0))]
        self._pending = []
        outages = [self._outage(alert) for alert, _ in pending]
        # An outage is summed up after the last of its members that open here, or that end here.
        last = {
            (outage, alert.kind == "resolved"): alert
            for (alert, news), outage in zip(pending, outages, strict=True)
            if news and outage
        }
        paged = {each for each, _ in last if any(map(self._statuses.get, each.members))}
        for (alert, news), outage in zip(pending, outages, strict=True):
            status, ends = _status(alert, news), alert.kind == "resolved"
            if outage and status in ("page", "notice"):
                incident = self.outages.incidents[alert.incident or ""]
                if incident in self._statuses and news and not self._every_event:
                    status = ""  # It already paged as a member, before it was a page on its own.
                else:
                    new = "joined" if outage in paged else "page"
                    status = self._statuses.setdefault(incident, new)
                    paged.add(outage)
            if status and (outage or not self._only_pages):
                yield Row(seconds(alert), status, alert.key, self._detail(alert))
            if outage and last.get((outage, ends)) is alert and len(outage.members) > 1:
                yield from self._summary(outage, alert)

    def _outage(self, alert: Alert) -> Outage | None:
        """The outage that pages for this alert. A notice pages only as one of many."""
        outage = self.outages.of(alert.incident)
        alone = alert.severity == "page" or alert.kind != "event"
        return outage if outage and (alone or len(outage.members) >= CROWD) else None

    def _summary(self, outage: Outage, alert: Alert) -> Iterator[Row]:
        name, size, first = f"outage {outage.id[:8]}", len(outage.members), outage.members[0]
        if alert.kind == "resolved":
            if not outage.is_open:
                yield Row(outage.ended, "over", name, headline(outage, self.zone))
        elif size >= 2 * self._sizes.get(first, 0):
            self._sizes[first] = size
            yield Row(seconds(alert), "outage", name, headline(outage, self.zone))

    def _detail(self, alert: Alert) -> str:
        incident = self.outages.incidents.get(alert.incident or "")
        if alert.kind == "resolved" and incident and incident.worst is not incident.first:
            return f"{sentence(alert, self.zone)}; at its worst, {self._detail(incident.worst)}"
        if alert.p_value is None:
            return sentence(alert, self.zone)
        chance = f"p={alert.p_value:.1g}" if alert.p_value > 1e-99 else "p<1e-99"
        return f"{sentence(alert, self.zone)} ({chance})"


def _status(alert: Alert, news: bool) -> str:
    if alert.kind == "resolved":
        return "resolved"
    if alert.flagged or news:
        return alert.severity or "notice"
    return "warmup" if alert.p_value is None else "ok"
