"""Turns a trace into the columns that the page draws for each series."""

import math
from typing import Any

import numpy as np

from streamer.events import Floats, Indices, Records
from streamer.report.trace import FLAG_COLUMNS, ThinnedPoints, Trace, spacing, thin


class Panels:
    def __init__(self, trace: Trace, stretches: dict[str, int]) -> None:
        """`stretches` says into how many stretches each series is cut. More draw it finer."""
        self._trace = trace
        most = np.array([stretches.get(key, 1) for key in trace.numbers], np.int64)
        events, flagged = trace.events[: len(most)], trace.flagged[: len(most)]
        self._strides = np.maximum(spacing(events, most), trace.values.strides(events))
        self._values = _by_series(trace.values, events, self._strides)
        coarser = np.where(self._strides > 1, 4 * self._strides, 1)  # The band changes slowly.
        self._band = _by_series(trace.band, events, coarser)
        self._flags = _by_series(trace.flags, flagged, spacing(flagged, most))

    def of(self, key: str) -> dict[str, Any]:
        number = self._trace.numbers.get(key, -1)  # The last item of each list is empty.
        values, band, flags = self._values[number], self._band[number], self._flags[number]
        events = int(self._trace.events[number]) if len(values) else 0
        interval = _interval(values)
        stride = int(self._strides[number]) if len(values) else 1
        places = decimal_places(values["value"])
        return {
            "events": events,
            "flagged": int(self._trace.flagged[number]) if len(values) else 0,
            "thinned": len(values) < events,
            "interval": interval,
            "gap": interval * (3 * stride + 10) or math.inf,
            "values": _columns(values, ("value",), places),
            "band": _columns(band, ("expected", "lower", "upper"), places),
            "flags": _columns(flags, ("value", "view", *FLAG_COLUMNS), None),
        }


def _by_series(sample: ThinnedPoints, lengths: Indices, strides: Indices) -> list[Records]:
    points = thin(sample.settle(lengths), strides, sample.low, sample.high)
    return np.split(points, np.searchsorted(points["series"], np.arange(len(lengths)), "right"))


def _interval(values: Records) -> float:
    """The usual time between events, in milliseconds."""
    steps = np.sort(np.abs(np.diff(values["time"])) / np.diff(values["position"]))
    return 1000 * float(steps[len(steps) // 2]) if len(steps) else 0.0


def decimal_places(values: Floats) -> int | None:
    """How many decimals show a thousandth of the interquartile range. None means all."""
    if not len(values):
        return None
    ordered = np.sort(values)
    spread = ordered[3 * len(values) // 4] - ordered[len(values) // 4]
    return max(0, 3 - math.floor(math.log10(spread))) if spread > 1e-18 else None


def _columns(points: Records, names: tuple[str, ...], places: int | None) -> dict[str, Any]:
    order = np.argsort(points["time"], kind="stable")
    steps = np.rint(1000 * points["time"][order]).astype(np.int64)
    steps[1:] -= steps[:-1].copy()
    columns = {name: rounded(points[name][order], places) for name in names}
    return {"steps": steps.tolist()} | columns


def rounded(values: Floats, places: int | None) -> list[float]:
    return list((values if places is None else values.round(places)).tolist())
