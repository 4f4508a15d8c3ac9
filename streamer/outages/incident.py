"""One incident, as its alerts have described it so far."""

import math
from collections.abc import Hashable
from datetime import datetime

from streamer.events import Alert
from streamer.outages.traits import traits_of


def seconds(alert: Alert) -> float:
    """The time of the alert's event. One that cannot be read counts as long ago."""
    try:
        return datetime.fromisoformat(alert.timestamp).timestamp()
    except ValueError:
        return 0.0


def _strength(alert: Alert) -> tuple[float, float]:
    """Greater for a worse alert: by p-value, and by score where the p-values are equal."""
    return -(1.0 if alert.p_value is None else alert.p_value), alert.score or 0.0


class Incident:
    """`opened` and `ended` are times of events. The other times say when alerts were published."""

    __slots__ = (
        *("announced", "delay", "ended", "first", "id", "latest", "opened", "paged"),
        *("resolution", "traits", "updated", "worst", "__weakref__"),
    )

    def __init__(self, alert: Alert, happened: float, published: float) -> None:
        self.id = alert.incident or ""
        # `first` is the alert that opened it, unless the reader started later than that.
        self.first = self.worst = self.latest = alert
        self.resolution: Alert | None = None
        self.traits = traits_of(alert)
        self.opened, self.ended = happened, math.inf
        self.announced = self.updated = published
        self.paged = math.inf  # When it became a page on its own evidence.
        self.delay = math.inf  # The least time by which one of its alerts was late.

    def add(self, alert: Alert, happened: float, published: float) -> None:
        self.updated = max(self.updated, published)
        # A daily total is stamped with the start of its day, and may be sent late on the next.
        self.delay = min(self.delay, published - happened - 2 * (alert.interval or 0))
        # The detector pages for only one of the series that fall silent together. The outage must
        # go on when that one returns, so here each of them counts.
        if alert.severity == "page" or alert.kind == "silence":
            self.paged = min(self.paged, published)
        if alert.kind == "resolved":
            self.resolution, self.ended = alert, happened
        elif alert.flagged:
            self.latest, self.worst = alert, max(self.worst, alert, key=_strength)
        if alert.opens and not self.first.opens:
            self.first, self.traits = alert, traits_of(alert)
            self.opened, self.announced = happened, published
        if self.is_silence and self.resolution:
            # A silence opens by the service's clock, and ends by its producer's, which may be slow.
            self.ended = max(self.ended, self.opened + self.updated - self.announced)

    @property
    def is_silence(self) -> bool:
        return self.first.kind == "silence"

    @property
    def is_rebaselined(self) -> bool:
        return self.resolution is not None and self.resolution.reason == "rebaselined"

    @property
    def symptom(self) -> Hashable:
        return self.traits.metric, self.first.direction
