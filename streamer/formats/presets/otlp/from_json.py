"""Parses OpenTelemetry's JSON.

Attributes and the bounds of buckets are left encoded, since they repeat, and cost more to read than
all the rest.
"""

from array import array
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import Annotated, Any, Generic, NamedTuple, TypeVar

import msgspec
import numpy as np

from streamer.events import Indices, Records
from streamer.formats.presets.histograms import bad_histogram, pack_counts
from streamer.formats.presets.otlp.data_points import (
    CUMULATIVE,
    EXPONENTIAL,
    GAUGE,
    HISTOGRAM,
    MALFORMED,
    NO_DATA,
    NO_RECORDED_VALUE,
    SUM,
    SUMMARY,
    Attributes,
    DataPoint,
    DataPoints,
    Description,
    bad_attributes,
    plain_attributes,
)
from streamer.formats.records.columns import flatten, lengths, map_or, numbers, take
from streamer.formats.records.rejects import Fault, Losses
from streamer.formats.records.series import Memo

PointType = TypeVar("PointType")
_NONE = msgspec.Raw(b"[]")
# The attributes of a resource, and then the name, the version and the attributes of a scope.
Source = tuple[bytes, str, str, bytes]
# The number of a source, a metric's name, whether it is counted, and the attributes of a point.
Identity = tuple[int, str, bool, bytes]


class OtlpMessage(msgspec.Struct, rename="camel", gc=False):
    pass


class Stamped(OtlpMessage):
    attributes: msgspec.Raw = _NONE
    start_time_unix_nano: int | str = 0
    time_unix_nano: int | str = 0
    flags: int = 0


class NumberPoint(Stamped):
    as_double: float | str | None = None
    as_int: int | str | None = None


class Data(OtlpMessage, Generic[PointType]):
    data_points: tuple[PointType, ...] = ()
    aggregation_temporality: int | str = 0
    is_monotonic: bool = False


class Counted(Stamped):
    count: int = 0


class HistogramPoint(Counted):
    bucket_counts: list[int] = []
    explicit_bounds: msgspec.Raw = _NONE


class Side(OtlpMessage):
    offset: Annotated[int, msgspec.Meta(ge=-(2**31), lt=2**31)] = 0
    bucket_counts: list[int] = []


class ExponentialPoint(Counted):
    scale: int = 0
    zero_count: int = 0
    positive: Side = msgspec.field(default_factory=Side)
    negative: Side = msgspec.field(default_factory=Side)


class QuantileValue(OtlpMessage):
    quantile: float = 0.0
    value: float = 0.0


class SummaryPoint(Counted):
    quantile_values: tuple[QuantileValue, ...] = ()


class Metric(OtlpMessage):
    name: str = ""
    gauge: Data[NumberPoint] | None = None
    sum: Data[NumberPoint] | None = None
    histogram: Data[HistogramPoint] | None = None
    exponential_histogram: Data[ExponentialPoint] | None = None
    summary: Data[SummaryPoint] | None = None


class InstrumentationScope(OtlpMessage):
    name: str = ""
    version: str = ""
    attributes: msgspec.Raw = _NONE


class Scope(OtlpMessage):
    scope: InstrumentationScope = msgspec.field(default_factory=InstrumentationScope)
    metrics: tuple[Metric, ...] = ()


class Resource(OtlpMessage):
    attributes: msgspec.Raw = _NONE


class ResourceMetrics(OtlpMessage):
    resource: Resource = msgspec.field(default_factory=Resource)
    scope_metrics: tuple[Scope, ...] = ()


class Request(OtlpMessage):
    resource_metrics: tuple[ResourceMetrics, ...]


_as_bytes = msgspec.json.Encoder().encode
# JSON has 64-bit integers as text, and NaN too, which the lax mode converts.
_from_json = msgspec.json.Decoder(Request, strict=False).decode
_SHAPES = {
    GAUGE: "gauge",
    SUM: "sum",
    HISTOGRAM: "histogram",
    EXPONENTIAL: "exponential_histogram",
    SUMMARY: "summary",
}
_NO_DATA = NO_DATA, Data((NumberPoint(),))


