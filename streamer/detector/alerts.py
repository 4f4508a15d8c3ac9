"""Output records, built a column at a time."""

from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any

import msgspec
import numpy as np

from streamer.events import MODELS, VIEWS, Alert, Floats, Indices, Mask, Records

# Mixed into ids, so that records of different kinds about one event differ.
EVENT, RESOLVED, INCIDENT, SILENCE, SILENCE_RESOLVED, SILENCE_INCIDENT = range(6)

_MODELS, _VIEWS = np.array([*MODELS, None]), np.array([*VIEWS, None])
_DIRECTIONS = np.array([None, "up", "down"])
_SEVERITIES = np.array([None, "notice", "page"])
_REASONS = np.array([None, "recovered", "rebaselined"])
_DESCRIPTION = ("expected", "lower", "upper", "observed", "density")


def ids(digests: Records, kind: int, times: Floats, counts: Indices) -> list[str]:
    """32 hex digits from the key, the kind, the time and the series' count of events."""
    if not len(digests):
        return []
    halves = np.empty((len(digests), 2), ">u8")
    halves[:, 1] = low = _mix(digests ^ (counts * 8 + kind).view(np.uint64))
    halves[:, 0] = _mix(_mix(low ^ digests >> np.uint64(1)) ^ (times + 0.0).view(np.uint64))
    return halves.tobytes().hex(" ", 16).split()


def _mix(bits: Records) -> Records:
    """SplitMix64's finaliser."""
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> np.uint64(31)


def timestamps(times: Floats) -> list[str]:
    """RFC 3339 in UTC, to the microsecond. msgspec writes it far faster than NumPy does."""
    if not len(times):
        return []
    seconds = np.floor(times)
    micros = seconds.astype(np.int64) * 10**6 + np.rint((times - seconds) * 1e6).astype(np.int64)
    array = msgspec.json.encode(micros.view("datetime64[us]").tolist()).decode()
    return (array[2:-2].replace('","', "Z ") + "Z").split()


def _numbers(values: Floats, wanted: Mask | bool = True) -> Iterable[float | None]:
    """Strict JSON has no NaN or infinity, so they become null."""
    known = np.isfinite(values) & wanted
    if (count := np.count_nonzero(known)) == len(values):
        return list(values.tolist())
    return np.where(known, values.astype(object), None).tolist() if count else repeat(None)  # type: ignore[call-overload]


def of_points(
    keys: Sequence[str],
    digests: Records,
    times: Floats,
    values: Floats,
    features: Iterable[dict[str, float] | None],
    labels: Iterable[dict[str, str] | None],
    scores: Records,
    pages: Mask,
    described: Mask | bool,
) -> list[Alert]:
    """An `event` record for each point."""
    tested, within = ~np.isnan(scores["p_value"]), scores["incident"] != 0
    incidents = np.empty(len(keys), object)
    opened = scores["incident_time"][within], scores["incident"][within]
    incidents[within] = ids(digests[within], INCIDENT, *opened)
    columns: list[Iterable[Any]] = [
        ids(digests, EVENT, times, scores["count"]),
        keys,
        timestamps(times),
        values.tolist(),
        features,
        labels,
        _numbers(scores["p_value"]),
        scores["threshold"].tolist(),
        scores["flagged"].tolist(),
        _numbers(np.minimum(scores["score"], np.finfo(float).max)),
        _MODELS[np.where(tested, scores["model"], -1)].tolist(),
        _VIEWS[np.where(tested, scores["view"], -1)].tolist(),
        _DIRECTIONS[scores["direction"] * tested].tolist(),
        *(_numbers(scores[name], described) for name in _DESCRIPTION),
        incidents.tolist(),
        scores["opens"].tolist(),
        _SEVERITIES[within * (1 + pages)].tolist(),
    ]
    return list(map(_event, *columns))


def _event(  # type: ignore[no-untyped-def]
    id, key, timestamp, value, features, labels, p_value, threshold, flagged, score, model, view,
    direction, expected, lower, upper, observed, density, incident, opens, severity,
) -> Alert:  # fmt: skip
    return Alert(
        id=id, kind="event", key=key, timestamp=timestamp, value=value, features=features,
        labels=labels, p_value=p_value, threshold=threshold, flagged=flagged, score=score,
        model=model, view=view, direction=direction, expected=expected, lower=lower, upper=upper,
        observed=observed, density=density, incident=incident, opens=opens, severity=severity,
    )  # fmt: skip


def resolutions(
    events: Sequence[Alert], digests: Records, times: Floats, scores: Records
) -> list[Alert]:
    """The `resolved` record that follows each of these events."""
    columns = zip(
        events,
        ids(digests, RESOLVED, times, scores["count"]),
        _REASONS[scores["resolves"]].tolist(),
        _numbers(scores["old_level"]),
        _numbers(scores["new_level"]),
        strict=False,
    )
    return [
        Alert(
            id=id,
            kind="resolved",
            key=event.key,
            timestamp=event.timestamp,
            value=event.value,
            features=event.features,
            labels=event.labels,
            incident=event.incident,
            severity=event.severity,
            reason=reason,
            old_level=old_level,
            new_level=new_level,
        )
        for event, id, reason, old_level, new_level in columns
    ]
