"""Where in a record the parts of an event lie."""

from dataclasses import dataclass, replace

from streamer.config.input import InputSettings


@dataclass(frozen=True, kw_only=True)
class Paths:
    key: tuple[str, ...] = ("key",)  # joined by underscores
    timestamp: tuple[str, ...] = ("timestamp",)  # the first that is there
    value: tuple[str, ...] = ("value",)  # several, or one that ends in `.*`, make a series each
    tags: tuple[str, ...] = ()  # labels that are part of the key
    labels: tuple[str, ...] = ()  # labels that are only passed through
    features: tuple[str, ...] = ()  # a map of them
    events: str = ""
    numeric_text: bool = False  # whether "1.5" is a number
    metrics: bool = False  # an agent's output: every point has a name, and NaN is no fault

    def overridden(self, settings: InputSettings) -> "Paths":
        return replace(
            self,
            key=_listed(settings.key) or self.key,
            timestamp=_listed(settings.timestamp) or self.timestamp,
            value=_listed(settings.value) or self.value,
            tags=settings.tags or self.tags,
            events=settings.events or self.events,
            numeric_text=self.numeric_text or (settings.value is not None and not self.metrics),
        )


def _listed(paths: str | None) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, (paths or "").split(","))))
