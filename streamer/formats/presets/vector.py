"""Vector's metrics, whose value lies under the name of its type."""

import math
from array import array
from collections.abc import Callable
from itertools import repeat
from typing import Any

import msgspec
import numpy as np

from streamer.config.settings import DecoderSettings
from streamer.events import Batch, Kind, Mask
from streamer.formats.presets import histograms
from streamer.formats.presets.histograms import bad_histogram, buckets, pack_bounds, pack_counts
from streamer.formats.records.columns import absent, map_or, mask, numbers, take
from streamer.formats.records.documents import Parsed, either, encode_each
from streamer.formats.records.encodings import is_msgpack
from streamer.formats.records.mapping import Mapping, Values
from streamer.formats.records.paths import Paths
from streamer.formats.records.poll import Poll
from streamer.formats.records.rejects import Fault, Losses, Sieve
from streamer.formats.records.series import Memo

Packed = tuple[int, bytes]  # the count of observations, and the entry for `Batch.histograms`
_known_bounds = Memo(lambda bounds: pack_bounds([math.inf if b is None else b for b in bounds]))


class VectorBucket(msgspec.Struct, gc=False):
    upper_limit: float | None  # Infinity is "inf", or null in older releases.
    count: int  # It does not include the buckets below.


class AggregatedHistogram(msgspec.Struct, gc=False):
    buckets: list[VectorBucket]
    count: int

    def pack(self) -> Packed:
        """Vector may leave out the last bucket, which holds the rest of the count."""
        bounds = _known_bounds[(*[bucket.upper_limit for bucket in self.buckets], None)]
        counts = [bucket.count for bucket in self.buckets]
        counts.append(max(self.count - sum(counts), 0))
        return self.count, buckets(bounds, pack_counts(counts))


class Quantile(msgspec.Struct, gc=False):
    quantile: float
    value: float | None


class AggregatedSummary(msgspec.Struct, gc=False):
    quantiles: list[Quantile]
    count: int

    def pack(self) -> Packed:
        known = [each for each in self.quantiles if each.value is not None]
        return self.count, histograms.summary(self.count, known)


class VectorSample(msgspec.Struct, gc=False):
    value: float
    rate: int  # The number of observations that it stands for.


class VectorDistribution(msgspec.Struct, gc=False):
    samples: list[VectorSample]

    def pack(self) -> Packed:
        """Each value gets a bucket that holds no other, after an empty one that ends just below."""
        rates: dict[float, int] = {}
        for sample in self.samples:
            rates[sample.value] = rates.get(sample.value, 0) + sample.rate
        values = sorted(rates)
        if not math.isfinite(sum(values)):
            raise bad_histogram("A sample is not a finite number.")
        bounds, counts = values * 2, [0, 0] * len(values)
        bounds[::2], bounds[1::2] = map(math.nextafter, values, repeat(-math.inf)), values
        counts[1::2] = map(rates.__getitem__, values)
        return sum(counts), buckets(array("d", bounds).tobytes(), pack_counts(counts))


def _packer(shape: Any) -> Callable[[bytes], Packed]:
    from_json = msgspec.json.Decoder(shape, strict=False).decode
    from_msgpack = msgspec.msgpack.Decoder(shape, strict=False).decode
    return lambda encoded: (from_msgpack if is_msgpack(encoded) else from_json)(encoded).pack()


PACKERS = {
    "aggregated_histogram": _packer(AggregatedHistogram),
    "aggregated_summary": _packer(AggregatedSummary),
    "distribution": _packer(VectorDistribution),
}
UNSCORED = {"sketch": "histogram", "set": "set"}  # with the reason for the skip


class Vector(Mapping):
    BUILT = ("kind", "gauge", "counter", "interval_ms")
    ENCODED = (*PACKERS, *UNSCORED)

    def __init__(self, paths: Paths, settings: DecoderSettings) -> None:
        super().__init__(paths, settings)
        self._splitter = histograms.Splitter()

    def read(self, poll: Poll, losses: Losses) -> Batch:
        return self._splitter.split(super().read(poll, losses))

    def values(self, rows: Parsed, sieve: Sieve) -> Values:
        if self.settings.value:
            return super().values(rows, sieve)
        gauge, counter = rows.field("gauge"), rows.field("counter")
        gauges, counters = _there(gauge), _there(counter)
        incremental = mask([kind == "incremental" for kind in rows.field("kind")])
        # An incremental counter is a count per interval, which can be scored as it is. An
        # incremental gauge is only the change of a level, and the level itself is unknown.
        sieve.require(~(gauges & incremental), lambda _: "incremental_gauge")
        typed = either(gauge, counter)
        values = [item.get("value") if type(item) is dict else None for item in typed]
        kinds = np.where(counters & ~incremental, Kind.COUNTER, Kind.GAUGE).astype(np.int8)
        if (plain := gauges | counters).all():
            return Values(values, kinds)
        found = Values(values, kinds, [None] * len(values))
        for name in PACKERS:
            _add_histograms(found, rows, name, ~plain, incremental, sieve)
        for name, reason in UNSCORED.items():
            sieve.require(plain | ~_there(rows.field(name)), lambda _, reason=reason: reason)  # type: ignore[misc]
        fault = Fault("no_value", "The event has none of Vector's metric types.")
        sieve.require(plain | (kinds >= Kind.HISTOGRAM), lambda _: fault)
        return found

    def no_number(self, value: Any) -> Fault | str:
        return "not_a_number"  # JSON has no NaN, so Vector writes null for it.


def _add_histograms(
    found: Values, rows: Parsed, name: str, wanted: Mask, incremental: Mask, sieve: Sieve
) -> None:
    """Fill in the rows of the type `name`. An increment's count is per second, if that is known."""
    column = rows.field(name)
    places = np.flatnonzero(wanted & _there(column))
    if not len(places):
        return
    assert found.kinds is not None and found.histograms is not None

    def refuse(index: int, error: Exception) -> Packed:
        fault = error if isinstance(error, Fault) else bad_histogram(f"This is no sound {name}.")
        sieve.strike(places[index], fault)
        return 0, b""

    packed = map_or(PACKERS[name], encode_each(take(column, places)), refuse)
    deltas = incremental[places]
    found.kinds[places] = np.where(deltas, Kind.DELTA_HISTOGRAM, Kind.HISTOGRAM)
    if name == "aggregated_summary":
        found.kinds[places], deltas = Kind.SUMMARY, np.zeros_like(deltas)
    seconds = numbers(rows.field("interval_ms"))[places] / 1e3
    counts = numbers([count for count, _ in packed]) / np.where(deltas & (seconds > 0), seconds, 1)
    for place, count, (_, histogram) in zip(places.tolist(), counts.tolist(), packed, strict=True):
        found.values[place], found.histograms[place] = count, histogram


def _there(column: list[Any]) -> Mask:
    if absent(column) or all(column):
        return np.full(len(column), any(column))
    return mask([item is not None for item in column])
