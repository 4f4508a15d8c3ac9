"""Parses OpenTelemetry's requests. The JSON structs mimic protobuf's, so one reader serves both.

Attributes and the bounds of buckets are left encoded, since they repeat, and cost more to read than
all the rest.
"""

import math
from array import array
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Generic, NamedTuple, TypeVar

import msgspec
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.metrics.v1 import metrics_pb2
from opentelemetry.proto.resource.v1 import resource_pb2

from streamer.formats.presets.histograms import bad_histogram, buckets, pack_bounds, pack_counts
from streamer.formats.records.encodings import is_protobuf
from streamer.formats.records.rejects import Fault
from streamer.formats.records.series import Memo

Attributes = bytes | tuple[bytes, ...]  # a JSON array, or protobuf messages
PointType = TypeVar("PointType")
_NONE = msgspec.Raw(b"[]")


class OtlpMessage(msgspec.Struct, rename="camel", gc=False):
    def WhichOneof(self, _: str) -> str | None:
        return next((name for name in _CHOICES if getattr(self, name, None) is not None), None)


class DataPoint(OtlpMessage):
    attributes: msgspec.Raw = _NONE
    time_unix_nano: int | str = 0
    as_double: float | str | None = None
    as_int: int | str | None = None
    flags: int = 0


class Data(OtlpMessage, Generic[PointType]):
    data_points: tuple[PointType, ...] = ()
    aggregation_temporality: int | str = 0
    is_monotonic: bool = False


class Counted(OtlpMessage):
    attributes: msgspec.Raw = _NONE
    start_time_unix_nano: int | str = 0
    time_unix_nano: int | str = 0
    count: int = 0
    flags: int = 0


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
    gauge: Data[DataPoint] | None = None
    sum: Data[DataPoint] | None = None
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


_CHOICES = (*Metric.__struct_fields__[1:], "as_double", "as_int")


def _protobuf_request() -> Any:
    """The official messages, with some fields declared as the bytes that they are on the wire."""
    pool = descriptor_pool.DescriptorPool()
    for module in (common_pb2, resource_pb2, metrics_pb2):
        file = descriptor_pb2.FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        for field in (field for message in file.message_type for field in message.field):
            if field.name in ("attributes", "bucket_counts", "explicit_bounds"):
                field.type = field.TYPE_BYTES
                field.ClearField("type_name")
            if field.name in ("bucket_counts", "explicit_bounds"):
                field.label = field.LABEL_OPTIONAL
        pool.Add(file)
    name = metrics_pb2.MetricsData.DESCRIPTOR.full_name
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


_from_protobuf = _protobuf_request().FromString
_as_bytes = msgspec.json.Encoder().encode
# JSON has 64-bit integers as text, and NaN too, which the lax mode converts.
_from_json = msgspec.json.Decoder(Request, strict=False).decode


class Encoding(NamedTuple):
    """How to read what is left encoded."""

    freeze: Callable[[Any], Attributes]  # It makes attributes hashable.
    pack_explicit: Callable[[Any], bytes]  # It packs the buckets of a histogram's point.


def read_request(payload: bytes) -> tuple[Any, Encoding]:
    """Raises Fault."""
    try:
        if is_protobuf(payload):
            return _from_protobuf(payload), _PROTOBUF
        try:
            return _from_json(payload), _JSON
        except msgspec.ValidationError:
            # Protobuf's JSON may have null for any field, which means the same as leaving it out.
            # Other JSON must not pass for a request, unless nothing is left of it.
            request = _without_nulls(msgspec.json.decode(payload))
            return _from_json(_as_bytes(_EMPTY if request == {} else request)), _JSON
    except (DecodeError, ValueError):
        raise Fault("malformed", "The record is not OTLP metrics, in protobuf or JSON.") from None


def _without_nulls(item: Any, depth: int = 12) -> Any:
    """What lies deeper than `depth` is inside attributes, where nulls do no harm."""
    if depth and type(item) is dict:
        return {key: _without_nulls(v, depth - 1) for key, v in item.items() if v is not None}
    if depth and type(item) is list:
        return [_without_nulls(each, depth - 1) for each in item]
    return item


def _with_last_bound(bounds: Sequence[float]) -> bytes:
    return pack_bounds([*bounds, math.inf])


def _read_json_bounds(encoded: bytes) -> bytes:
    try:
        return _with_last_bound(
            msgspec.json.decode(encoded, type=list[float] | None, strict=False) or ()
        )
    except msgspec.ValidationError:
        raise bad_histogram("The bounds of the buckets are not a list of numbers.") from None


_json_bounds = Memo(_read_json_bounds)
_protobuf_bounds = Memo(lambda packed: _with_last_bound(array("d", packed)))


def _pack_json(point: HistogramPoint) -> bytes:
    return buckets(_json_bounds[bytes(point.explicit_bounds)], pack_counts(point.bucket_counts))


def _pack_protobuf(point: Any) -> bytes:
    if counts := point.bucket_counts:
        return buckets(_protobuf_bounds[point.explicit_bounds], counts)
    # The numbers may have been written one by one, which only the official message can read.
    try:
        point = metrics_pb2.HistogramDataPoint.FromString(point.SerializeToString())
    except DecodeError:
        raise bad_histogram("The histogram cannot be read.") from None
    return buckets(_with_last_bound(point.explicit_bounds), pack_counts(point.bucket_counts))


_EMPTY: dict[str, Any] = {"resourceMetrics": []}
_JSON = Encoding(_as_bytes, _pack_json)
_PROTOBUF = Encoding(lambda attributes: tuple(attributes[:]), _pack_protobuf)


def read_attributes(attributes: Attributes) -> dict[str, Any]:
    """Decode attributes that were left encoded. Raises Fault."""
    try:
        if isinstance(attributes, bytes):
            return _map(msgspec.json.decode(attributes) or [])
        pairs = map(common_pb2.KeyValue.FromString, attributes)
        return _map(list(map(json_format.MessageToDict, pairs)))
    except (DecodeError, json_format.Error, ValueError, TypeError, AttributeError, OverflowError):
        raise Fault("bad_labels", "The attributes are not a list of keys and values.") from None


def _map(pairs: list[Any]) -> dict[str, Any]:
    return {str(pair.get("key", "")): _plain(pair.get("value") or {}) for pair in pairs}


def _plain(value: dict[str, Any]) -> Any:
    value = {name: item for name, item in value.items() if item is not None}
    if "arrayValue" in value:
        return list(map(_plain, value["arrayValue"].get("values") or []))
    if "kvlistValue" in value:
        return _map(value["kvlistValue"].get("values") or [])
    if "intValue" in value:
        return int(value["intValue"])
    if type(value.get("doubleValue")) is int:
        return float(value["doubleValue"])
    return next(iter(value.values()), None)
