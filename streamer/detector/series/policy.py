"""A group's settings, in the form that kernels can read."""

from typing import Annotated

from streamer.structured import Record


class Policy(Record):
    power: float  # The transform, as an exponent.
    bucket: float  # The seconds in a bucket, or 0 if events are not counted.
    lateness: float
    silence: float  # The intervals that a series may miss, or 0 if silence is not reported.
    min_silence: float
    retire_after: float
    width: int  # The number of features that events must supply.
    row_bytes: int
    growth: int  # For a nursery: the further bytes that a series takes once it has a model.
    counter: Annotated[int, "i1"]  # 1 for yes, 0 for no, and -1 to go by the format and the name.
    of_levels: bool  # The settings speak of values as they come, so no gauge becomes a counter.
    one_missed_run: bool  # Whether a punctual, slow series is reported after one missed run.
    # The domain of the model, after the transform.
    takes_negatives: bool
    takes_zero: bool
    takes_fractions: bool
