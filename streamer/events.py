"""What travels through the pipeline: events in, scores and alerts out."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import chain, count
from typing import Annotated, Any, Literal, NamedTuple, overload

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamer.errors import StreamerError
from streamer.structured import Record

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]
Seconds = NDArray[np.uint32]  # whole seconds since the epoch
Records = NDArray[Any]  # a structured array

# A time is valid between these epoch seconds, which is within the years that RFC 3339 can write.
EARLIEST, LATEST = -6e10, 2.5e11
# A histogram is packed as the upper bound of each bucket, as rising 64-bit floats, and then the
# count in each, as unsigned 64-bit integers. A summary has two buckets. Their bounds are its median
# and its 99th percentile, and both have its cumulative count.
BUCKET_BYTES, MAX_BUCKETS = 16, 256


class Kind(IntEnum):
    """What the producer says that a value is."""

    UNTYPED = 0
    GAUGE = 1
    COUNTER = 2  # It is cumulative.
    SPORADIC = 3  # A gauge that is sent only when there is something to measure.
    UNSCORED = 4  # It says nothing by itself, as with a clock or one bucket of a histogram.
    # For these three, the value is the level of a quantile, such as 0.99. The detector takes that
    # quantile from the event's entry in `Batch.histograms`.
    HISTOGRAM = 5  # Its counts are cumulative over time.
    DELTA_HISTOGRAM = 6  # Its counts are those since the event before.
    SUMMARY = 7


class Blend(IntEnum):
    """How the values of several processes that write one series make its one value."""

    NONE = 0  # Nothing tells the event's writer from another, so it is taken as it comes.
    MEAN = 1
    SUM = 2  # For levels, and for cumulative counts.
    DELTA = 3  # The value is a count since the event's `start`.
    DELTA_RATE = 4  # It is such a count, per second.


class Authorship(Record):
    """Which process wrote an event."""

    identity: Annotated[int, "u8"]  # A hash of the labels that were left out of its key, or 0.
    start: float  # When the writer began to count what the event holds, or 0 if that is unknown.
    blend: int  # A `Blend`.


class Features(NamedTuple):
    """Event `i` carries the features `names[i]`, sorted, in the first columns of `values[i]`."""

    names: Sequence[tuple[str, ...]]
    values: Floats


@dataclass(frozen=True, slots=True, eq=False)
class Keys(Sequence[str]):
    """A column of keys that names each series once, so that each is looked up only once."""

    names: list[str]  # Those of a selection may include some that no event has.
    codes: Indices  # The place of each event's key in `names`.

    @staticmethod
    def of(keys: Sequence[str]) -> "Keys":
        if isinstance(keys, Keys):
            return keys
        places: dict[str, int] = defaultdict(count().__next__)
        codes = np.fromiter(map(places.__getitem__, keys), np.int64, len(keys))
        return Keys(list(places), codes)

    def __len__(self) -> int:
        return len(self.codes)

    @overload
    def __getitem__(self, which: int) -> str: ...
    @overload
    def __getitem__(self, which: slice | Indices) -> "Keys": ...
    def __getitem__(self, which: int | slice | Indices) -> "str | Keys":
        codes: Any = self.codes[which]
        return Keys(self.names, codes) if codes.ndim else self.names[int(codes)]

    def __iter__(self) -> Iterator[str]:
        return map(self.names.__getitem__, self.codes.tolist())


@dataclass(frozen=True, slots=True)
class Batch:
    """Events as columns, in order of arrival. An optional column is None if no event has it."""

    keys: Sequence[str]
    times: Floats  # epoch seconds
    values: Floats
    features: Features | None = None
    labels: Sequence[dict[str, str] | None] | None = None
    kinds: NDArray[np.int8] | None = None
    origins: Indices | None = None  # the record's place in its poll, or the line of a file
    written: Seconds | None = None  # when each event's record was written, or 0. Mutes go by it.
    histograms: Sequence[bytes | None] | None = None  # for the events of those kinds
    authors: Records | None = None  # an `Authorship` each, if processes may share a series

    def __post_init__(self) -> None:
        # Kernels do not check their indices, so they would read past the end of a short column.
        size = len(self.keys)
        plain = self.features is None and self.labels is None and self.kinds is None
        plain = plain and self.origins is None and self.written is None and self.histograms is None
        if plain and self.authors is None and len(self.times) == len(self.values) == size:
            return
        names: tuple[str, ...] = (
            "times",
            "values",
            "labels",
            "kinds",
            "origins",
            "written",
            "histograms",
            "authors",
        )
        columns = tuple(getattr(self, name) for name in names)
        names += "feature names", "feature values"
        for name, column in zip(names, columns + (self.features or ()), strict=False):
            if column is not None and len(column) != size:
                raise StreamerError(
                    f"The batch has {size} keys but {len(column)} {name}. "
                    "Give one of each for every event."
                )

    def __len__(self) -> int:
        return len(self.keys)

    def select(self, which: slice | Indices, keys: Sequence[str] | None = None) -> "Batch":
        """The events in this slice or at these indices, under new keys if those are given."""

        def of(column: Any) -> Any:
            if column is None:
                return None
            if isinstance(which, slice) or isinstance(column, Keys):
                return column[which]
            if isinstance(column, np.ndarray):
                return column.take(which, axis=0)  # Indexing copies records field by field.
            return [column[index] for index in which.tolist()]

        return Batch(
            of(self.keys) if keys is None else keys,
            of(self.times),
            of(self.values),
            self.features and Features(*map(of, self.features)),
            *map(of, (self.labels, self.kinds, self.origins, self.written)),
            *map(of, (self.histograms, self.authors)),
        )

    @staticmethod
    def join(batches: Sequence["Batch"]) -> "Batch":
        """The events of one or more batches, in order and without their origins."""

        def objects(columns: list[Any]) -> list[Any] | None:
            pairs = zip(columns, batches, strict=True)
            return list(chain(*(c or [None] * len(b) for c, b in pairs))) if any(columns) else None

        def arrays(columns: list[Any], dtype: Any) -> Records | None:
            if all(column is None for column in columns):
                return None
            pairs = zip(columns, batches, strict=True)
            return np.concatenate([np.zeros(len(b), dtype) if c is None else c for c, b in pairs])

        features = None
        if carried := [batch.features.values for batch in batches if batch.features]:
            names: list[tuple[str, ...]] = []
            values = np.zeros((sum(map(len, batches)), max(part.shape[1] for part in carried)))
            for batch in batches:
                own, part = batch.features or ([()] * len(batch), np.zeros((len(batch), 0)))
                values[len(names) : len(names) + len(own), : part.shape[1]] = part
                names += own
            features = Features(names, values)
        return Batch(
            _joined_keys([batch.keys for batch in batches]),
            np.concatenate([batch.times for batch in batches]),
            np.concatenate([batch.values for batch in batches]),
            features,
            objects([batch.labels for batch in batches]),
            arrays([batch.kinds for batch in batches], np.int8),
            written=arrays([batch.written for batch in batches], np.uint32),
            histograms=objects([batch.histograms for batch in batches]),
            authors=arrays([batch.authors for batch in batches], Authorship.dtype),
        )


def _joined_keys(columns: list[Sequence[str]]) -> Sequence[str]:
    """Columns that share their `names` stay coded."""
    coded = [column for column in columns if isinstance(column, Keys)]
    if len(coded) == len(columns) and all(column.names is coded[0].names for column in coded):
        return Keys(coded[0].names, np.concatenate([column.codes for column in coded]))
    return list(chain(*columns))


class Reject(NamedTuple):
    """An input that was not scored."""

    origin: int  # as in `Batch.origins`, or the event's place in a batch without them
    reason: str  # one of a few fixed words, fit for a metric's label
    detail: str  # for a person


class Resolution(IntEnum):
    NONE = 0
    RECOVERED = 1
    REBASELINED = 2
    MUTED = 3


class Score(Record):
    """All that the detector says of one event."""

    p_value: float  # NaN in warm-up, and for a rejected event
    threshold: float
    score: float
    # The next five are NaN unless the event was flagged, or the caller asked to describe it.
    expected: float
    lower: float  # A bound is also NaN where it is too far out to be of use.
    upper: float
    observed: float  # Set only by a view that tests a statistic other than the value.
    density: float
    slope: float  # How fast the series moves, per second, if the model knows. Set like `expected`.
    limit_time: float  # For the drift view: when the series will reach the end of its `range`.
    count: int  # The events of the series so far, this one included.
    incident: int  # The `count` of the event that opened the current incident, or 0.
    incident_time: float  # The time of that event.
    incident_p: float  # The p-value of the incident's evidence so far.
    # The p-value that holds however short the series' history is. It is 0 if `p_value` does.
    proven_p: float
    interval: float  # The series' usual seconds between events. It is set within an incident.
    old_level: float  # These two are set where the event resolves as REBASELINED.
    new_level: float
    flagged: bool
    opens: bool
    resolves: Annotated[int, "i1"]  # A `Resolution`.
    direction: Annotated[int, "i1"]  # 1 for up, and -1 for down.
    model: Annotated[int, "i1"]  # An index into MODELS.
    view: Annotated[int, "i1"]  # An index into VIEWS.
    rejected: bool  # The value is outside the domain of the model or of the transform.
    muted: bool  # It was neither scored nor learned.


SCORE = Score.dtype
MODELS = ("kde", "poisson", "negative-binomial", "gamma", "normal", "z", "t", "chisq", "iqr", "mad")
VIEWS = ("value", "valley", "rhythm", "level", "volatility", "change", "drift")
VALUE, VALLEY, RHYTHM, LEVEL, VOLATILITY, CHANGE, DRIFT = range(len(VIEWS))


class Alert(msgspec.Struct, kw_only=True, gc=False):
    """The output record."""

    schema: int = 1
    id: str
    kind: Literal["event", "resolved", "silence"]
    key: str
    timestamp: str
    value: float | None = None
    quantity: Literal["rate", "increase", "count"] | None = None
    features: dict[str, float] | None = None
    labels: dict[str, str] | None = None
    p_value: float | None = None
    threshold: float | None = None
    flagged: bool = False
    score: float | None = None
    model: str | None = None
    view: str | None = None
    direction: Literal["up", "down"] | None = None
    expected: float | None = None
    lower: float | None = None
    upper: float | None = None
    observed: float | None = None
    density: float | None = None
    reaches_limit: str | None = None
    incident: str | None = None
    interval: float | None = None
    opens: bool = False
    severity: Literal["page", "notice"] | None = None
    reason: Literal["recovered", "rebaselined", "retired", "muted"] | None = None
    old_level: float | None = None
    new_level: float | None = None
