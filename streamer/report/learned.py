"""The density that a series has learned, sampled on a grid for the page."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from streamer.detector import Detector
from streamer.detector.scoring.clock import PERIODS, derive, local_clock
from streamer.events import Alert, Floats
from streamer.models.transforms import inverse
from streamer.outages.incident import seconds
from streamer.report.panel import decimal_places, rounded
from streamer.report.terminal import plain
from streamer.stats import KernelDensity
from streamer.wording import number

ROWS, COLUMNS = 96, 48
MOST_POINTS = 5000  # Of a longer window, only the latest are drawn.


def density(detector: Detector, key: str, worst: Alert | None, maps: int) -> dict[str, Any] | None:
    """Up to `maps` heat maps, one for each feature, or else the density of the value alone.

    The other features are held at those of `worst`, the series' worst alert, or else at those of
    its latest event.
    """
    window = detector.points(key)
    if window is None or len(window.points) < 2:
        return None
    settings, names = window.settings, window.features if maps else ()
    power = settings.power
    points = window.points[-MOST_POINTS:, : 1 + len(names)]
    periods = [PERIODS[name] if name in window.derived else 0.0 for name in names]
    estimate = KernelDensity(points, settings.bandwidth, [0.0, *periods])
    grid = _grid(points[:, 0], estimate.bandwidth[0])
    if power not in (0, 1):
        grid = np.linspace(max(grid[0], 0), grid[-1], ROWS)  # A root is never negative.
    places = decimal_places(grid)  # Without rounding, a mode of 0 would read as 2e-16.
    # A kernel narrower than a row could fall between two, and vanish from the drawing.
    widths = [max(estimate.bandwidth[0], 0.7 * (grid[1] - grid[0])), *estimate.bandwidth[1:]]
    drawn = KernelDensity(points, widths, estimate.periods)

    at = points[-1, 1:].copy()
    if worst := worst if worst and worst.kind == "event" else None:
        clock = local_clock(np.array([seconds(worst)]), settings.timezone)
        for index, name in enumerate(names):
            supplied = (worst.features or {}).get(name, at[index])
            at[index] = derive(name, clock)[0] if name in window.derived else supplied

    def in_user_units(values: Iterable[float]) -> list[float]:
        return [inverse(value, power) for value in values]

    def sample(features: Floats) -> dict[str, Any]:
        queries = np.column_stack([np.tile(grid, len(features)), features.repeat(ROWS, axis=0)])
        slices = drawn.pdf(queries).reshape(-1, ROWS)
        peaks = np.maximum(slices.max(axis=1), np.finfo(float).tiny)
        return {
            "slices": np.rint(100 * (slices / peaks[:, None])).astype(np.int64).tolist(),
            "weights": (peaks / peaks.max()).round(3).tolist(),
            "modes": in_user_units(rounded(estimate.expected(features), places)),
        }

    def heat_map(index: int) -> dict[str, Any]:
        columns = np.union1d(_columns(points[:, 1 + index]), at[index])
        features = np.tile(at, (len(columns), 1))
        features[:, index] = columns
        held = [f"{name} {number(at[other])}" for other, name in enumerate(names) if other != index]
        return sample(features) | {
            "feature": plain(names[index]),
            "at": columns.tolist(),
            "chosen": int(np.searchsorted(columns, at[index])),
            "held": plain(", ".join(held)),
        }

    rows = np.array(in_user_units(grid.tolist()))
    return {
        "size": len(points),
        "transform": settings.transform,
        "values": rounded(rows, decimal_places(rows)),
        "flagged": worst and worst.value,
        "maps": [heat_map(index) for index in range(len(names))[:maps]] or [sample(at[None])],
    }


def _grid(values: Floats, bandwidth: float) -> Floats:
    """A grid over the middle 99% of the values. One far outlier would squeeze out the rest."""
    ordered = np.sort(values)
    low, high = ordered[len(values) // 200], ordered[-1 - len(values) // 200]
    margin = max(0.1 * (high - low), 3 * bandwidth, 1e-12 * abs(high))
    return np.linspace(low - margin, high + margin, ROWS)


def _columns(feature: Floats) -> Floats:
    distinct = np.unique(feature)
    return distinct if len(distinct) <= COLUMNS else np.linspace(distinct[0], distinct[-1], COLUMNS)
