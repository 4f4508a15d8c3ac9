"""Odd and damaged OpenTelemetry protobuf, and what the official library makes of it."""

from functools import cache

import numpy as np
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

from streamer.config.settings import Settings
from streamer.formats.decoder import Decoder
from streamer.formats.records.encodings import is_protobuf
from tests.formats.producers import T, to_json
from tests.metrics.histograms import REPORTERS
from tests.metrics.processes import Process, records

SIZED = 2


@cache
def requests():
    """One of each shape, and one with them all."""
    seen = np.array([-3.0, -2.9, 0.0, 4.0, 4.1])
    found = [each.write(T, seen, seen) for name, each in REPORTERS.items() if "protobuf" in name]
    for shape in ("counter", "level", "delta", "gauge"):
        found += records([Process(7, 0, 61)], shape)
    request = MetricsData.FromString(b"".join(found[-2:]))
    scoped = request.resource_metrics[0].scope_metrics[0]
    scoped.scope.name, scoped.scope.version, scoped.schema_url = "http", "1", "schema"
    point = scoped.metrics.add(name="n", unit="s").gauge.data_points.add(as_int=-5, flags=2)
    point.exemplars.add(as_double=1)
    for key in "ab":
        point.attributes.add(key=key).value.bool_value = True
    return [*found, request.SerializeToString(), b"".join(found)]


def _varint(number):
    low, high = number & 0x7F, number >> 7
    return bytes([low | 0x80]) + _varint(high) if high else bytes([low])


def _fields(message):
    """Each field's tag, and then its bytes or its message."""
    for field, value in message.ListFields():
        if field.message_type is None:
            alone = type(message)(**{field.name: value}).SerializeToString()
            yield alone[0], alone[1:]
        else:
            items = [value] if hasattr(value, "ListFields") else value
            yield from ((8 * field.number + SIZED, item) for item in items)


def _write(message, generator, mutate):
    fields = []
    for tag, value in _fields(message):
        if not isinstance(value, bytes):
            content = _write(value, generator, mutate)
            content = mutate(content, generator) if generator.random() < 0.02 else content
            value = _varint(len(content)) + content
        fields.append((tag, value))
    while fields and generator.random() < 0.12:
        tag, value = fields[place := generator.randrange(len(fields))]
        other = 8 * generator.randrange(1, 20)
        fields[place : place + 1] = generator.choice(
            [
                [],
                [(tag, value)] * 2,
                [(other + tag % 8, value)],
                [(tag, value), (other + tag % 8, value)],
                [(tag, value), (other, _varint(generator.getrandbits(generator.choice([3, 64]))))],
                [(tag, value), (other + 1, generator.randbytes(8))],
                [(tag, value), (other + 3, b""), (other + 4, b"")],  # This is an empty group.
            ]
        )
    if generator.random() < 0.2:
        generator.shuffle(fields)
    return b"".join(_varint(tag) + value for tag, value in fields)


def scramble(generator, mutate):
    """A request with fields dropped, repeated, renumbered or damaged, but with true sizes."""
    return _write(MetricsData.FromString(generator.choice(requests())), generator, mutate)


@cache
def _decoder():
    return Decoder(Settings(format="otlp"))


def events_of(payloads):
    decoded = _decoder().decode(payloads, [None] * len(payloads), [1000 * T] * len(payloads))
    batch, none = decoded.batch, [None] * len(decoded.batch)
    numbers = batch.origins, batch.times, batch.values, batch.kinds
    authors = [(0, 0.0, 0)] * len(batch) if batch.authors is None else batch.authors.tolist()
    columns = batch.keys, batch.labels or none, batch.histograms or none, authors
    events = list(zip(*(column.tolist() for column in numbers), *columns, strict=True))
    return events, [reject[:2] for reject in decoded.rejects], decoded.skipped


def check_against_library(payloads):
    """What the library reads must give the events that its JSON gives.

    The rest must only do no harm, since a flaw in a field that we pass over is no reason to refuse.
    """
    events_of(payloads)
    sound, texts = [], []
    for payload in filter(is_protobuf, payloads):
        try:
            request = MessageToDict(MetricsData.FromString(payload), use_integers_for_enums=True)
        except DecodeError:
            continue
        sound.append(payload)
        texts.append(to_json(request))
    assert events_of(sound) == events_of(texts)
