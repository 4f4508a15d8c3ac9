"""The detectors that a report shows: the user's own, and those that it is compared with."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from streamer.config.detector import DetectorSettings
from streamer.config.fields import build
from streamer.config.model import ModelSettings
from streamer.detector import Detector, Outcome
from streamer.errors import StreamerError
from streamer.events import Batch
from streamer.report.terminal import plain
from streamer.report.trace import Trace


class Run:
    """A detector, with its totals and its trace."""

    def __init__(self, detector: Detector) -> None:
        self.detector, self.trace = detector, Trace()
        self._totals = dict.fromkeys(["events", "scored", "rejected", "flagged", "incidents"], 0)
        self._by_chance = 0.0

    def feed(self, batch: Batch, *, quiet: bool = False) -> Iterator[Outcome]:
        # There is no telling which event will close a bucket.
        describe = self.detector.settings.counting or self.trace.wanted(batch.keys)
        return self.detector.feed_in_parts(batch, describe=describe, quiet=quiet)

    def add(self, outcome: Outcome) -> None:
        scores = outcome.scores
        self.trace.add(outcome.keys, outcome.times, outcome.values, scores)
        scored = ~np.isnan(scores["p_value"])
        self._totals["events"] += len(scores)
        self._totals["scored"] += int(scored.sum())
        self._totals["rejected"] += len(outcome.rejects)
        self._totals["flagged"] += int(scores["flagged"].sum())
        self._totals["incidents"] += int(scores["opens"].sum())
        self._by_chance += float(scores["threshold"][scored].sum())

    def totals(self) -> dict[str, Any]:
        settings = self.detector.settings
        return self._totals | {
            "label": f"{settings.model}+{settings.transform}".removesuffix("+none"),
            # A cut-off on the density promises no rate.
            "by_chance": math.nan if settings.density_below else self._by_chance,
        }


def variant(settings: DetectorSettings, name: str) -> DetectorSettings:
    """The settings with another model for every series, named as MODEL or MODEL+TRANSFORM."""
    model, _, transform = name.strip().partition("+")
    changes: dict[str, Any] = {"model": model, "transform": transform or "none"}
    try:
        if not build(ModelSettings, changes).uses_features:
            changes["features"] = ()
        if model != "kde":
            changes["density_below"] = None
        rules = tuple(
            {name: value for name, value in rule.items() if name.replace("-", "_") not in changes}
            for rule in settings.rules
        )
        return dataclasses.replace(settings, rules=rules, **changes)
    except StreamerError as error:
        raise StreamerError(f"Cannot compare with '{plain(name)}'. {error}") from None
