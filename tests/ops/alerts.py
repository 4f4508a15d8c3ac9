"""Alerts as the service publishes them."""

from streamer.events import Alert
from streamer.forward.firing import rfc3339


def opened(key, time, **fields):
    usual = {"kind": "event", "incident": f"{key}-1", "opens": True, "severity": "page"}
    scores = {"value": 99.0, "expected": 10.0, "p_value": 1e-12, "view": "value", "direction": "up"}
    fields = usual | scores | {"flagged": True} | fields
    return Alert(id=f"{key}-{time}", key=key, timestamp=rfc3339(time), **fields)


def resolved(key, time, **fields):
    fields = {"incident": f"{key}-1", "reason": "recovered", "severity": "page"} | fields
    return Alert(id=f"{key}-end", kind="resolved", key=key, timestamp=rfc3339(time), **fields)
