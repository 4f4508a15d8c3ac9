"""An explanation as a page, made with the report's charts."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from streamer.cli.group.explain.facts import BAND
from streamer.detector import Detector, Outcome
from streamer.detector.detector import UNSCORED
from streamer.detector.inspection.standing import Standing
from streamer.detector.inspection.trials import Trials
from streamer.models.transforms import inverse
from streamer.report.page import Report

DRAWN = 288  # The times at which the band is worked out.


class Drawing(Report):
    """The points that a series has learned, and then its band up to the time `until`."""

    def __init__(
        self,
        detector: Detector,
        known: Standing,
        trials: Trials,
        until: float,
        facts: dict[str, str],
    ) -> None:
        super().__init__(detector, known.key)
        self._facts = facts
        window = detector.points(known.key)
        assert window
        values = [inverse(value, known.settings.power) for value in window.points[:, 0].tolist()]
        if known.value is not None and not (values and math.isclose(values[-1], known.value)):
            values.append(known.value)  # An outlier is not learned.
        # A model keeps no times, so its points are spaced evenly.
        times = known.time - (known.interval or 1.0) * np.arange(len(values))[::-1]
        keys, scores = [known.key] * len(values), np.repeat(UNSCORED, len(values))
        self.add(Outcome(keys=keys, times=times, values=np.array(values), scores=scores))
        coming = np.linspace(trials.due, max(until, trials.due), DRAWN)
        band = trials.band(coming)
        drawn = ~np.isnan(band["expected"]) & np.isnan(band["observed"])
        steps = np.diff(np.rint(1000 * coming[drawn]).astype(np.int64), prepend=0)
        self._band = {"steps": steps.tolist()} | {name: band[name][drawn].tolist() for name in BAND}

    def data(self, skipped: Mapping[str, int]) -> dict[str, Any]:
        data = super().data(skipped)
        for series in data["series"]:
            series["panels"][0]["band"] = self._band
        note = "The line is what the model has learned, evenly spaced. The band is its forecast."
        return data | {"facts": self._facts, "limits": [note]}
