"""From a round to what its caller sees: alerts, rejects and counts."""

from collections import Counter
from itertools import repeat

import numpy as np

from streamer.config.model import MAX_FEATURES
from streamer.detector.engine import Round
from streamer.detector.output import alerts, notices
from streamer.detector.scoring.budget import FLAGGED, OPENS, PAGE, PROMOTED, REJECTED, RESOLVES
from streamer.detector.series.features import as_dicts
from streamer.detector.series.groups import raw
from streamer.detector.series.state import EVENT, GROUP, MARK, SLOT, Note
from streamer.detector.series.table import MAX_FEATURE_SETS, Table
from streamer.events import SCORE, Alert, Indices, Reject
from streamer.models.transforms import LARGEST

SKIPS = [note for note in Note if Note.IGNORED <= note <= Note.COUNTER_RESET]
FAULTS = Note.IGNORED - 1
PUBLISHED = {"flagged": FLAGGED | OPENS | PROMOTED, "incidents": OPENS | PROMOTED}


def alerts_of(table: Table, round: Round, publish: str) -> list[Alert]:
    """In the order of the points: a return from silence, then the event, then its resolution."""
    records: list[Alert] = []
    places = []
    if publish == "all" or round.marked & (PUBLISHED[publish] | RESOLVES):
        marks = round.points[MARK, : len(round.scores)]
        shown = marks != REJECTED if publish == "all" else marks & PUBLISHED[publish] != 0
        if len(chosen := np.flatnonzero(shown)):
            records += alerts.events(_scored(table, round, chosen), publish == "all")
            places.append(3 * chosen)
        if round.marked & RESOLVES:
            chosen = np.flatnonzero(marks & RESOLVES)
            records += alerts.resolutions(_scored(table, round, chosen))
            places.append(3 * chosen + 1)
    if round.noted & Note.RETURNED:
        events = np.flatnonzero(round.notes[: round.taken] & Note.RETURNED.value)
        records += notices.returns(table, round.slots[events], round.batch.times[events])
        places.append(3 * np.searchsorted(round.points[EVENT, : len(round.scores)], events) - 1)
    if len(places) < 2:
        return records
    order = np.argsort(np.concatenate(places), kind="stable")
    return list(map(records.__getitem__, order.tolist()))


def _scored(table: Table, round: Round, chosen: Indices) -> alerts.Scored:
    points, (times, values) = round.points[:, chosen], round.measures[:, chosen]
    batch, slots, labels, features = round.batch, points[SLOT], None, None
    # A bucket is no one event, so it has its series' labels and no features.
    own = table.policies["bucket"][points[GROUP]] == 0
    events = points[EVENT, own]
    if batch.labels is not None or len(events) < len(chosen):
        labels = table.labels[slots]
        given = batch.labels
        labels[own] = None if given is None else list(map(given.__getitem__, events.tolist()))
    if batch.features is not None:
        features = np.empty(len(chosen), object)
        features[own] = as_dicts(batch.features, events)
    keys, digests, pages = table.keys[slots], table.digests(slots), points[MARK] & PAGE != 0
    scores = raw(round.scores)[chosen].view(SCORE)
    return alerts.Scored(keys, digests, times, values, scores, pages, features, labels)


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
            detail = f"{value} is outside the domain of the {settings.model} model{after}."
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
