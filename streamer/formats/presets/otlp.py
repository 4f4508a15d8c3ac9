"""OpenTelemetry's gauges and sums."""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from streamer.config.input import InputSettings
from streamer.errors import StreamerError
from streamer.events import Batch, Kind
from streamer.formats.presets.otlp_messages import (
    Attributes,
    is_protobuf,
    read_attributes,
    read_request,
)
from streamer.formats.records.columns import mask, numbers
from streamer.formats.records.encodings import too_deep
from streamer.formats.records.poll import Poll
from streamer.formats.records.rejects import Fault, Losses, Sieve
from streamer.formats.records.series import Labels, Memo, read_labels, series_keys, to_labels
from streamer.formats.records.times import from_epoch

CUMULATIVE = (2, "AGGREGATION_TEMPORALITY_CUMULATIVE")
NO_RECORDED_VALUE = 1
UNSCORED = {"histogram": "histogram", "exponential_histogram": "histogram", "summary": "summary"}
_NO_SERIES: tuple[str, Labels | None] = ("", None)
Identity = tuple[str, bytes, Attributes]  # the metric's name, the resource's labels, its own


class Otlp:
    def __init__(self, settings: InputSettings) -> None:
        if any((settings.key, settings.timestamp, settings.value, settings.tags, settings.events)):
            raise StreamerError("otlp takes no paths. Drop key, timestamp, value, tags and events.")
        self._max_bytes = settings.max_record_bytes
        self._limit = settings.max_key_length
        self._resources = Memo(lambda found: msgspec.json.encode(self._labels(found)))
        self._series = Memo(self._name_series)

    def read(self, poll: Poll, losses: Losses) -> Batch:
        identities: list[Identity] = []
        points: list[Any] = []
        runs = []
        payloads, origins = poll.screened(self._max_bytes, losses, _too_deep)
        for payload, origin in zip(payloads, origins.tolist(), strict=True):
            for kind, found, named in self._metrics(payload, origin, losses):
                points += found
                identities += named
                runs.append((origin, kind, len(found)))
        origins, kinds, counts = np.array(runs, np.int64).reshape(-1, 3).T
        sieve = Sieve(np.repeat(origins, counts), losses)

        recorded = mask([not point.flags & NO_RECORDED_VALUE for point in points])
        sieve.require(recorded, lambda _: "not_a_number")
        values = numbers([p.as_double or p.as_int or _zero(p) for p in points], text=True)
        sieve.require(np.isfinite(values), lambda _: "not_a_number")
        series = sieve.map(self._series.__getitem__, identities, _NO_SERIES)
        stamps = [point.time_unix_nano or None for point in points]
        times = from_epoch(numbers(stamps, text=True), "ns")
        poll.check_times(times, stamps, sieve)
        batch = Batch(
            [found[0] for found in series],
            times,
            values,
            labels=[found[1] for found in series],
            kinds=np.repeat(kinds, counts).astype(np.int8),
            origins=sieve.origins,
        )
        return batch if sieve.kept.all() else batch.select(np.flatnonzero(sieve.kept))

    def _metrics(
        self, payload: bytes, origin: int, losses: Losses
    ) -> Iterator[tuple[Kind, list[Any], list[Identity]]]:
        try:
            request, freeze = read_request(payload)
        except Fault as fault:
            losses.reject(origin, fault)
            return
        for group in request.resource_metrics:
            try:
                resource = self._resources[freeze(group.resource.attributes)]
            except Fault as fault:
                losses.reject(origin, fault)
                continue
            for metric in (metric for scope in group.scope_metrics for metric in scope.metrics):
                shape, name = metric.WhichOneof("data"), metric.name
                if shape is None:
                    losses.reject(origin, Fault("no_value", "The metric has no data."))
                    continue
                data = getattr(metric, shape)
                if shape in UNSCORED:
                    losses.skipped[UNSCORED[shape]] += len(data.data_points)
                    continue
                counts = shape == "sum" and data.is_monotonic
                cumulative = counts and data.aggregation_temporality in CUMULATIVE
                points = data.data_points[:]
                named = [(name, resource, freeze(point.attributes)) for point in points]
                yield Kind.COUNTER if cumulative else Kind.GAUGE, points, named

    def _labels(self, attributes: Attributes) -> Labels:
        return to_labels(read_attributes(attributes), self._limit)

    def _name_series(self, identity: Identity) -> tuple[str, Labels | None]:
        name, resource, attributes = identity
        if not name:
            raise Fault("no_key", "The metric has no name.")
        labels = read_labels(resource, self._limit) | self._labels(attributes)
        return series_keys([name], labels, self._limit)[0], labels or None


def _zero(point: Any) -> float | None:
    """Tell a true 0 from an absent value, which protobuf also reads as 0."""
    return 0.0 if point.WhichOneof("value") and "" not in (point.as_double, point.as_int) else None


def _too_deep(payload: bytes) -> bool:
    return not is_protobuf(payload) and too_deep(payload)  # Protobuf has its own limit.
