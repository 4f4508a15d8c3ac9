"""Where in a record the parts of an event lie."""

from dataclasses import dataclass, replace

from streamer.config.input import InputSettings


@dataclass(frozen=True, kw_only=True)
class Paths:
    key: tuple[str, ...] = ("key",)  # These are joined by underscores.
    timestamp: tuple[str, ...] = ("timestamp",)  # The first that is present counts.
    value: tuple[str, ...] = ("value",)  # Each of several, or of `map.*`, is a series.
    tags: tuple[str, ...] = ()  # labels that are part of the key
    labels: tuple[str, ...] = ()  # labels that are only passed through
    features: tuple[str, ...] = ()  # the map of features
    events: str = ""  # the event, or the array of events, inside a wrapper
    numeric_text: bool = False  # whether "1.5" is a number
    metrics: bool = False  # True for a metrics agent, whose points have names and may be NaN.

    def overridden(self, settings: InputSettings) -> "Paths":
        return replace(
            self,
            key=_listed(settings.key) or self.key,
            timestamp=_listed(settings.timestamp) or self.timestamp,
            value=_listed(settings.value) or self.value,
            # Labels that are otherwise only passed through can be chosen to identify a series.
            tags=settings.tags or self.tags or (self.labels if settings.key_labels else ()),
            events=settings.events or self.events,
            numeric_text=self.numeric_text or (settings.value is not None and not self.metrics),
        )


def _listed(paths: str | None) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, (paths or "").split(","))))
