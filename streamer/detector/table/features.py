"""Lining up the features that events carry with those that their series take."""

import numpy as np

from streamer.detector.table.arrays import runs
from streamer.detector.table.groups import Group, supplied_features
from streamer.detector.table.table import Table
from streamer.events import Features, Floats, Indices, Records

NO_FEATURES = np.zeros((0, 0))


def aligned(table: Table, slots: Indices, given: Features | None) -> tuple[Floats, Records | None]:
    """A row for each event, in the order of its group's features. NaN stands for a missing one.

    Also returns `Hint.features` for each event, or None if that is 0 for all of them.
    """
    groups = table.groups.values()
    if not (any(map(_may_use_features, groups)) if given else table.has_optional_features):
        return NO_FEATURES, None
    numbers = table.series["group"][slots]
    names = given.names[: len(slots)] if given else [()] * len(slots)
    pairs = numbers.astype(np.int64)
    if names.count(names[0]) < len(names):
        shapes = {shape: number for number, shape in enumerate(dict.fromkeys(names))}
        pairs += np.fromiter(map(shapes.__getitem__, names), np.int64) << 16
    rows = np.full((len(slots), int(table.policies["width"][numbers].max())), np.nan)
    fits = np.zeros(len(slots), np.int8)
    for events in runs(pairs):
        # The events of a refused key are in no group.
        if group := table.groups.get(numbers[events[0]]):
            carried = names[events[0]]
            fits[events] = _fit(group, carried)
            for column, name in enumerate(group.supplied):
                if given and name in carried:
                    rows[events, column] = given.values[events, carried.index(name)]
    return rows, fits if fits.any() else None


def _may_use_features(group: Group) -> bool:
    return bool(group.supplied) or (group.home.nursery and group.settings.uses_features)


def _fit(group: Group, carried: tuple[str, ...]) -> int:
    if not set(group.settings.required_features) <= set(carried):
        return 0  # The event is rejected whatever the series' other features are.
    if not set(group.supplied) <= set(carried):
        return -1
    return int(supplied_features(group.settings, carried) != group.supplied)


def as_dicts(features: Features, events: Indices) -> list[dict[str, float] | None]:
    """The features of these events as they came, but without values that JSON cannot hold."""
    rows = zip(events.tolist(), features.values[events].tolist(), strict=True)
    names = features.names
    return [
        {name: value for name, value in zip(names[event], row, strict=False) if value - value == 0}
        or None
        for event, row in rows
    ]
