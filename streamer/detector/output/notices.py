"""Records about a series as a whole: its silence, its return and its retirement."""

from itertools import repeat
from typing import Any

import numpy as np

from streamer.detector.output import alerts
from streamer.detector.series.table import Table
from streamer.events import Alert, Floats, Indices


def silences(table: Table, slots: Indices, time: float, paged: bool) -> list[Alert]:
    """One page stands for all the series that were already quiet when it was raised."""
    if not len(slots):
        return []
    series = table.used
    covered = series["silence_page"][series["silent"]].max()
    uncovered = slots[series["heard"][slots] > covered]
    if len(uncovered) and not paged:
        series["silence_page"][uncovered[0]] = table.fleet["arrivals"][0]
    times = np.full(len(slots), time)
    return _of_silences(table, slots, times, "silence", alerts.SILENCE, opens=repeat(True))


def returns(table: Table, slots: Indices, times: Floats, reason: str = "recovered") -> list[Alert]:
    return _of_silences(
        table, slots, times, "resolved", alerts.SILENCE_RESOLVED, reason=repeat(reason)
    )


def retirements(table: Table, slots: Indices, time: float | None = None) -> list[Alert]:
    """Resolve whatever these series have open, at their own last time unless one is given."""
    silent = slots[table.series["silent"][slots]]
    ended = abandoned(table, slots, time)
    if len(silent):
        ended += returns(table, silent, _times(table, silent, time), "retired")
    return ended


def abandoned(table: Table, slots: Indices, time: float | None = None) -> list[Alert]:
    """Resolve the incidents of series whose model is about to be dropped."""
    slots = slots[table.series["incident"][slots] != 0]
    if not len(slots):
        return []
    series, digests = table.series[slots], table.digests(slots)
    return _records(
        table,
        slots,
        "resolved",
        alerts.ids(digests, alerts.RESOLVED, series["last"], series["count"]),
        _times(table, slots, time),
        incident=alerts.ids(digests, alerts.INCIDENT, series["incident_time"], series["incident"]),
        severity=alerts.severities(series["paged"]),
        reason=repeat("retired"),
    )


def _times(table: Table, slots: Indices, time: float | None) -> Floats:
    return table.series["last"][slots] if time is None else np.full(len(slots), time)


def _of_silences(
    table: Table, slots: Indices, times: Floats, kind: str, salt: int, **columns: Any
) -> list[Alert]:
    # The ids go by the last event, so they do not depend on when the tick came.
    series, digests = table.series[slots], table.digests(slots)
    since = series["silence_time"], series["silence_count"]
    columns["incident"] = alerts.ids(digests, alerts.SILENCE_INCIDENT, *since)
    columns["severity"] = alerts.severities(series["silence_page"] != 0)
    return _records(table, slots, kind, alerts.ids(digests, salt, *since), times, **columns)


def _records(
    table: Table, slots: Indices, kind: str, ids: list[str], times: Floats, **columns: Any
) -> list[Alert]:
    keys, labels = table.keys[slots].tolist(), table.labels[slots]
    return alerts.records(kind, ids, keys, times, labels=labels, **columns)
