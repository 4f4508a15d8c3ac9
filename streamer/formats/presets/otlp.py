"""OpenTelemetry's metrics: gauges, sums, histograms and summaries."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamer.config.input import InputSettings
from streamer.errors import StreamerError
from streamer.events import Batch, Floats, Indices, Kind
from streamer.formats.presets import histograms
from streamer.formats.presets.otlp_labels import AttributeChoice
from streamer.formats.presets.otlp_messages import Attributes, read_attributes, read_request
from streamer.formats.records.columns import flatten, mask, numbers, take
from streamer.formats.records.encodings import is_protobuf, too_deep
from streamer.formats.records.poll import Poll
from streamer.formats.records.rejects import Fault, Losses, Sieve
from streamer.formats.records.series import Labels, Memo, series_keys
from streamer.formats.records.times import from_epoch

CUMULATIVE = (2, "AGGREGATION_TEMPORALITY_CUMULATIVE")
NO_RECORDED_VALUE = 1
_NO_SERIES: tuple[str, Labels | None] = ("", None)
# The attributes of a resource, and then the name, the version and the attributes of a scope.
Source = tuple[Attributes, str, str, Attributes]
# The name of a metric, the encoded labels of its source, and the attributes of a point.
Identity = tuple[str, bytes, Attributes]


class MetricPoints(NamedTuple):
    """The points of one metric in one record."""

    origin: int
    kind: Kind
    points: list[Any]
    identities: list[Identity]
    pack: Callable[[Any], bytes] | None  # For a histogram or a summary, it packs a point.


class Otlp:
    def __init__(self, settings: InputSettings) -> None:
        if any((settings.key, settings.timestamp, settings.value, settings.tags, settings.events)):
            raise StreamerError(
                "otlp takes no paths. Drop key, timestamp, value, tags and events. "
                "To choose the attributes that tell series apart, set key_labels."
            )
        self._max_bytes = settings.max_record_bytes
        self._limit = settings.max_key_length
        self._choice = AttributeChoice(settings)
        self._sources = Memo(self._label_source)
        self._series = Memo(self._name_series)
        self._splitter = histograms.Splitter()

    def read(self, poll: Poll, losses: Losses) -> Batch:
        payloads, origins = poll.screened(self._max_bytes, losses, _too_deep)
        records = zip(payloads, origins.tolist(), strict=True)
        runs = [run for payload, origin in records for run in self._runs(payload, origin, losses)]
        points, counts = flatten([run.points for run in runs]), [len(run.points) for run in runs]
        kinds = np.repeat(np.array([run.kind for run in runs], np.int8), counts)
        sieve = Sieve(np.repeat(np.array([run.origin for run in runs], np.int64), counts), losses)

        recorded = mask([not point.flags & NO_RECORDED_VALUE for point in points])
        sieve.require(recorded, lambda _: "not_a_number")
        stamps = [point.time_unix_nano or None for point in points]
        times = from_epoch(numbers(stamps, text=True), "ns")
        packed = None
        if any(run.pack for run in runs):
            values, packed = _values_with_counts(points, kinds, times), _packed(runs, sieve)
        else:
            values = _values(points)
        sieve.require(np.isfinite(values), lambda _: "not_a_number")
        identities = flatten([run.identities for run in runs])
        series = sieve.map(self._series.__getitem__, identities, _NO_SERIES)
        poll.check_times(times, stamps, sieve)
        batch = Batch(
            [found[0] for found in series],
            times,
            values,
            labels=[found[1] for found in series],
            kinds=kinds,
            origins=sieve.origins,
            histograms=packed,
        )
        batch = batch if sieve.kept.all() else batch.select(np.flatnonzero(sieve.kept))
        return self._splitter.split(batch)

    def _runs(self, payload: bytes, origin: int, losses: Losses) -> Iterator[MetricPoints]:
        try:
            request, (freeze, pack_explicit) = read_request(payload)
        except Fault as fault:
            losses.reject(origin, fault)
            return
        for group in request.resource_metrics:
            resource = freeze(group.resource.attributes)
            for scoped in group.scope_metrics:
                scope = scoped.scope
                try:
                    source = self._sources[
                        resource, scope.name, scope.version, freeze(scope.attributes)
                    ]
                except Fault as fault:
                    losses.reject(origin, fault)
                    continue
                for metric in scoped.metrics:
                    shape, name = metric.WhichOneof("data"), metric.name
                    if shape is None:
                        losses.reject(origin, Fault("no_value", "The metric has no data."))
                        continue
                    data = getattr(metric, shape)
                    points = data.data_points[:]
                    named = [(name, source, freeze(point.attributes)) for point in points]
                    pack = pack_explicit if shape == "histogram" else _PACKERS.get(shape)
                    yield MetricPoints(origin, _kind(shape, data), points, named, pack)

    def _label_source(self, source: Source) -> bytes:
        """The labels, encoded, since a series' identity must be hashable."""
        resource, name, version, own = source
        scope = read_attributes(own) | {"name": name or None, "version": version or None}
        prefixed = {f"otel.scope.{label}": value for label, value in scope.items()}
        return msgspec.json.encode(self._choice.of_source(read_attributes(resource) | prefixed))

    def _name_series(self, identity: Identity) -> tuple[str, Labels | None]:
        name, source, attributes = identity
        if not name:
            raise Fault("no_key", "The metric has no name.")
        labels = msgspec.json.decode(source) | self._choice.of_point(read_attributes(attributes))
        return series_keys([name], labels, self._limit)[0], labels or None


