"""Vector's metrics, whose value lies under the name of its type."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Annotated, Any

import msgspec
import numpy as np

from streamer.config.settings import DecoderSettings
from streamer.events import MAX_BUCKETS, Batch, Floats, Indices, Kind, Mask
from streamer.formats.presets import histograms
from streamer.formats.presets.histograms import bad_histogram, buckets, pack_bounds, pack_counts
from streamer.formats.records.columns import absent, flatten, lengths, map_or, mask, numbers, take
from streamer.formats.records.documents import Parsed, either, encode_each
from streamer.formats.records.encodings import is_msgpack
from streamer.formats.records.mapping import Mapping, Values
from streamer.formats.records.paths import Paths
from streamer.formats.records.poll import Poll
from streamer.formats.records.rejects import Fault, Losses, Sieve
from streamer.formats.records.series import Memo

Packed = tuple[Floats, list[bytes]]  # Counts of observations, and entries for `Batch.histograms`.
Refuse = Callable[[int, Exception], bytes]  # It rejects a metric, and gives its empty entry.
Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
_known_bounds = Memo(lambda bounds: pack_bounds([math.inf if b is None else b for b in bounds]))


class VectorBucket(msgspec.Struct, gc=False):
    upper_limit: float | None  # Infinity is "inf", or null in older releases.
    count: int  # It does not include the buckets below.


class AggregatedHistogram(msgspec.Struct, gc=False):
    buckets: list[VectorBucket]
    count: Count


class Quantile(msgspec.Struct, gc=False):
    quantile: float
    value: float | None


class AggregatedSummary(msgspec.Struct, gc=False):
    quantiles: list[Quantile]
    count: Count


class VectorSample(msgspec.Struct, gc=False):
    value: float
    rate: Annotated[int, msgspec.Meta(ge=0, le=2**32)]  # The observations that it stands for.


class VectorDistribution(msgspec.Struct, gc=False):
    samples: list[VectorSample]


def _pack_histograms(metrics: list[AggregatedHistogram], refuse: Refuse) -> Packed:
    def pack(metric: AggregatedHistogram) -> bytes:
        """Vector may leave out the last bucket, which holds the rest of the count."""
        bounds = _known_bounds[(*[bucket.upper_limit for bucket in metric.buckets], None)]
        counts = [bucket.count for bucket in metric.buckets]
        counts.append(max(metric.count - sum(counts), 0))
        return buckets(bounds, pack_counts(counts))

    packed = map_or(pack, metrics, refuse)
    return numbers([metric.count for metric in metrics]), packed


def _pack_summaries(metrics: list[AggregatedSummary], _: Refuse) -> Packed:
    packed = [histograms.summary(metric.count, metric.quantiles) for metric in metrics]
    return numbers([metric.count for metric in metrics]), packed


def _pack_distributions(metrics: list[VectorDistribution], refuse: Refuse) -> Packed:
    """Each value gets a bucket that holds no other, after an empty one that ends just below."""
    owners, values, rates = _distinct_samples([metric.samples for metric in metrics])
    for index in np.unique(owners[~np.isfinite(values)]).tolist():
        refuse(index, bad_histogram("A sample is not a finite number."))
    sizes = 2 * np.bincount(owners, minlength=len(metrics))
    edges = np.r_[0, sizes.cumsum()]
    # Each distribution takes a word for each of its bounds, and then one for each of its counts.
    words, places = np.zeros(2 * edges[-1], "<f8"), edges[owners] + 2 * np.arange(len(owners))
    with np.errstate(over="ignore"):
        words[places], words[places + 1] = np.nextafter(values, -np.inf), values
    words.view("<u8")[places + sizes[owners] + 1] = rates
    data = words.tobytes()
    packed = [data[start:end] for start, end in pairwise((16 * edges).tolist())]
    for index in np.flatnonzero(sizes > MAX_BUCKETS).tolist():
        half = len(packed[index]) // 2
        packed[index] = buckets(packed[index][:half], packed[index][half:])
    return np.bincount(owners, rates, len(metrics)).astype(np.float64), packed


def _distinct_samples(lists: list[list[VectorSample]]) -> tuple[Indices, Floats, Floats]:
    """The distinct values of each list in rising order, with its index and their total rates."""
    samples = flatten(lists)
    values = numbers([sample.value for sample in samples])
    rates = numbers([sample.rate for sample in samples])
    # NumPy sorts small integers in linear time, so this is much quicker than `lexsort`.
    owners = np.arange(len(lists), dtype=np.min_scalar_type(len(lists))).repeat(lengths(lists))
    order = values.argsort()
    order = order[owners[order].argsort(kind="stable")]
    values, new = values[order], np.ones(len(order), np.bool_)
    new[1:] = (values[1:] != values[:-1]) | (owners[1:] != owners[:-1])
    totals = np.add.reduceat(rates[order], np.flatnonzero(new))
    return owners[new].astype(np.int64), values[new], totals


class Packer:
    """Reads a column of one of Vector's types. `blank` stands in for a metric that is refused."""

    def __init__(self, blank: Any, pack: Callable[[list[Any], Refuse], Packed]) -> None:
        self._blank, self._pack = blank, pack
        self._json = msgspec.json.Decoder(type(blank), strict=False).decode
        self._msgpack = msgspec.msgpack.Decoder(type(blank), strict=False).decode

    def __call__(self, column: list[Any], refuse: Refuse) -> Packed:
        def retry(index: int, _: Exception) -> Any:
            """It may be in the other encoding than the first."""
            encoded = bytes(column[index])
            try:
                return (self._msgpack if is_msgpack(encoded) else self._json)(encoded)
            except ValueError as error:
                refuse(index, error)
                return self._blank

        if type(column[0]) is not msgspec.Raw:
            column = encode_each(column)
        decode = self._msgpack if is_msgpack(bytes(column[0])) else self._json
        return self._pack(map_or(decode, column, retry), refuse)


