"""Hold what the detector published against what was planted."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from streamer.demo.shop import FAULTS, HEALTHY, HOUR, Fault
from streamer.demo.stream import RECORDED
from streamer.events import Alert

LATEST = 5 * HOUR  # an incident that opens later than this into a fault did not find it


class Finding(NamedTuple):
    fault: Fault
    opening: Alert | None  # None if the fault was missed
    delay: float  # seconds


class Scorecard(NamedTuple):
    findings: list[Finding]
    false_alarms: list[Alert]  # every opening that is not the first within a fault


def scorecard(alerts: Iterable[Alert]) -> Scorecard:
    openings = [alert for alert in alerts if alert.opens]
    findings = []
    for fault in FAULTS:
        start = RECORDED.time(HEALTHY + fault.start)
        length = min(fault.length, LATEST) * RECORDED.step
        finding = Finding(fault, None, 0.0)
        for opening in openings:
            delay = datetime.fromisoformat(opening.timestamp).timestamp() - start
            if opening.key == fault.key and 0 <= delay < length:
                finding = Finding(fault, opening, delay)
                openings.remove(opening)
                break
        findings.append(finding)
    return Scorecard(findings, openings)