def _kind(shape: str, data: Any) -> Kind:
    if shape == "gauge":
        return Kind.GAUGE
    if shape == "summary":
        return Kind.SUMMARY
    cumulative = data.aggregation_temporality in CUMULATIVE
    if shape == "sum":
        return Kind.COUNTER if cumulative and data.is_monotonic else Kind.GAUGE
    return Kind.HISTOGRAM if cumulative else Kind.DELTA_HISTOGRAM


def _values(points: list[Any]) -> Floats:
    return numbers([p.as_double or p.as_int or _zero(p) for p in points], text=True)


def _zero(point: Any) -> float | None:
    """Tell a true 0 from an absent value, which protobuf also reads as 0."""
    return 0.0 if point.WhichOneof("value") and "" not in (point.as_double, point.as_int) else None


def _values_with_counts(points: list[Any], kinds: np.ndarray, times: Floats) -> Floats:
    """A histogram's value is its count. That of a delta is per second, if it says when it began."""

    def where(chosen: np.ndarray) -> tuple[Indices, list[Any]]:
        return (places := np.flatnonzero(chosen)), take(points, places)

    values = np.empty(len(points))
    places, plain = where(kinds < Kind.HISTOGRAM)
    values[places] = _values(plain)
    places, counted = where(kinds >= Kind.HISTOGRAM)
    values[places] = numbers([point.count for point in counted])
    places, deltas = where(kinds == Kind.DELTA_HISTOGRAM)
    starts = from_epoch(numbers([p.start_time_unix_nano or None for p in deltas], text=True), "ns")
    values[places] /= np.where(times[places] > starts, times[places] - starts, 1.0)
    return values


def _packed(runs: list[MetricPoints], sieve: Sieve) -> list[bytes | None]:
    packed: list[bytes | None] = []
    for run in runs:
        if run.pack:
            packed += sieve.map(run.pack, run.points, b"", start=len(packed))
        else:
            packed += [None] * len(run.points)
    return packed


def _pack_exponential(point: Any) -> bytes:
    above, below = point.positive, point.negative
    sides = (above.offset, above.bucket_counts[:]), (below.offset, below.bucket_counts[:])
    return histograms.exponential(point.scale, point.zero_count, *sides)


def _pack_summary(point: Any) -> bytes:
    return histograms.summary(point.count, point.quantile_values[:])


_PACKERS = {"exponential_histogram": _pack_exponential, "summary": _pack_summary}


def _too_deep(payload: bytes) -> bool:
    return not is_protobuf(payload) and too_deep(payload)  # Protobuf has its own limit.
