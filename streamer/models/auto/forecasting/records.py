"""What the forecast keeps of a series, and what it says of one event."""

from typing import Annotated

from streamer.events import Floats
from streamer.models.auto.forecasting.noise import Differences, Noise
from streamer.models.auto.forecasting.profiles import Outlook, Profiles
from streamer.structured import Record, Rows

FAST, MEDIUM, SLOW = range(3)
START = 8  # The first events are summed up by medians, which a wild one leaves alone.
BETTER = 0.05  # A rhythm takes over when it cuts the error by this share.


class Rider(Record):
    """The levels that ride on one rhythm, and how they fare. The arrays go by horizon."""

    events: float  # Those that it has had a forecast for.
    compared: float  # The events that `excess` is a mean of.
    points: float  # The points that the slow level is a mean of.
    trend: float  # Per interval, or 0 unless the slope is steady.
    slope: float  # The mean slope of the medium level over the latest blocks,
    unevenness: float  # and the mean size of those slopes.
    blocks: float
    block: float  # The intervals in this block so far,
    mark: float  # and the medium level at its start, or until then the level of the first lap.
    levels: Annotated[Floats, 3]
    excess: Annotated[Floats, 3]  # Its mean error, less that of the rhythm in use.


class Horizon(Record):
    rhythm: int  # 0 for none, 1 for the daily one and 2 for the weekly one.
    scale: float  # The mean size of an error,
    errors: float  # and the number of errors behind that mean.
    last_error: float


class Forecaster(Record):
    events: float  # Since the series started, or since its interval changed.
    interval: float
    start: float  # The clock at the first event.
    displaced: float  # Events in a row that were far above (or, below 0, under) the slow level.
    steps: Differences
    horizons: Annotated[Rows[Horizon], 3]
    riders: Annotated[Rows[Rider], 3]
    noise: Noise
    first: Annotated[Floats, START]
    profiles: Profiles


class Forecast(Record):
    """For one event. It is worked out from the time alone, and is not stored."""

    values: Annotated[Floats, 3]  # By horizon,
    units: Annotated[Floats, 3]  # as is the size of a usual error at this time.
    above: float  # How far a value may be above or below without counting as an error.
    below: float
    swing: float  # The part of the slow forecast that is rhythm.
    factor: float  # The noise at this time, over the usual noise.
    lead: int  # The horizon that gives the expected value.
    month: float
    seasons: Annotated[Floats, 3]  # By rhythm,
    known: Annotated[Rows[int], "u1", 3]  # as is whether it has a forecast for this time.
    readings: Annotated[Rows[Outlook], 3]  # By cycle.
    hour_bin: int
    level_bin: int