PACKERS = {
    "aggregated_histogram": Packer(AggregatedHistogram([], 0), _pack_histograms),
    "aggregated_summary": Packer(AggregatedSummary([], 0), _pack_summaries),
    "distribution": Packer(VectorDistribution([]), _pack_distributions),
}
UNSCORED = {"sketch": "histogram", "set": "set"}  # with the reason for the skip


class Vector(Mapping):
    BUILT = ("kind", "gauge", "counter", "interval_ms")
    ENCODED = (*PACKERS, *UNSCORED)

    def __init__(self, paths: Paths, settings: DecoderSettings) -> None:
        super().__init__(paths, settings)
        self._three_keys = Memo(histograms.three_keys)

    def read(self, poll: Poll, losses: Losses) -> Batch:
        batch = super().read(poll, losses)
        if batch.histograms is None or batch.kinds is None:
            return batch
        count, known = len(batch), self._three_keys
        pairs = zip(batch.keys, (batch.kinds >= Kind.HISTOGRAM).tolist(), strict=True)
        keys = flatten([known[key] if splits else (key, key, key) for key, splits in pairs])
        columns = batch.histograms, keys, batch.labels or [None] * count
        packed, names, labels = (np.fromiter(each, object, len(each)) for each in columns)
        return histograms.split(batch, packed, np.arange(count), names.reshape(-1, 3), labels)

    def values(self, rows: Parsed, sieve: Sieve) -> Values:
        if self.settings.value:
            return super().values(rows, sieve)
        gauge, counter = rows.field("gauge"), rows.field("counter")
        gauges, counters = _there(gauge), _there(counter)
        incremental = mask([kind == "incremental" for kind in rows.field("kind")])
        # An incremental counter is a count per interval, which can be scored as it is. An
        # incremental gauge is only the change of a level, and the level itself is unknown.
        sieve.require(~(gauges & incremental), lambda _: "incremental_gauge")
        values: list[Any] = [None] * len(gauge)
        if (plain := gauges | counters).any():
            typed = either(gauge, counter)
            values = [item.get("value") if type(item) is dict else None for item in typed]
        kinds = np.where(counters & ~incremental, Kind.COUNTER, Kind.GAUGE).astype(np.int8)
        if plain.all():
            return Values(values, kinds)
        found, known = Values(values, kinds, [None] * len(values)), plain
        for name in PACKERS:
            _add_histograms(found, rows, name, ~known, incremental, sieve)
            if (known := plain | (kinds >= Kind.HISTOGRAM)).all():
                return found
        for name, reason in UNSCORED.items():
            sieve.require(known | ~_there(rows.field(name)), lambda _, reason=reason: reason)  # type: ignore[misc]
        fault = Fault("no_value", "The event has none of Vector's metric types.")
        sieve.require(known, lambda _: fault)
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

    def refuse(index: int, error: Exception) -> bytes:
        fault = error if isinstance(error, Fault) else bad_histogram(f"This is no sound {name}.")
        sieve.strike(places[index], fault)
        return b""

    whole = len(places) == len(column)
    counts, packed = PACKERS[name](column if whole else take(column, places), refuse)
    deltas = incremental[places]
    found.kinds[places] = np.where(deltas, Kind.DELTA_HISTOGRAM, Kind.HISTOGRAM)
    if name == "aggregated_summary":
        found.kinds[places], deltas = Kind.SUMMARY, np.zeros_like(deltas)
    if deltas.any():
        seconds = numbers(rows.field("interval_ms"))[places] / 1e3
        counts /= np.where(deltas & (seconds > 0), seconds, 1)
    if whole:
        found.values[:], found.histograms[:] = counts.tolist(), packed
        return
    for place, count, histogram in zip(places.tolist(), counts.tolist(), packed, strict=True):
        found.values[place], found.histograms[place] = count, histogram


def _there(column: list[Any]) -> Mask:
    if absent(column):
        return np.zeros(len(column), np.bool_)
    if all(column):
        return np.ones(len(column), np.bool_)
    return mask([item is not None for item in column])
