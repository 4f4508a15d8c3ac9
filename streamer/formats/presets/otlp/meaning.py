"""What OpenTelemetry's data points mean: their kinds, values, series and writers."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from streamer.config.input import InputSettings
from streamer.errors import StreamerError
from streamer.events import Authorship, Batch, Blend, Floats, Indices, Kind, Records
from streamer.formats.presets import histograms
from streamer.formats.presets.otlp.bucket_lists import pack_buckets
from streamer.formats.presets.otlp.data_points import (
    EXPONENTIAL,
    GAUGE,
    HISTOGRAM,
    NO_DATA,
    SUM,
    SUMMARY,
    Parser,
)
from streamer.formats.presets.otlp.from_json import JsonParser
from streamer.formats.presets.otlp.from_protobuf import ProtobufParser
from streamer.formats.presets.otlp.labels import SeriesNames
from streamer.formats.records.columns import mask, take
from streamer.formats.records.encodings import is_protobuf, too_deep
from streamer.formats.records.poll import Poll
from streamer.formats.records.rejects import Fault, Losses, Sieve
from streamer.formats.records.series import MEMO_BYTES
from streamer.formats.records.times import from_epoch, plausible

_NO_DATA = Fault("no_value", "The metric has no data.")


def _meaning(shape: int, cumulative: bool, monotonic: bool) -> tuple[Kind, Blend]:
    if shape == SUM and not cumulative:
        return Kind.GAUGE, Blend.DELTA
    if shape == SUM:
        return Kind.COUNTER if monotonic else Kind.GAUGE, Blend.SUM
    if shape in (HISTOGRAM, EXPONENTIAL):
        return (
            (Kind.HISTOGRAM, Blend.SUM) if cumulative else (Kind.DELTA_HISTOGRAM, Blend.DELTA_RATE)
        )
    return (Kind.SUMMARY, Blend.SUM) if shape == SUMMARY else (Kind.GAUGE, Blend.MEAN)


_KINDS, _BLENDS = np.array([_meaning(*case) for case in np.ndindex(SUMMARY + 1, 2, 2)], np.int8).T


class Otlp:
    def __init__(self, settings: InputSettings) -> None:
        if any((settings.key, settings.timestamp, settings.value, settings.tags, settings.events)):
            raise StreamerError(
                "otlp takes no paths. Drop key, timestamp, value, tags and events. "
                "To choose the attributes that tell series apart, set key_labels."
            )
        self._settings = settings
        self._names: dict[Callable[[], Parser], SeriesNames] = {}

    def read(self, poll: Poll, losses: Losses) -> Batch:
        payloads, origins = poll.screened(self._settings.max_record_bytes, losses, _too_deep)
        binary = mask(list(map(is_protobuf, payloads)))
        if binary.all() or not binary.any():
            parser = ProtobufParser if binary.any() else JsonParser
            return self._read(parser, poll, payloads, origins, losses)
        first, second = np.flatnonzero(binary), np.flatnonzero(~binary)
        parts = [
            self._read(ProtobufParser, poll, take(payloads, first), origins[first], losses),
            self._read(JsonParser, poll, take(payloads, second), origins[second], losses),
        ]
        origins = np.concatenate([part.origins for part in parts])
        return replace(Batch.join(parts), origins=origins).select(origins.argsort(kind="stable"))

    def _read(
        self,
        parser: Callable[[], Parser],
        poll: Poll,
        payloads: Sequence[bytes],
        origins: Indices,
        losses: Losses,
    ) -> Batch:
        names = self._names.get(parser)
        if names is None or names.size > MEMO_BYTES:
            names = self._names[parser] = SeriesNames(parser(), self._settings)
        points = names.parser.parse(payloads, origins, losses)
        rows = points.rows
        shapes, series, values = rows["shape"].copy(), rows["series"].copy(), rows["value"].copy()
        meanings = 4 * shapes + 2 * rows["cumulative"] + rows["monotonic"]
        kinds, sieve = _KINDS.take(meanings), Sieve(rows["origin"].copy(), losses)

        sieve.require(shapes != NO_DATA, lambda _: _NO_DATA)
        sieve.require(~rows["unrecorded"], lambda _: "not_a_number")
        packed = pack_buckets(points, sieve) if (shapes >= HISTOGRAM).any() else None
        sieve.require(np.isfinite(values), lambda _: "not_a_number")
        names.learn(series, sieve)
        times = _times(rows["time"], poll, sieve)
        # Only a sum or a histogram has a start that tells when its writer began to count.
        starts = from_epoch(rows["start"], "ns")
        starts = np.where((starts > 0) & (starts < times) & (shapes != GAUGE), starts, 0.0)
        if len(deltas := np.flatnonzero((kinds == Kind.DELTA_HISTOGRAM) & (starts > 0))):
            values[deltas] /= times[deltas] - starts[deltas]
        authors = _authors(names.writers.take(series), starts, _BLENDS.take(meanings))

        kept = slice(None) if sieve.kept.all() else np.flatnonzero(sieve.kept)
        nameless = range(len(rows))  # The keys and labels are filled in last, as that is quicker.
        batch = Batch(nameless, times, values, kinds=kinds, origins=sieve.origins, authors=authors)  # type: ignore[arg-type]
        batch, series = batch.select(kept), series[kept]
        if packed is None:
            keys, labels = names.keys.take(3 * series), names.labels.take(series)
            return replace(batch, keys=keys.tolist(), labels=labels.tolist())
        return histograms.split(batch, packed[kept], series, names.keys, names.labels)


def compile_otlp() -> None:
    """Compile now, so that the first record need not wait for it."""
    origins, losses = np.zeros(0, np.int64), Losses()
    pack_buckets(ProtobufParser().parse([], origins, losses), Sieve(origins, losses))


def _times(nanoseconds: Floats, poll: Poll, sieve: Sieve) -> Floats:
    times = from_epoch(nanoseconds, "ns")
    if not (nanoseconds.all() and plausible(times).all()):
        times[nanoseconds == 0] = np.nan
        stamps = [f"{stamp:.0f}" if stamp else None for stamp in nanoseconds.tolist()]
        poll.check_times(times, stamps, sieve)
    return times


def _authors(identities: Records, starts: Floats, blends: Records) -> Records | None:
    """None if nothing tells any point's writer from another."""
    if not (known := (identities != 0) | (starts != 0)).any():
        return None
    authors = np.empty(len(starts), Authorship.dtype)
    authors["identity"], authors["start"], authors["blend"] = identities, starts, blends * known
    return authors


def _too_deep(payload: bytes) -> bool:
    return not is_protobuf(payload) and too_deep(payload)  # Protobuf has its own limit.
