"""Parses OpenTelemetry's requests. The JSON structs mimic protobuf's, so one reader serves both.

Attributes are left encoded, since they repeat and cost more to read than all the rest.
"""

from collections.abc import Callable
from typing import Any

import msgspec
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.metrics.v1 import metrics_pb2
from opentelemetry.proto.resource.v1 import resource_pb2

from streamer.formats.records.rejects import Fault

Attributes = bytes | tuple[bytes, ...]  # a JSON array, or protobuf messages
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


class Numbers(OtlpMessage):
    data_points: tuple[DataPoint, ...] = ()
    aggregation_temporality: int | str = 0
    is_monotonic: bool = False


class Unscored(OtlpMessage):
    data_points: tuple[msgspec.Raw, ...] = ()


class Metric(OtlpMessage):
    name: str = ""
    gauge: Numbers | None = None
    sum: Numbers | None = None
    histogram: Unscored | None = None
    exponential_histogram: Unscored | None = None
    summary: Unscored | None = None


class Scope(OtlpMessage):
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
    """The official messages, with attributes declared as the bytes that they are on the wire."""
    pool = descriptor_pool.DescriptorPool()
    for module in (common_pb2, resource_pb2, metrics_pb2):
        file = descriptor_pb2.FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        for field in (field for message in file.message_type for field in message.field):
            if field.name == "attributes":
                field.type = field.TYPE_BYTES
                field.ClearField("type_name")
        pool.Add(file)
    name = metrics_pb2.MetricsData.DESCRIPTOR.full_name
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


_from_protobuf = _protobuf_request().FromString
_as_bytes = msgspec.json.Encoder().encode
_from_json = msgspec.json.Decoder(Request).decode


def is_protobuf(payload: bytes) -> bool:
    return payload.startswith(b"\x0a")  # the tag of resource_metrics


def read_request(payload: bytes) -> tuple[Any, Callable[[Any], Attributes]]:
    """The request, and a function that makes its attributes hashable. Raises Fault."""
    try:
        if is_protobuf(payload):
            return _from_protobuf(payload), lambda attributes: tuple(attributes[:])
        return _from_json(payload), _as_bytes
    except (DecodeError, ValueError):
        raise Fault("malformed", "The record is not OTLP metrics, in protobuf or JSON.") from None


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
    if "arrayValue" in value:
        return list(map(_plain, value["arrayValue"].get("values", [])))
    if "kvlistValue" in value:
        return _map(value["kvlistValue"].get("values", []))
    if "intValue" in value:
        return int(value["intValue"])
    if type(value.get("doubleValue")) is int:
        return float(value["doubleValue"])
    return next(iter(value.values()), None)
