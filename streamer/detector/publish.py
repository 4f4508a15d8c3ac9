"""From a round to what its caller sees: alerts, rejects and counts."""

from collections import Counter
from itertools import repeat

import numpy as np

from streamer.config.model import MAX_FEATURES
from streamer.detector import alerts, notices
from streamer.detector.budget import FLAGGED, OPENS, PAGE, PROMOTED, REJECTED, RESOLVES
from streamer.detector.engine import Round
from streamer.detector.features import as_dicts
from streamer.detector.groups import raw
from streamer.detector.state import EVENT, GROUP, MARK, SLOT, Note
from streamer.detector.table import MAX_FEATURE_SETS, Table
from streamer.events import SCORE, Alert, Indices, Reject
from streamer.models.transforms import LARGEST

SKIPS = [note for note in Note if Note.IGNORED <= note <= Note.COUNTER_RESET]
FAULTS = Note.IGNORED - 1
PUBLISHED = {"flagged": FLAGGED | PROMOTED, "incidents": OPENS | PROMOTED}


def alerts_of(table: Table, round: Round, publish: str) -> list[Alert]:
    """In the order of the points. A return from silence comes before its event's points."""
    records: list[Alert] = []
    places = [np.zeros(0, np.int64)]
    if publish == "all" or round.marked & (PUBLISHED[publish] | RESOLVES):
        records, places = _of_points(table, round, publish)
    if round.noted & Note.RETURNED:
        events = np.flatnonzero(round.notes[: round.taken] & Note.RETURNED.value)
        records += notices.returns(table, round.slots[events], round.batch.times[events])
        places.append(3 * np.searchsorted(round.points[EVENT, : len(round.scores)], events) - 1)
    if len(places) == 1:
        return records
    order = np.argsort(np.concatenate(places), kind="stable")
    return list(map(records.__getitem__, order.tolist()))


def _of_points(table: Table, round: Round, publish: str) -> tuple[list[Alert], list[Indices]]:
    marks = round.points[MARK, : len(round.scores)]
    shown = marks != REJECTED if publish == "all" else marks & PUBLISHED[publish] != 0
    chosen = np.flatnonzero(shown | (marks & RESOLVES != 0))
    events, slots, marks = round.points[EVENT, chosen], round.points[SLOT, chosen], marks[chosen]
    (times, values), batch = round.measures[:, chosen], round.batch
    scores, digests = raw(round.scores)[chosen].view(SCORE), table.digests(slots)
    # A bucket is no one event, so it takes its series' labels and no features.
    own = table.policies["bucket"][round.points[GROUP, chosen]] == 0
    labels, features = np.where(own, None, table.labels[slots]), np.empty(len(chosen), object)  # type: ignore[call-overload]
    if batch.labels is not None:
        labels[own] = list(map(batch.labels.__getitem__, events[own].tolist()))
    if batch.features is not None:
        features[own] = as_dicts(batch.features, events[own])
    records = alerts.of_points(
        table.keys[slots].tolist(),
        digests,
        times,
        values,
        features.tolist(),
        labels.tolist(),
        scores,
        pages=marks & PAGE != 0,
        described=publish == "all" or scores["flagged"],
    )
    if not round.marked & RESOLVES:
        return records, [3 * chosen]
    last, kept = np.flatnonzero(marks & RESOLVES), np.flatnonzero(shown[chosen])
    closing = list(map(records.__getitem__, last.tolist()))
    resolved = alerts.resolutions(closing, digests[last], times[last], scores[last])
    records = list(map(records.__getitem__, kept.tolist()))
    return records + resolved, [3 * chosen[kept], 3 * chosen[last] + 1]


def skips_of(round: Round) -> Counter[str]:
    notes = round.notes[: round.taken]
    noted = [note for note in SKIPS if round.noted & note]
    return Counter({note.name.lower(): int(np.count_nonzero(notes & note.value)) for note in noted})


def rejects_of(table: Table, round: Round) -> list[Reject]:
    if not (round.noted & FAULTS or round.marked & REJECTED):
        return []
    notes, values = round.notes[: round.taken] & FAULTS, round.batch.values[: round.taken].copy()
    # Only the model can tell that a counter's rate is outside its domain.
    refused = np.flatnonzero(round.scores["rejected"] & (round.taken > 0))
    notes[round.points[EVENT, refused]] = Note.OUT_OF_DOMAIN
    values[round.points[EVENT, refused]] = round.measures[1, refused]
    events = np.flatnonzero(notes)
    origins = events + round.start if round.batch.origins is None else round.batch.origins[events]
    columns = origins.tolist(), events.tolist(), notes[events].tolist(), values[events].tolist()
    return list(map(_reject, repeat(table), repeat(round), *columns))


def _reject(table: Table, round: Round, origin: int, event: int, note: int, value: float) -> Reject:
    batch, fault = round.batch, Note(note)
    reason = fault.name.lower()
    match fault:
        case Note.NOT_A_NUMBER:
            detail = f"The value is {value}, not a finite number."
        case Note.BAD_TIMESTAMP:
            detail = f"The time {batch.times[event]} is not a date in epoch seconds."
        case Note.SERIES_LIMIT:
            detail = f"All {table.fleet['room'][0]} series are active. Raise max_series."
        case Note.TOO_MANY_FEATURES:
            detail = (
                f"A series takes {MAX_FEATURES} features at most, and {MAX_FEATURE_SETS} different "
                "sets can be in use. Name the ones to use in the features setting."
            )
        case Note.OUT_OF_DOMAIN:
            settings = table.groups[table.series["group"][round.slots[event]]].settings
            after = "" if settings.power == 1 else f" with the {settings.transform} transform"
            detail = (
                f"{value} is outside the domain of the {settings.model} model{after}."
            )
        case _:
            supplied = table.groups[table.series["group"][round.slots[event]]].supplied
            given = (batch.features and as_dicts(batch.features, np.array([event]))[0]) or {}
            name = next(name for name in supplied if not abs(given.get(name, np.nan)) <= LARGEST)
            if not batch.features or name not in batch.features.names[event]:
                reason = "missing_feature"
                detail = f"The event lacks the feature {name!r}, which its series is judged by."
            else:
                detail = f"The feature {name!r} is not a number within ±{LARGEST}."
    return Reject(origin, reason, detail)