class MetricPoints(NamedTuple):
    """The points of one metric in one record."""

    origin: int
    shape: int
    cumulative: bool
    monotonic: bool
    points: Sequence[Any]
    series: list[int]


class KeyNumbers(dict[Any, int]):
    """Numbers each distinct key, from 0."""

    def __init__(self) -> None:
        self.known: list[Any] = []
        self.size = 0

    def __missing__(self, key: Any) -> int:
        self[key] = number = len(self.known)
        self.known.append(key)
        self.size += 300 + sum(len(part) for part in key if type(part) is bytes)
        return number


class JsonParser:
    def __init__(self) -> None:
        self._sources, self._series = KeyNumbers(), KeyNumbers()

    @property
    def size(self) -> int:
        return self._sources.size + self._series.size

    def parse(self, payloads: Sequence[bytes], origins: Indices, losses: Losses) -> DataPoints:
        records = zip(payloads, origins.tolist(), strict=True)
        runs = [run for payload, origin in records for run in self._runs(payload, origin, losses)]
        points, counts = flatten([run.points for run in runs]), [len(run.points) for run in runs]
        rows = np.zeros(len(points), DataPoint.dtype)
        for name in ("origin", "shape", "cumulative", "monotonic"):
            rows[name] = np.repeat(list(map(attrgetter(name), runs)), counts)
        rows["series"] = np.fromiter(flatten([run.series for run in runs]), np.int64, len(points))
        if any(flags := [point.flags for point in points]):
            rows["unrecorded"] = [each & NO_RECORDED_VALUE for each in flags]
        if any(starts := [point.start_time_unix_nano for point in points]):
            rows["start"] = numbers(starts, text=True)
        rows["time"] = numbers([point.time_unix_nano for point in points], text=True)
        if not (counted := rows["shape"] >= HISTOGRAM).any():
            rows["value"] = _values(points)
            return DataPoints(rows, np.zeros(0, np.uint64), {})
        rows["value"][~counted] = _values(take(points, np.flatnonzero(~counted)))
        return _with_lists(rows, points)

    def _runs(self, payload: bytes, origin: int, losses: Losses) -> Iterator[MetricPoints]:
        try:
            request = _read_request(payload)
        except ValueError:
            losses.reject(origin, MALFORMED)
            return
        known = self._series
        for group in request.resource_metrics:
            resource = _as_bytes(group.resource.attributes)
            for scoped in group.scope_metrics:
                scope = scoped.scope
                source = self._sources[
                    resource, scope.name, scope.version, _as_bytes(scope.attributes)
                ]
                for metric in scoped.metrics:
                    shape, data = _data_of(metric)
                    name, counted, points = metric.name, shape >= HISTOGRAM, data.data_points
                    series = [known[source, name, counted, _as_bytes(p.attributes)] for p in points]
                    cumulative = data.aggregation_temporality in (
                        CUMULATIVE,
                        "AGGREGATION_TEMPORALITY_CUMULATIVE",
                    )
                    yield MetricPoints(origin, shape, cumulative, data.is_monotonic, points, series)

    def describe(self, series: int) -> Description:
        identity: Identity = self._series.known[series]
        source, name, counted, attributes = identity
        return Description(name, counted, source, _read_attributes(attributes))

    def source(self, source: int) -> tuple[Attributes, str, str, Attributes]:
        found: Source = self._sources.known[source]
        resource, name, version, own = found
        return _read_attributes(resource), name, version, _read_attributes(own)


def _read_request(payload: bytes) -> Request:
    try:
        return _from_json(payload)
    except msgspec.ValidationError:
        # Protobuf's JSON may have null for any field, which means the same as leaving it out.
        # Other JSON must not pass for a request, unless nothing is left of it.
        request = _without_nulls(msgspec.json.decode(payload))
        return Request(()) if request == {} else _from_json(_as_bytes(request))


