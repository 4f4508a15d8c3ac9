"""Compares what the detector published with what was planted."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from streamer.demo.shop import FAULTS, HEALTHY, HOUR, PlantedFault
from streamer.demo.stream import RECORDED
from streamer.events import Alert

LATEST = 5 * HOUR  # An incident that opens later than this into a fault does not count for it.


class Finding(NamedTuple):
    fault: PlantedFault
    start: int  # epoch seconds
    openings: list[Alert]  # none if the fault was missed, and ideally one

    @property
    def delay(self) -> float:
        return _seconds(self.openings[0]) - self.start


class Scorecard(NamedTuple):
    findings: list[Finding]
    false_alarms: list[Alert]


def scorecard(alerts: Iterable[Alert]) -> Scorecard:
    findings = [Finding(fault, RECORDED.time(HEALTHY + fault.start), []) for fault in FAULTS]
    false_alarms: list[Alert] = []
    for alert in alerts:
        if alert.opens:
            explained = (finding.openings for finding in findings if _explains(finding, alert))
            next(explained, false_alarms).append(alert)
    return Scorecard(findings, false_alarms)


def _explains(finding: Finding, alert: Alert) -> bool:
    length = min(finding.fault.length, LATEST) * RECORDED.step
    return alert.key == finding.fault.key and 0 <= _seconds(alert) - finding.start < length


def _seconds(alert: Alert) -> float:
    return datetime.fromisoformat(alert.timestamp).timestamp()
