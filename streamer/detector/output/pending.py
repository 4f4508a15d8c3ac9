"""Alerts that are kept as columns, until somebody needs them as objects.

Building and holding an `Alert` for each event takes longer than scoring the event. A caller that
only writes alerts out can take them as a stream instead, in which each lives just for a moment.
"""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import repeat
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamer.events import Alert, Records

Counts = Counter[tuple[str, str | None]]  # Of alerts, by their kind and severity.
_FIELDS = msgspec.structs.fields(Alert)
_DEFAULTS = {field.name: field.default for field in _FIELDS}
# It takes the fields by position, which is several times faster than a call with so many keywords.
_StreamedAlert: Any = msgspec.defstruct(
    "StreamedAlert", [(field.name, field.type) for field in _FIELDS], bases=(Alert,), gc=False
)


class AlertColumns(NamedTuple):
    """Alerts of one kind. A field that has no column is left at its default."""

    kind: str
    size: int
    columns: dict[str, list[Any] | Records]

    def column(self, name: str) -> Iterable[Any]:
        if (column := self.columns.get(name)) is None:
            return repeat(self.kind if name == "kind" else _DEFAULTS[name], self.size)
        if isinstance(column, list):
            return column
        # A view makes each number only when it is needed, and so reuses the memory of the last.
        return column.data if column.dtype in (np.float64, np.bool_) else column.tolist()

    def stream(self) -> Iterable[Alert]:
        return map(_StreamedAlert, *map(self.column, _DEFAULTS))

    def counts(self) -> Counts:
        severities = list(self.column("severity"))
        return Counter({(self.kind, each): severities.count(each) for each in set(severities)})

    def build(self) -> list[Alert]:
        kind: Any = self.kind
        rows = zip(*map(self.column, ("id", "key", "timestamp")), strict=True)
        built = [Alert(id=id, kind=kind, key=key, timestamp=time) for id, key, time in rows]
        for name in self.columns.keys() - {"id", "key", "timestamp"}:
            deque(map(setattr, built, repeat(name), self.column(name)), maxlen=0)
        return built


class BuiltAlerts(NamedTuple):
    """Alerts that are objects already, with the methods of `AlertColumns`."""

    alerts: list[Alert]

    def column(self, name: str) -> Iterable[Any]:
        return map(attrgetter(name), self.alerts)

    def stream(self) -> Iterable[Alert]:
        return self.alerts

    def counts(self) -> Counts:
        return Counter((alert.kind, alert.severity) for alert in self.alerts)

    def build(self) -> list[Alert]:
        return self.alerts


class PendingAlerts(NamedTuple):
    """The alerts of several parts, in the order in which they are published."""

    parts: list[AlertColumns | BuiltAlerts]
    turns: list[int] | None = None  # The part that has each alert, if there are several parts.

    def column(self, name: str) -> Iterator[Any]:
        """One field of each alert."""
        return self._in_order([part.column(name) for part in self.parts])

    def stream(self) -> Iterator[Alert]:
        """They encode as alerts do. Being of a subclass, they do not compare equal to them."""
        return self._in_order([part.stream() for part in self.parts])

    def counts(self) -> Counts:
        return sum([part.counts() for part in self.parts], Counter())

    def build(self) -> list[Alert]:
        return list(self._in_order([part.build() for part in self.parts]))

    def _in_order(self, parts: list[Iterable[Any]]) -> Iterator[Any]:
        sources = list(map(iter, parts))
        return sources[0] if self.turns is None else map(next, map(sources.__getitem__, self.turns))
