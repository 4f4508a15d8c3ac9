"""Imagined points, each scored by a copy of a series' model as it is now."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from streamer.detector.detector import Detector
from streamer.detector.inspection.standing import Standing
from streamer.detector.scoring.budget import judge_points
from streamer.detector.scoring.pool import Pool
from streamer.detector.series.points import Point
from streamer.errors import StreamerError
from streamer.events import Floats, Records
from streamer.models.transforms import inverse
from streamer.wording import counted, listed, number

COPIES_BYTES = 1 << 26  # Each time that is asked about takes a copy of the model.


class Judgement(NamedTuple):
    """What would become of a value."""

    fires: bool
    severity: str | None
    p_value: float
    reason: str  # One word, for programs.
    why: str  # A sentence.


class Trials:
    def __init__(self, detector: Detector, known: Standing, features: Mapping[str, float]) -> None:
        """Features that are not given are those of the last point that the series learned."""
        self._table, self._known, self._slot = (
            detector.table,
            known,
            detector.table.slots[known.key],
        )
        self._pool, self._row = self._table.model_of(self._slot)
        names = self._pool.supplied
        if unknown := [name for name in features if name not in names]:
            has = f"It has {listed(names, len(names))}." if names else "It has none."
            raise StreamerError(f"The series is not judged by the feature {unknown[0]!r}. {has}")
        window = self._pool.points(self._row)
        last = window[-1] if len(window) else np.ones(window.shape[1])
        self.features = {
            n: features.get(n, float(v)) for n, v in zip(names, last[1:], strict=False)
        }
        self._ordinary = float(inverse(last[0], known.settings.power))
        self.due = known.time + known.interval  # The time of its next point.

    def band(self, times: Floats) -> Records:
        """For each time, the score of the value that is expected then."""
        if len(times) > 1 and len(times) * self._pool.row_bytes > COPIES_BYTES:
            return np.concatenate([self.band(half) for half in np.array_split(times, 2)])
        first = self._score(times, np.full(len(times), self._ordinary))
        # A flagged value may be described by a view that has a band of something else.
        second = self._score(times, self._scorable(first["expected"]))
        return np.where(second["rejected"], first, second)

    def judge(self, value: float, time: float) -> Judgement:
        scores = self._score(np.array([time]), np.array([value]))
        score, known = scores[0], self._known
        p_value, settings = float(score["p_value"]), known.settings
        against = f"its p-value is {p_value:.2g}, and the threshold is {known.threshold:.2g}"

        def held(reason: str, why: str) -> Judgement:
            return Judgement(False, None, p_value, reason, f"It would not fire, because {why}.")

        if mute := next((each for each in known.mutes if each.start <= time < each.end), None):
            return held("muted", f"the series is muted by {mute.pattern!r}")
        if score["rejected"]:
            return held("out_of_domain", "the series' model or transform rejects such a value")
        if math.isnan(p_value):
            points = counted(known.points, "point")
            return held(
                "warmup", f"the series has {points} of the {settings.warmup_points} it needs"
            )
        if score["flagged"]:
            severity = self._severity(scores, time)
            place = f"open a {severity}" if score["opens"] else f"be part of the open {severity}"
            cause = "its density is low" if settings.density_below else against
            if known.quantile:  # Its margins depend on observations, which a trial does not have.
                usual = number(score["expected"])
                place += f", unless it shares a bucket with the expected {usual}"
            return Judgement(True, severity, p_value, "flagged", f"It would {place}: {cause}.")
        side = "up" if score["direction"] > 0 else "down"
        if score["direction"] and settings.direction not in ("both", side):
            return held("direction", f"it is {side}, and direction is {settings.direction}")
        if settings.density_below and not score["density"] < settings.density_below:
            return held("density_below", f"its density of {score['density']:.2g} is not that low")
        if p_value >= known.threshold and not settings.density_below:
            return held("within_band", f"it is within the band: {against}")
        seen = value if math.isnan(score["observed"]) else score["observed"]
        deviation, expected = abs(seen - score["expected"]), number(score["expected"])
        name = "min_deviation" if deviation < settings.min_deviation else "min_relative_deviation"
        limit = f"{name} is {number(getattr(settings, name))}"
        return held(name, f"it is only {number(deviation)} from {expected}, and {limit}")

    def _score(self, times: Floats, values: Floats) -> Records:
        """Each as the series' next point, as if it had gone on as expected until then.

        Without that, the model would see a gap, and widen its band for it.
        """
        pool, interval = self._copies(len(times)), self._known.interval
        later = np.flatnonzero(times > self.due + interval)
        if len(later) and self._known.points >= self._known.settings.warmup_points:
            before, ordinary = times[later] - interval, np.full(len(later), self._ordinary)
            expected = self._feed(self._copies(len(times)), later, before, ordinary)["expected"]
            self._feed(pool, later, before, self._scorable(expected))
        return self._feed(pool, np.arange(len(times)), times, values)

    def _copies(self, count: int) -> Pool:
        pool = Pool(self._pool.settings, self._pool.supplied)
        pool.reserve(count)
        for copies, array in zip(pool.arrays.values(), self._pool.arrays.values(), strict=True):
            copies[:] = array[self._row]
        return pool

    def _feed(self, pool: Pool, rows: Records, times: Floats, values: Floats) -> Records:
        features = np.tile(np.array(list(self.features.values()), np.float64), (len(rows), 1))
        return pool.score(rows, times, values, features, np.ones(len(rows), np.bool_))

    def _scorable(self, expected: Floats) -> Floats:
        """A series of whole numbers has count models, which a fraction would rule out."""
        values = np.where(np.isnan(expected), self._ordinary, expected)
        return values if self._ordinary % 1 else np.rint(values)

    def _severity(self, scores: Records, time: float) -> str:
        points = np.zeros(1, Point.dtype)
        points["time"] = time
        judge_points(self._table.series[[self._slot]], self._table.fleet.copy(), points, scores)
        return "page" if points["page"][0] else "notice"
