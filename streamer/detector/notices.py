"""Records about a series as a whole: its silence, its return and its retirement."""

from typing import Any

import numpy as np

from streamer.detector import alerts
from streamer.detector.table import Table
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
    return _of_silences(table, slots, times, alerts.SILENCE, kind="silence", opens=True)


def returns(table: Table, slots: Indices, times: Floats, reason: str = "recovered") -> list[Alert]:
    return _of_silences(
        table, slots, times, alerts.SILENCE_RESOLVED, kind="resolved", reason=reason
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
        _times(table, slots, time),
        alerts.ids(digests, alerts.RESOLVED, series["last"], series["count"]),
        alerts.ids(digests, alerts.INCIDENT, series["incident_time"], series["incident"]),
        series["paged"].tolist(),
        kind="resolved",
        reason="retired",
    )


def _times(table: Table, slots: Indices, time: float | None) -> Floats:
    return table.series["last"][slots] if time is None else np.full(len(slots), time)


def _of_silences(
    table: Table, slots: Indices, times: Floats, salt: int, **fixed: Any
) -> list[Alert]:
    # The ids go by the last event, so they do not depend on when the tick came.
    series, digests = table.series[slots], table.digests(slots)
    since = series["silence_time"], series["silence_count"]
    own, incidents = (alerts.ids(digests, kind, *since) for kind in (salt, alerts.SILENCE_INCIDENT))
    return _records(table, slots, times, own, incidents, series["silence_page"].tolist(), **fixed)


def _records(
    table: Table,
    slots: Indices,
    times: Floats,
    ids: list[str],
    incidents: list[str],
    pages: list[bool],
    **fixed: Any,
) -> list[Alert]:
    keys, labels = table.keys[slots].tolist(), table.labels[slots].tolist()
    columns = zip(ids, keys, alerts.timestamps(times), labels, incidents, pages, strict=True)
    return [
        Alert(
            id=id,
            key=key,
            timestamp=timestamp,
            labels=labels,
            incident=incident,
            severity="page" if page else "notice",
            **fixed,
        )
        for id, key, timestamp, labels, incident, page in columns
    ]
