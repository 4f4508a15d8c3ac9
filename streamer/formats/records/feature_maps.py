"""Turns each event's map of features into a row of a matrix."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from streamer.config.model import MAX_FEATURES
from streamer.events import Features, Floats, Mask
from streamer.formats.records.columns import absent, lengths, map_or, numbers
from streamer.formats.records.rejects import Fault, Losses, Sieve, shown

MAX_NAME_LENGTH = 256


def filled(names: Sequence[tuple[str, ...]], width: int) -> Mask:
    """Which cells of the matrix hold a feature. The others are padding."""
    return np.arange(width) < lengths(names)[:, None]


def spread(names: Sequence[tuple[str, ...]], flat: Floats) -> Features:
    """Build the matrix from `flat`, which holds the features of each event in turn."""
    cells = filled(names, max(map(len, names), default=0))
    values = np.zeros(cells.shape)
    values[cells] = flat
    return Features(names, values)


def read_features(
    maps: list[Any], sieve: Sieve, needed: Collection[str] | None, *, text: bool
) -> Features | None:
    """If `needed` names the features that are used, a flaw in another one is overlooked."""
    if absent(maps):
        return None
    if needed is not None:
        trial = Sieve(sieve.origins, Losses())
        features = _read(maps, trial, text)
        if trial.kept.all():
            return features
        for index in np.flatnonzero(~trial.kept).tolist():
            found = maps[index] if type(maps[index]) is dict else {}
            maps[index] = {name: found[name] for name in needed if name in found}
    return _read(maps, sieve, text)


def _read(maps: list[Any], sieve: Sieve, text: bool) -> Features | None:
    def strike(index: int, detail: str) -> tuple[()]:
        sieve.strike(index, Fault("bad_feature", detail))
        return ()

    def no_map(index: int, _: Exception) -> tuple[()]:
        if maps[index] is None:
            return ()
        return strike(index, f"The features are {shown(maps[index])}, not a map.")

    layouts = list(map(tuple, map_or(dict.keys, maps, no_map)))  # type: ignore[arg-type]
    ordered = {layout: tuple(sorted(layout)) for layout in set(layouts) if _fit(layout)}
    limits = f"An event takes {MAX_FEATURES} features, named in up to {MAX_NAME_LENGTH} characters."
    names = [
        ordered[layout] if layout in ordered else strike(index, limits)
        for index, layout in enumerate(layouts)
    ]
    flat = [found[name] for found, layout in zip(maps, names, strict=True) for name in layout]
    features = spread(names, numbers(flat, text=text))
    finite = np.isfinite(features.values)
    for index in np.flatnonzero(~finite.all(axis=1)).tolist():
        name = names[index][finite[index].argmin()]
        strike(index, f"The feature {shown(name)} is {shown(maps[index][name])}, not a number.")
    return features if flat else None


def _fit(names: tuple[Any, ...]) -> bool:
    return len(names) <= MAX_FEATURES and all(
        type(name) is str and len(name) <= MAX_NAME_LENGTH for name in names
    )
