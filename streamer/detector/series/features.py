"""Lining up the features that events carry with those that their series take."""

import numpy as np

from streamer.detector.series.table import Table
from streamer.events import Features, Floats, Indices

NO_FEATURES = np.zeros((0, 0))


def aligned(table: Table, slots: Indices, features: Features) -> Floats:
    """A row per event, in the order of its group's features. NaN stands for a missing one."""
    groups, names = table.series["group"][slots], features.names[: len(slots)]
    width = int(table.policies["width"][groups].max())
    if not width:
        return NO_FEATURES
    shapes = {shape: number for number, shape in enumerate(dict.fromkeys(names))}
    pairs = groups.astype(np.int64)
    if len(shapes) > 1:
        pairs += np.fromiter(map(shapes.__getitem__, names), np.int64) << 16
    result = np.full((len(slots), width), np.nan)
    for events in runs(pairs):
        group, carried = table.groups.get(groups[events[0]]), names[events[0]]
        for column, name in enumerate(group.supplied if group else ()):
            if name in carried:
                result[events, column] = features.values[events, carried.index(name)]
    return result


def runs(numbers: Indices) -> list[Indices]:
    """The indices of each distinct number, in their order."""
    order = np.argsort(numbers, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)


def as_dicts(features: Features, events: Indices) -> list[dict[str, float] | None]:
    """As received, but for values that strict JSON cannot hold."""
    rows = zip(events.tolist(), features.values[events].tolist(), strict=True)
    names = features.names
    return [
        {name: value for name, value in zip(names[event], row, strict=False) if value - value == 0}
        or None
        for event, row in rows
    ]
