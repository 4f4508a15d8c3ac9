"""Why events were not scored: the rejects, with a reason each, and the counts of skipped events."""

from collections import Counter

import numpy as np

from streamer.config.model import MAX_FEATURES
from streamer.detector.series.points import REJECTS, SKIPS, Note
from streamer.detector.table.features import as_dicts
from streamer.detector.table.table import MAX_FEATURE_SETS, Table
from streamer.detector.writers.roster import MAX_WRITERS
from streamer.events import Batch, Indices, Records, Reject
from streamer.models.transforms import LARGEST


def skips_of(notes: Records, noted: int) -> Counter[str]:
    found = [note for note in Note if noted & SKIPS & note] if noted & SKIPS else []
    return Counter({note.name.lower(): int(np.count_nonzero(notes & note.value)) for note in found})


def rejects_of(
    table: Table, batch: Batch, start: int, slots: Indices, notes: Records, refused: Records
) -> list[Reject]:
    """The rejects among a round's events, which begin at `start` in the caller's batch.

    `refused` holds the points that a model rejected. Only the model can tell that a counter's
    rate is outside its domain.
    """
    faults, values = notes & REJECTS, batch.values[: len(notes)].copy()
    faults[refused["event"]], values[refused["event"]] = Note.OUT_OF_DOMAIN, refused["value"]
    events = np.flatnonzero(faults)
    origins = events + start if batch.origins is None else batch.origins[events]
    columns = (column.tolist() for column in (origins, events, faults[events], values[events]))
    return [
        Reject(origin, *_explain(table, batch, event, slots[event], Note(fault), value))
        for origin, event, fault, value in zip(*columns, strict=True)
    ]


def _explain(
    table: Table, batch: Batch, event: int, slot: int, fault: Note, value: float
) -> tuple[str, str]:
    """The reason and the detail."""
    reason = fault.name.lower()
    match fault:
        case Note.NOT_A_NUMBER:
            return reason, f"The value is {value}, not a finite number."
        case Note.BAD_TIMESTAMP:
            return reason, f"The time {batch.times[event]} is not a date in epoch seconds."
        case Note.SERIES_LIMIT:
            return reason, f"All {table.fleet['room'][0]} series are active. Raise max_series."
        case Note.MEMORY_LIMIT:
            return "series_limit", (
                f"Active series fill the {table.fleet['memory_limit'][0] / 2**20:.0f} MiB that "
                "this partition may use. Allow more memory, or add workers."
            )
        case Note.WRITER_LIMIT:
            return reason, (
                f"{MAX_WRITERS} processes already write this series. Name an attribute that tells "
                "them apart in key_labels."
            )
        case Note.TOO_MANY_FEATURES:
            return reason, (
                f"A series takes {MAX_FEATURES} features at most, and {MAX_FEATURE_SETS} different "
                "sets can be in use. Name the ones to use in the features setting."
            )
    group = table.groups[table.series["group"][slot]]
    if fault == Note.OUT_OF_DOMAIN:
        settings = group.settings
        after = "" if settings.power == 1 else f" with the {settings.transform} transform"
        return reason, f"{value} is outside the domain of the {settings.model} model{after}."
    given = (batch.features and as_dicts(batch.features, np.array([event]))[0]) or {}
    name = next(name for name in group.supplied if not abs(given.get(name, np.nan)) <= LARGEST)
    if batch.features and name in batch.features.names[event]:
        return reason, f"The feature {name!r} is not a number within ±{LARGEST}."
    return "missing_feature", (
        f"The event lacks the feature {name!r}, which its series is judged by."
    )
