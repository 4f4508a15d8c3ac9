"""Parses OpenTelemetry's protobuf, with next to no Python work for a point of a known series.

The kernels read what encoders write in practice. Protobuf also allows a message to be given in
parts, or a list number by number. The official library reads such a record, and writes it again in
the regular way. It also decodes the attributes of each new series.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from google.protobuf import json_format
from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1.common_pb2 import InstrumentationScope
from opentelemetry.proto.metrics.v1 import metrics_pb2
from opentelemetry.proto.resource.v1.resource_pb2 import Resource

from streamer.events import Indices, Mask
from streamer.formats.presets.otlp.data_points import (
    EXPONENTIAL,
    HISTOGRAM,
    MALFORMED,
    Attributes,
    DataPoint,
    DataPoints,
    Description,
    bad_attributes,
    plain_attributes,
)
from streamer.formats.presets.otlp.wire_fields import (
    PADDING,
    TAGS,
    WireField,
    no_fragments,
    wire_of,
)
from streamer.formats.presets.otlp.wire_walk import (
    LEVELS,
    SHAPES,
    Walk,
    WalkProgress,
    walk_requests,
)
from streamer.formats.records.columns import lengths
from streamer.formats.records.rejects import Fault, Losses
from streamer.formats.records.series import Memo

POINT_BYTES = 32  # Few points are smaller, so this gives the rows to expect.
# Other shapes have their attributes under the same tag as a number has.
_POINTS = {
    HISTOGRAM: metrics_pb2.HistogramDataPoint,
    EXPONENTIAL: metrics_pb2.ExponentialHistogramDataPoint,
}


class ProtobufParser:
    def __init__(self) -> None:
        self._table = no_fragments()
        self._names = Memo(self._read_name)

    @property
    def size(self) -> int:
        return self._table.fragments.nbytes + self._table.words.nbytes

    def parse(self, payloads: Sequence[bytes], origins: Indices, losses: Losses) -> DataPoints:
        points, regular = self._walk(payloads, origins)
        if regular.all():
            return points
        payloads = list(payloads)
        for index in np.flatnonzero(~regular).tolist():
            payloads[index] = _rewritten(payloads[index])
        points, regular = self._walk(payloads, origins)
        for origin in origins[~regular].tolist():
            losses.reject(origin, MALFORMED)
        return points

    def _walk(self, payloads: Sequence[bytes], origins: Indices) -> tuple[DataPoints, Mask]:
        wire, ends = wire_of(b"".join([*payloads, PADDING])), lengths(payloads).cumsum()
        words, regular = np.empty(len(wire.data), np.uint64), np.empty(len(ends), np.bool_)
        count = 1 + len(wire.data) // POINT_BYTES
        while True:
            fields = np.zeros((len(LEVELS), TAGS), WireField.dtype)
            walk = Walk(
                np.zeros(1, WalkProgress.dtype), fields, np.empty(count, DataPoint.dtype), words
            )
            walk_requests(wire, ends, origins, self._table, walk, regular)
            _, rows, used = walk.progress.item()
            if self._table.used["full"][0]:
                self._grow()
            elif rows < count:
                return DataPoints(walk.rows[:rows], words[:used], {}), regular
            count = max(count, rows + 1)

    def _grow(self) -> None:
        used, _, fragments, words = self._table
        if used["fragments"][0] == len(fragments):
            self._table = self._table._replace(fragments=np.resize(fragments, 2 * len(fragments)))
        else:
            self._table = self._table._replace(words=np.resize(words, 2 * len(words)))
        used["full"] = False

    def _fragment(self, number: int) -> tuple[int, bytes]:
        """Its parent, and its bytes."""
        parent, word, size, _ = self._table.fragments[number].item()
        return parent, self._table.words[word:].view(np.uint8)[:size].tobytes()

    def _read_name(self, metric: int) -> tuple[str | None, int, int]:
        """The name, unless it is not UTF-8, and then the scope and the shape."""
        parent, name = self._fragment(metric)
        try:
            return name.decode(), *divmod(-parent, SHAPES)
        except UnicodeDecodeError:
            return None, 0, 0

    def describe(self, series: int) -> Description:
        metric, encoded = self._fragment(series)
        name, scope, shape = self._names[metric]
        if name is None:
            raise Fault("bad_text", "The name of a metric is not UTF-8.")
        _, attributes = _read(_POINTS.get(shape, metrics_pb2.NumberDataPoint), encoded)
        return Description(name, shape >= HISTOGRAM, scope, attributes)

    def source(self, source: int) -> tuple[Attributes, str, str, Attributes]:
        resource, encoded = self._fragment(source)
        scope, own = _read(InstrumentationScope, encoded)
        return _read(Resource, self._fragment(resource)[1])[1], scope.name, scope.version, own


def _read(message_type: Any, encoded: bytes) -> tuple[Any, Attributes]:
    """A message, and its attributes. Raises Fault."""
    try:
        message = message_type.FromString(encoded)
        pairs = list(map(json_format.MessageToDict, message.attributes))
    except (DecodeError, json_format.Error, ValueError):
        raise bad_attributes() from None
    return message, plain_attributes(pairs)


def _rewritten(payload: bytes) -> bytes:
    """The regular form of a request. One that the library cannot read stays as it is."""
    try:
        request = metrics_pb2.MetricsData.FromString(payload)
    except DecodeError:
        return payload
    request.DiscardUnknownFields()
    return bytes(request.SerializeToString())