def _without_nulls(item: Any, depth: int = 12) -> Any:
    """What lies deeper than `depth` is inside attributes, where nulls do no harm."""
    if depth and type(item) is dict:
        return {key: _without_nulls(v, depth - 1) for key, v in item.items() if v is not None}
    if depth and type(item) is list:
        return [_without_nulls(each, depth - 1) for each in item]
    return item


def _read_attributes(encoded: bytes) -> Attributes:
    try:
        pairs = msgspec.json.decode(encoded)
    except ValueError:
        raise bad_attributes() from None
    return plain_attributes(pairs or [])


def _data_of(metric: Metric) -> tuple[int, Data[Any]]:
    for shape, field in _SHAPES.items():
        if (data := getattr(metric, field)) is not None:
            return shape, data
    return _NO_DATA


def _values(points: list[NumberPoint]) -> Records:
    return numbers([p.as_int if p.as_double is None else p.as_double for p in points], text=True)


def _with_lists(rows: Records, points: list[Any]) -> DataPoints:
    """Fill in the rows of histograms and summaries, one shape at a time."""
    flaws: dict[int, Fault] = {}
    words = bytearray()
    for shape in (HISTOGRAM, EXPONENTIAL, SUMMARY):
        if not len(places := np.flatnonzero(rows["shape"] == shape)):
            continue
        own = points if len(places) == len(points) else take(points, places)
        if shape == SUMMARY:
            lists, sizes = _quantile_lists(own)
        else:
            lists, sizes = _bucket_lists(
                own, _explicit if shape == HISTOGRAM else _exponential, places, flaws
            )
        rows["word"][places] = len(words) // 8 + (sizes.cumsum() - sizes)[::2]
        rows["first_size"][places], rows["second_size"][places] = sizes[::2], sizes[1::2]
        rows["value"][places] = numbers([point.count for point in own])
        if shape == EXPONENTIAL:
            rows["scale"][places] = [max(-99, min(point.scale, 99)) for point in own]
            rows["positive_offset"][places] = [point.positive.offset for point in own]
            rows["negative_offset"][places] = [point.negative.offset for point in own]
        words += lists
    return DataPoints(rows, np.frombuffer(words, np.uint64), flaws)


# The next two give the lists of some points as words, and the two sizes for each point in turn.


def _quantile_lists(points: list[SummaryPoint]) -> tuple[bytes, Indices]:
    lists = [point.quantile_values for point in points]
    quantiles = flatten(lists)
    levels, values = [each.quantile for each in quantiles], [each.value for each in quantiles]
    words = np.column_stack([numbers(levels), numbers(values)])
    return words.tobytes(), np.outer(lengths(lists), [2, 0]).ravel()


def _bucket_lists(
    points: list[Any],
    read: Callable[[Any], tuple[bytes, bytes]],
    rows: Indices,
    flaws: dict[int, Fault],
) -> tuple[bytes, Indices]:
    def refuse(index: int, error: Exception) -> tuple[bytes, bytes]:
        assert isinstance(error, Fault)
        flaws[int(rows[index])] = error
        return bytes(8), b""  # Either shape can be packed from these.

    lists = flatten(map_or(read, points, refuse))
    return b"".join(lists), lengths(lists) // 8


def _read_bounds(encoded: bytes) -> bytes:
    try:
        bounds = msgspec.json.decode(encoded, type=list[float] | None, strict=False)
    except ValueError:
        raise bad_histogram("The bounds of the buckets are not a list of numbers.") from None
    return array("d", bounds or ()).tobytes()


_bounds = Memo(_read_bounds)


def _explicit(point: HistogramPoint) -> tuple[bytes, bytes]:
    return _bounds[_as_bytes(point.explicit_bounds)], pack_counts(point.bucket_counts)


def _exponential(point: ExponentialPoint) -> tuple[bytes, bytes]:
    above, below = point.positive.bucket_counts, point.negative.bucket_counts
    return pack_counts([point.zero_count, *above]), pack_counts(below) if below else b""
