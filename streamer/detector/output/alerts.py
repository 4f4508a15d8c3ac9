"""The fields of alerts, ids included. They are worked out a column at a time, for speed."""

import sys
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamer.detector.output.pending import AlertColumns
from streamer.events import MODELS, VIEWS, Floats, Indices, Mask, Records

# One of these is mixed into each id, so that different records about one event get different ids.
EVENT, RESOLVED, INCIDENT, SILENCE, SILENCE_RESOLVED, SILENCE_INCIDENT = range(6)

_MODELS, _VIEWS = np.array([*MODELS, None]), np.array([*VIEWS, None])
_DIRECTIONS = np.array([None, "up", "down"])
_SEVERITIES = np.array([None, "notice", "page"])
_REASONS = np.array([None, "recovered", "rebaselined", "muted"])
_DESCRIPTION = ("expected", "lower", "upper", "observed", "density")


def ids(digests: Records, kind: int, times: Floats, counts: Indices) -> list[str]:
    """32 hex digits from the key, kind, time and count of events, so a replay gives the same."""
    if not len(digests):
        return []
    halves = np.empty((len(digests), 2), ">u8")
    halves[:, 1] = low = _mix(digests ^ (counts * 8 + kind).view(np.uint64))
    halves[:, 0] = _mix(_mix(low ^ digests >> np.uint64(1)) ^ (times + 0.0).view(np.uint64))
    return halves.tobytes().hex(" ", 16).split()


def _mix(bits: Records) -> Records:
    """Scramble the bits, with the last step of the SplitMix64 generator."""
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(bits ^ bits >> np.uint64(31))


def timestamps(times: Floats) -> list[str]:
    """RFC 3339 in UTC, to the microsecond. msgspec writes it far faster than NumPy does."""
    if not len(times):
        return []
    seconds = np.floor(times)
    micros = seconds.astype(np.int64) * 10**6 + np.rint((times - seconds) * 1e6).astype(np.int64)
    array = msgspec.json.encode(micros.view("datetime64[us]").tolist()).decode()
    return (array[2:-2].replace('","', "Z ") + "Z").split()


def records(kind: str, ids: list[str], keys: Any, times: Floats, **columns: Any) -> AlertColumns:
    """Each further column has an entry for every record, or is None to leave its field unset."""
    given = {name: column for name, column in columns.items() if column is not None}
    return AlertColumns(
        kind, len(ids), given | {"id": ids, "key": keys, "timestamp": _stamps(times)}
    )


def _stamps(times: Floats) -> list[str] | Records:
    """The timestamps. Series are often sampled together, so a run of one time is written once."""
    changes = times[1:] != times[:-1]
    if np.count_nonzero(changes) >= len(changes) // 2:
        return timestamps(times)
    starts = np.append(True, changes)
    return np.asarray(np.array(timestamps(times[starts]), object)[starts.cumsum() - 1])


def severities(pages: Mask, within: Mask | bool = True) -> Records:
    return np.asarray(_SEVERITIES[within * (1 + pages)])


def _numbers(values: Floats, wanted: Mask | bool = True) -> Records | None:
    """Strict JSON has no NaN or infinity, so they become null."""
    known = np.isfinite(values) & wanted
    if (count := np.count_nonzero(known)) in (0, len(values)):
        return values if count else None
    column = np.empty(len(values), object)
    column[known] = values[known]
    return column


class Scored(NamedTuple):
    """Points to publish, as arrays of equal length."""

    keys: Records
    digests: Records
    times: Floats
    values: Floats
    scores: Records
    pages: Mask
    quantities: Records | None
    features: Records | None
    labels: Records | None


def _times(times: Floats) -> Records | None:
    if not (known := ~np.isnan(times)).any():
        return None
    column = np.empty(len(times), object)
    column[known] = timestamps(np.rint(times[known]))
    return column


def events(points: Scored, all_described: bool) -> AlertColumns:
    scores = points.scores
    tested = ~np.isnan(scores["p_value"])
    # A report or the watch list may have had an unflagged point described. Its record must be the
    # same either way, so it leaves the description out.
    described = all_described or scores["flagged"]
    return _of_points(
        "event",
        EVENT,
        points,
        p_value=_numbers(scores["p_value"]),
        threshold=scores["threshold"],
        flagged=scores["flagged"],
        score=_numbers(np.minimum(scores["score"], sys.float_info.max)),
        model=_MODELS[np.where(tested, scores["model"], -1)],
        view=_VIEWS[np.where(tested, scores["view"], -1)],
        direction=_DIRECTIONS[scores["direction"] * tested],
        opens=scores["opens"],
        reaches_limit=_times(scores["limit_time"]),
        **{name: _numbers(scores[name], described) for name in _DESCRIPTION},
    )


def resolutions(points: Scored) -> AlertColumns:
    scores = points.scores
    levels = {name: _numbers(scores[name]) for name in ("old_level", "new_level")}
    return _of_points("resolved", RESOLVED, points, reason=_REASONS[scores["resolves"]], **levels)


def _of_points(kind: str, salt: int, points: Scored, **columns: Any) -> AlertColumns:
    scores = points.scores
    if (within := scores["incident"] != 0).any():
        opened = scores["incident_time"][within], scores["incident"][within]
        columns["incident"] = np.empty(len(scores), object)
        columns["incident"][within] = ids(points.digests[within], INCIDENT, *opened)
        columns["interval"] = _numbers(scores["interval"].round(3))
        columns["severity"] = severities(points.pages, within)
    return records(
        kind,
        ids(points.digests, salt, points.times, scores["count"]),
        points.keys.tolist(),
        points.times,
        value=points.values,
        quantity=points.quantities,
        features=points.features,
        labels=points.labels,
        **columns,
    )
