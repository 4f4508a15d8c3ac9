"""What a detector hands back."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamer.config.model import ModelSettings
from streamer.detector.output.pending import BuiltAlerts, PendingAlerts
from streamer.detector.table.arrays import raw
from streamer.events import SCORE, Alert, Floats, Indices, Records, Reject


@dataclass(slots=True)
class Outcome:
    output: list[Alert] | PendingAlerts = field(default_factory=list)  # Read it as `alerts`.
    rejects: list[Reject] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)  # Events that gave no point, by reason.
    changed: bool = False  # Whether the call changed the state, so that a replay must repeat it.
    # The points that were scored: a counter's are rates, and a counted key's are buckets.
    keys: list[str] = field(default_factory=list)
    times: Floats = field(default_factory=lambda: np.zeros(0))
    values: Floats = field(default_factory=lambda: np.zeros(0))
    scores: Records = field(default_factory=lambda: np.zeros(0, SCORE))
    # The place in the batch of the event that yielded each point, or -1 for a tick.
    indices: Indices = field(default_factory=lambda: np.zeros(0, np.int64))
    taken: int = 0  # The events of the batch that this outcome accounts for.

    @property
    def alerts(self) -> list[Alert]:
        if isinstance(self.output, PendingAlerts):
            self.output = self.output.build()
        return self.output

    @alerts.setter
    def alerts(self, alerts: list[Alert]) -> None:
        self.output = alerts

    @property
    def pending(self) -> PendingAlerts:
        """The alerts, for a caller that only counts them or writes them out. This is quicker."""
        output = self.output
        return output if isinstance(output, PendingAlerts) else PendingAlerts([BuiltAlerts(output)])

    @staticmethod
    def join(parts: Iterable["Outcome"]) -> "Outcome":
        """One outcome for several that followed each other."""
        parts = list(parts)
        if len(parts) < 2:
            return parts[0] if parts else Outcome()
        whole = Outcome()
        for part in parts:
            whole.alerts += part.alerts
            whole.rejects += part.rejects
            whole.skipped += part.skipped
            whole.changed |= part.changed
            whole.keys += part.keys
            whole.taken += part.taken
        whole.times = np.concatenate([part.times for part in parts])
        whole.values = np.concatenate([part.values for part in parts])
        whole.scores = np.concatenate([raw(part.scores) for part in parts]).view(SCORE)
        whole.indices = np.concatenate([part.indices for part in parts])
        return whole


class Scores:
    """An array for each field of `SCORE`, such as `p_value`, with one entry per event."""

    __slots__ = ("records", "rejects")

    def __init__(self, records: Records, rejects: list[Reject]) -> None:
        self.records = records
        self.rejects = rejects

    def __getattr__(self, name: str) -> NDArray[Any]:
        if name not in FIELDS:
            raise AttributeError(f"Scores have no {name!r}. They have {', '.join(FIELDS)}.")
        return self.records[name]

    def __dir__(self) -> list[str]:
        return [*FIELDS, *self.__slots__]

    def __len__(self) -> int:
        return len(self.records)

    def __repr__(self) -> str:
        flagged = np.count_nonzero(self.flagged)
        return f"<Scores of {len(self)} events: {flagged} flagged, {len(self.rejects)} rejected>"


FIELDS = dict.fromkeys(SCORE.names or ())


class Census(NamedTuple):
    warming: int
    ready: int
    evicted: int  # Since the first event.
    open_incidents: int  # Silences count too.
    expected_false_flags_per_day: float
    expected_false_pages_per_day: float


class Window(NamedTuple):
    """The points that a series has learned, oldest first."""

    points: Floats  # Each row has the transformed value, and then the features.
    features: tuple[str, ...]
    derived: tuple[str, ...]  # Those of the features that are worked out from the time.
    settings: ModelSettings  # With the series' rule applied.


class Reading(NamedTuple):
    """The latest point of a watched series."""

    value: float
    expected: float
    lower: float
    upper: float
    p_value: float
