"""Settings that decide how one series is judged."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from streamer.config.fields import setting
from streamer.config.zone import ZoneSettings
from streamer.errors import StreamerError

Positive = Annotated[float, Meta(gt=0, le=1e300)]
NonNegative = Annotated[float, Meta(ge=0, le=1e300)]
ModelName = Literal[
    "auto",
    "kde",
    "poisson",
    "negative-binomial",
    "gamma",
    "normal",
    "z",
    "t",
    "chisq",
    "iqr",
    "mad",
]
MAX_FEATURES = 16
FEWEST_TESTS, MOST_TESTS = 20.0, 1000.0  # The limits on `tests` where a series' pace decides it.


@dataclass(frozen=True, kw_only=True)
class ModelSettings(ZoneSettings):
    model: ModelName = setting(
        "auto",
        "One of auto, kde, poisson, negative-binomial, gamma, normal, z, t, chisq, iqr, mad.",
    )
    window: Annotated[int, Meta(ge=2, le=1_000_000)] = setting(720, "Points kept per series.")
    warmup: Annotated[int, Meta(ge=2, le=10**9)] | None = setting(
        None, "Points seen before the first score. Default: 30, or the window if that is smaller."
    )
    alpha: Annotated[float, Meta(gt=0, lt=1)] = setting(
        0.05, "The chance of a false alarm that you can bear in `tests` events of a series."
    )
    tests: Annotated[float, Meta(ge=1, le=1e15)] | None = setting(
        None,
        "Lower it to flag more. With 1000, a healthy series has a chance of alpha of a false alarm "
        "in every 1,000 events. Default: the series' events in a week, from 20 to 1000.",
    )
    bandwidth: Positive | None = setting(
        None, "A fixed kernel width, in the data's units. Default: from the data."
    )
    density_below: Positive | None = setting(
        None, "For kde: flag where the density is below this, not on the p-value."
    )
    features: Annotated[tuple[str, ...], Meta(max_length=MAX_FEATURES)] = setting(
        (),
        "Names of the features that the value is judged by. `hour` and `weekday` come from the "
        "time unless supplied. Default: those that the event carries.",
    )
    transform: Annotated[str, Meta(pattern=r"^(none|log|sqrt|root[1-9]\d{0,2})$")] = setting(
        "none", "One of none, log, sqrt, or rootN such as root3."
    )
    direction: Literal["both", "up", "down"] = setting(
        "both", "Which deviations count: both, up or down."
    )
    min_deviation: NonNegative = setting(
        0.0, "Flag only values at least this far from the expected one."
    )
    min_relative_deviation: NonNegative = setting(
        0.0, "The same, as a fraction of the expected value."
    )
    range: tuple[float, ...] = setting(
        (),
        "The least and the greatest possible value, such as [0, 100]. It limits the band, and a "
        "drift alert says when the limit will be reached. Use inf for an open end.",
    )

    def __post_init__(self) -> None:
        ZoneSettings.__post_init__(self)
        if self.range and not (len(self.range) == 2 and self.range[0] < self.range[1]):
            raise StreamerError("A range is the least value, then the greatest, as in [0, 100].")
        if self.density_below is not None and self.model != "kde":
            raise StreamerError("density_below needs a density. Set model to kde.")
        if self.features and not self.uses_features:
            raise StreamerError(f"The {self.model} model takes no features. Use auto or kde.")
        if self.transform != "none" and self.model in ("poisson", "negative-binomial"):
            raise StreamerError(f"The {self.model} model needs raw counts. Drop the transform.")

    @property
    def uses_features(self) -> bool:
        return self.model in ("auto", "kde")

    @property
    def threshold(self) -> float:
        """The threshold on the p-value. Unless `tests` is set, slow series get a higher one."""
        return self.alpha / (self.tests or MOST_TESTS)

    @property
    def warmup_points(self) -> int:
        return self.warmup or min(30, self.window)

    @property
    def power(self) -> float:
        """The transform as an exponent, with 0 for the logarithm."""
        named = {"none": 1.0, "log": 0.0, "sqrt": 0.5}.get(self.transform, math.nan)
        return 1 / int(self.transform.removeprefix("root")) if math.isnan(named) else named
