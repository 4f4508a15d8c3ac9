"""Records about a series as a whole: its silence, its return and its retirement."""

from typing import Any

import numpy as np

from streamer.detector.output import alerts
from streamer.detector.scoring.pool import Pool
from streamer.detector.table.table import Table
from streamer.events import Alert, Floats, Indices


def silences(table: Table, slots: Indices, time: float, paged: bool) -> list[Alert]:
    """Report these series as silent. At most one of the records is a page.

    When a whole topic stops, its series fall silent one after another. A series that had already
    sent its last event when a page was raised is part of that outage, so it gets a notice.
    """
    if not len(slots):
        return []
    series, silence = table.used, table.used["silence"]
    covered = silence["page"][silence["reported"]].max()
    uncovered = slots[series["heard"][slots] > covered]
    if len(uncovered) and not paged:
        silence["page"][uncovered[0]] = table.fleet["arrivals"][0]
    times, opens = np.full(len(slots), time), [True] * len(slots)
    return _of_silences(table, slots, times, "silence", alerts.SILENCE, opens=opens)


def returns(table: Table, slots: Indices, times: Floats, reason: str = "recovered") -> list[Alert]:
    return _of_silences(
        table, slots, times, "resolved", alerts.SILENCE_RESOLVED, reason=[reason] * len(slots)
    )


def retirements(table: Table, slots: Indices, time: float | None = None) -> list[Alert]:
    """Resolve whatever these series have open, at their own last time unless one is given."""
    silent = slots[table.series["silence"]["reported"][slots]]
    ended = abandoned(table, slots, time)
    if len(silent):
        ended += returns(table, silent, _times(table, silent, time), "retired")
    return ended


def open_incidents(table: Table, slots: Indices) -> tuple[Indices, Indices, Floats]:
    """Each series' count of points, and the count (or 0) and time at which its incident opened."""
    counts, incidents = np.zeros((2, len(slots)), np.int64)
    opened = np.zeros(len(slots))
    for group, members in table.by_group(slots):
        if isinstance(group.pool, Pool):
            tracks, rows = group.pool.tracks, table.series["row"][slots[members]]
            counts[members], incidents[members] = tracks["count"][rows], tracks["incident"][rows]
            opened[members] = tracks["incident_time"][rows]
    return counts, incidents, opened


def abandoned(table: Table, slots: Indices, time: float | None = None) -> list[Alert]:
    """Resolve the incidents of series whose model is about to be dropped."""
    counts, incidents, opened = open_incidents(table, slots)
    if not (within := incidents != 0).any():
        return []
    slots = slots[within]
    digests = table.digests(slots)
    return _records(
        table,
        slots,
        "resolved",
        alerts.ids(digests, alerts.RESOLVED, _times(table, slots, None), counts[within]),
        _times(table, slots, time),
        incident=alerts.ids(digests, alerts.INCIDENT, opened[within], incidents[within]),
        severity=alerts.severities(table.series["paged"][slots]),
        reason=["retired"] * len(slots),
    )


def _times(table: Table, slots: Indices, time: float | None) -> Floats:
    return table.series["clock"]["last"][slots] if time is None else np.full(len(slots), time)


def _of_silences(
    table: Table, slots: Indices, times: Floats, kind: str, salt: int, **columns: Any
) -> list[Alert]:
    # The ids come from the series' last event, so they do not depend on when the tick came.
    silence, digests = table.series["silence"][slots], table.digests(slots)
    since = silence["time"], silence["count"]
    columns["incident"] = alerts.ids(digests, alerts.SILENCE_INCIDENT, *since)
    columns["severity"] = alerts.severities(silence["page"] != 0)
    return _records(table, slots, kind, alerts.ids(digests, salt, *since), times, **columns)


def _records(
    table: Table, slots: Indices, kind: str, ids: list[str], times: Floats, **columns: Any
) -> list[Alert]:
    keys, labels = table.keys[slots].tolist(), table.labels[slots]
    return alerts.records(kind, ids, keys, times, labels=labels, **columns).build()
