"""Keeps incidents whole when one release replays what another has scored.

A partition that moves in the midst of an upgrade is replayed from its last checkpoint. If a model
has changed, the replay opens and resolves other incidents than those that were published. So the
alerts since that checkpoint are read back, and the two accounts are brought into agreement.
"""

from hashlib import blake2b

import numpy as np
from msgspec import structs

from streamer.bus.client.records import RecordColumns
from streamer.detector import Detector
from streamer.detector.output import notices
from streamer.errors import StreamerError
from streamer.events import Alert
from streamer.formats.encoder import read_alert


class Reconciliation:
    """Make it before the replay. Then give it the replay's alerts, and the published ones."""

    def __init__(self, detector: Detector) -> None:
        self._detector, self._keys = detector, set(detector.keys())
        # All three go by the incident's id.
        self._open = _open_incidents(detector)  # as consumers know them, with the latest record
        self._resolved: set[str] = set()
        self._openings: dict[str, Alert] = {}  # of the replay, which publishes nothing

    def replayed(self, alerts: list[Alert]) -> None:
        for alert in alerts:
            if alert.incident and alert.opens:
                self._openings[alert.incident] = alert
            elif alert.incident and alert.kind == "resolved":
                self._openings.pop(alert.incident, None)

    def published(self, records: RecordColumns) -> None:
        """The topic also has the alerts of other partitions' series, which are passed over."""
        held = self._detector.table.slots
        for key, value in zip(records.keys, records.values, strict=True):
            if (name := (key or b"").decode(errors="replace")) in self._keys or name in held:
                try:
                    alert = read_alert(value or b"")
                except StreamerError:
                    continue
                if alert.incident and alert.kind == "resolved":
                    self._open.pop(alert.incident, None)
                    self._resolved.add(alert.incident)
                elif alert.incident:
                    self._open[alert.incident] = alert

    def settle(self) -> list[Alert]:
        """Returns the records after which consumers know of just the incidents that are open."""
        table, held = self._detector.table, _open_incidents(self._detector)
        # One whose end was published must not end a second time.
        for incident in held.keys() & self._resolved:
            slot = table.slots[held[incident].key]
            last = table.series["clock"]["last"][slot]
            list(self._detector.engine.interruptions(np.array([slot]), last))
        ended = [
            _retirement(alert) for incident, alert in self._open.items() if incident not in held
        ]
        return ended + [
            structs.replace(opening, severity=held[incident].severity)
            for incident, opening in self._openings.items()
            if incident in held and incident not in self._open and incident not in self._resolved
        ]


def _open_incidents(detector: Detector) -> dict[str, Alert]:
    records = notices.retirements(detector.table, detector.table.live())
    return {record.incident or "": record for record in records}


def _retirement(latest: Alert) -> Alert:
    return Alert(
        id=blake2b(f"retired {latest.incident}".encode(), digest_size=16).hexdigest(),
        kind="resolved",
        key=latest.key,
        timestamp=latest.timestamp,
        labels=latest.labels,
        incident=latest.incident,
        severity=latest.severity,
        reason="retired",
    )
