"""A series' first points, which wait beside its track until its model is worth starting.

No point is judged during warm-up, so nothing asks the model until then. A model's row is large, and
takes memory and time only once it is written. So a key that comes just a few times never costs
that, and a flood of new keys does not hold up the known ones. No result depends on the wait.
"""

from typing import Annotated

from streamer.compile.jit import kernel
from streamer.detector.scoring.pace import Pace, keep_pace
from streamer.events import Floats
from streamer.models.base import Event, Model
from streamer.models.transforms import forward
from streamer.structured import Record

WAITING_POINTS = 16  # at most


class FirstPoints(Record):
    """Their values are in the track's ring of recent ones, where their residuals will be."""

    times: Annotated[Floats, WAITING_POINTS]
    clocks: Annotated[Floats, WAITING_POINTS]


@kernel
def catch_up(
    model: Model,
    row: int,
    firsts: FirstPoints,
    values: Floats,
    pace: Pace,
    power: float,
    no_features: Floats,
) -> None:
    """Teach the model the points that have waited, and turn their values into residuals."""
    pace.last = pace.interval = pace.early = 0.0
    pace.gaps = pace.odd_run = 0
    for place in range(len(values)):
        steps = keep_pace(pace, firsts.times[place], place == 0)
        value = forward(values[place], power)
        event = Event(value, firsts.clocks[place], no_features, pace.interval, steps)
        values[place] = value - model.prepare(row, event)
        model.learn(row, event, False)
        firsts.times[place] = firsts.clocks[place] = 0.0
