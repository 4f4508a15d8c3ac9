"""Maps a record's fields to events. Every format but OpenTelemetry's goes through here."""

from dataclasses import replace
from functools import reduce
from typing import Annotated, Any, ClassVar, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from streamer.config.settings import DecoderSettings
from streamer.errors import StreamerError
from streamer.events import Batch
from streamer.formats.records.columns import (
    absent,
    conforms,
    flatten,
    lengths,
    mask,
    numbers,
)
from streamer.formats.records.documents import Documents, Parsed, either, encode_each, steps
from streamer.formats.records.feature_maps import read_features
from streamer.formats.records.paths import Paths
from streamer.formats.records.poll import Poll
from streamer.formats.records.rejects import Fault, Losses, Sieve, shown
from streamer.formats.records.series import (
    LabelChoice,
    Labels,
    Memo,
    read_labels,
    series_keys,
    too_long,
)
from streamer.formats.records.times import to_seconds

# The keys, the labels and the kinds of a row's events. The kinds are empty if the format has none.
Series = tuple[list[str], list[Labels | None], bytes]
_NO_SERIES: Series = ([""], [None], b"")
_TEXTS = list[str]


class Values(NamedTuple):
    """What each row measures."""

    values: list[Any]  # A value, or a map of them.
    kinds: NDArray[np.int8] | None = None  # They are given if the format says.
    histograms: list[bytes | None] | None = None


class Mapping:
    """Reads a poll by field paths. A subclass can override `rows`, `values` and the like."""

    # A subclass lists here the other fields that it needs, as Python objects or still encoded.
    BUILT: ClassVar[tuple[str, ...]] = ()
    ENCODED: ClassVar[tuple[str, ...]] = ()

    def __init__(self, paths: Paths, settings: DecoderSettings) -> None:
        self.paths = paths = paths.overridden(settings)
        self.settings = settings
        if "*" in paths.value:
            raise StreamerError("value = '*' needs a map, as in metrics.*. Or list: cpu,memory.")
        self._zone = ZoneInfo(settings.timezone)
        self._many = len(paths.value) > 1 or paths.value[0].endswith(".*")
        scored = [rule.settings for rule in settings.resolved_rules() if rule.settings]
        self._feature_names = sorted({name for rule in scored for name in rule.features})
        takes_all = any(
            rule.uses_features and not (rule.features or rule.bucket) for rule in scored
        )
        self._needed = None if takes_all else self._feature_names
        # Only the detector knows which series are counted, and so need no value.
        self._valueless = settings.counting and not (self._many or paths.metrics)
        name: Any = Annotated[str, Meta(min_length=1, max_length=settings.max_key_length)]
        self._sound_names = list[name]
        self._choice = LabelChoice(settings)
        self._series = Memo(self._name_series)
        self._labels = Memo(lambda encoded: read_labels(encoded, settings.max_key_length) or None)
        built = [*paths.key, *paths.timestamp, *paths.features, *self._feature_names, *self.BUILT]
        built += [*settings.tags, *(path.removesuffix(".*") for path in paths.value)]
        encoded = [*paths.labels, *paths.tags, *self.ENCODED]
        self.documents = Documents(built, encoded, paths.events)

    def read(self, poll: Poll, losses: Losses) -> Batch:
        rows = self.rows(poll, losses)
        sieve = Sieve(rows.origins, losses)
        values, kinds, histograms = self.values(rows, sieve)
        names = self._names(rows, poll, sieve)
        stamps = reduce(either, map(rows.at, self.paths.timestamp))
        times = to_seconds(stamps, self._zone, self.settings.timestamp_unit)
        if self._zone.key != "UTC" and str in set(map(type, stamps)):
            poll.unfold(times, stamps, rows.origins, self._zone)
        poll.check_times(times, stamps, sieve)
        maps = self._features(rows)
        features = read_features(maps, sieve, self._needed, text=self.paths.numeric_text)
        labels = self._passed_labels(rows, sieve)
        batch = Batch(
            names, times, times, features, labels, kinds, rows.origins, histograms=histograms
        )
        if self._many or self.paths.tags:
            batch, values, sieve = self._spread(batch, values, self._tags(rows), sieve)
        batch = replace(batch, values=numbers(values, text=self.paths.numeric_text))
        if not self._valueless:
            sieve.require(np.isfinite(batch.values), lambda index: self.no_number(values[index]))
        return batch if sieve.kept.all() else batch.select(np.flatnonzero(sieve.kept))

    def rows(self, poll: Poll, losses: Losses) -> Parsed:
        return self.documents.read(*poll.screened(self.settings.max_record_bytes, losses), losses)

    def values(self, rows: Parsed, sieve: Sieve) -> Values:
        paths = self.paths.value
        if len(paths) == 1:
            return Values(rows.at(paths[0].removesuffix(".*")))
        return Values(_merged(rows, tuple(path.removesuffix(".*") for path in paths)))

    def field_kinds(self, name: str, fields: tuple[str, ...]) -> bytes:
        """A `Kind` for each of a row's several values, or nothing if the format knows of none."""
        return b""

    def record_key(self, key: bytes) -> str:
        return key.decode(errors="backslashreplace")

    def no_number(self, value: Any) -> Fault | str:
        if value is None and not self._many:
            return Fault("no_value", f"The field {self.paths.value[0]!r} is missing or null.")
        if self._many and type(value) in (str, bool):
            return "text_field" if type(value) is str else "boolean_field"
        if self._many or self.paths.metrics:
            return "not_a_number"
        return Fault("not_a_number", f"The value is {shown(value)}, not a finite number.")

    def _names(self, rows: Parsed, poll: Poll, sieve: Sieve) -> list[str]:
        names = reduce(_joined, map(rows.at, self.paths.key))
        if absent(names) and not self.paths.metrics:
            keys = {key: key and self.record_key(key) for key in set(poll.keys)}
            names = [keys[poll.keys[origin]] for origin in rows.origins.tolist()]
        limit = self.settings.max_key_length
        if conforms(names, self._sound_names):
            return names
        for index, name in enumerate(names):
            if name in (None, "") and not self.paths.metrics:
                name = self.record_key(poll.keys[rows.origins[index]] or b"")
            names[index] = text = str(name) if type(name) in (str, int) else ""
            if len(text) > limit:
                sieve.strike(index, too_long(limit))
            elif not text:
                detail = f"The field {self.paths.key[-1]!r} is {shown(name or None)}, not a key."
                sieve.strike(index, Fault("no_key", detail))
        return names

    def _features(self, rows: Parsed) -> list[Any]:
        maps = rows.at(self.paths.features[0]) if self.paths.features else []
        for name in self._feature_names:
            column = rows.at(name)
            if not absent(column):
                maps = list(map(_with, maps or [None] * len(column), [name] * len(column), column))
        return maps

    def _passed_labels(self, rows: Parsed, sieve: Sieve) -> list[Labels | None] | None:
        column = rows.at(self.paths.labels[0]) if self.paths.labels else []
        if absent(column):
            return None
        return sieve.map(self._labels.__getitem__, encode_each(column), None)

    def _tags(self, rows: Parsed) -> list[bytes]:
        if self.settings.tags:
            return encode_each(_merged(rows, self.settings.tags))
        if self.paths.tags:
            return encode_each(rows.at(self.paths.tags[0]))
        return [b"null"] * len(rows.structs)

    def _spread(
        self, batch: Batch, values: list[Any], tags: list[bytes], sieve: Sieve
    ) -> tuple[Batch, list[Any], Sieve]:
        """Add the tags to the keys, and split a row with several values into an event each."""
        if self._many and not {dict}.issuperset(map(type, values)):
            detail = f"The field {self.paths.value[0].removesuffix('.*')!r} is not a map of values."
            maps = mask([type(item) is dict for item in values])
            sieve.require(maps, lambda _: Fault("no_value", detail))
            values = [item if type(item) is dict else {} for item in values]
        fields = map(tuple, values) if self._many else [None] * len(values)
        identities = zip(batch.keys, tags, fields, strict=True)
        series = sieve.map(self._series.__getitem__, identities, _NO_SERIES)
        if self._many:
            for index in np.flatnonzero(~sieve.kept).tolist():
                series[index], values[index] = ([], [], b""), {}
        keys, labels = flatten([each[0] for each in series]), flatten([each[1] for each in series])
        if self._many:
            places = np.repeat(np.arange(len(values)), lengths(values))
            batch, values = batch.select(places, keys), flatten(map(dict.values, values))
            sieve = Sieve(sieve.origins[places], sieve.losses)
            if kinds := bytearray().join([found[2] for found in series]):
                batch = replace(batch, kinds=np.frombuffer(kinds, np.int8))
        if batch.labels:
            labels = list(map(_both, labels, batch.labels))
        return replace(batch, keys=keys, labels=labels), values, sieve

    def _name_series(self, identity: tuple[str, bytes, tuple[Any, ...] | None]) -> Series:
        name, tags, fields = identity
        limit = self.settings.max_key_length
        if len(name) > limit:
            raise too_long(limit)
        if not all(type(field) is str for field in fields or ()):
            raise Fault("no_key", "The name of a value is not text.")
        labels = read_labels(tags, limit, self._choice)
        labels.pop("__name__", None)
        names = [name] if fields is None else [f"{name}_{field}" for field in fields]
        kinds = b"" if fields is None else self.field_kinds(name, fields)
        return series_keys(names, labels, limit), [labels or None] * len(names), kinds


def _both(tags: Labels | None, labels: Labels | None) -> Labels | None:
    return labels | tags if tags and labels else tags or labels


def _joined(firsts: list[Any], seconds: list[Any]) -> list[Any]:
    """Join two parts of each name. A first part that is missing or not a name is left out."""
    if conforms(firsts, _TEXTS) and conforms(seconds, _TEXTS):
        return [f"{first}_{second}" for first, second in zip(firsts, seconds, strict=True)]
    parts = (str, int)
    return [
        f"{first}_{second}" if type(first) in parts and type(second) in parts else second
        for first, second in zip(firsts, seconds, strict=True)
    ]


def _with(features: Any, name: str, value: Any) -> Any:
    if value is None or not isinstance(features, dict | None):
        return features
    return {name: value} | (features or {})


def _merged(rows: Parsed, paths: tuple[str, ...]) -> list[Any]:
    """Gather the fields at these paths into one map for each row, or None if it has none.

    A plain field is named after the last step of its path. A map gives all its entries.
    """
    lasts = [steps(path)[-1] for path in paths]
    maps: list[dict[Any, Any]] = [{} for _ in rows.structs]
    for path, last in zip(paths, lasts, strict=True):
        name = last if lasts.count(last) == 1 else path
        for merged, item in zip(maps, rows.at(path), strict=True):
            if type(item) is dict:
                merged.update(item)
            elif item is not None:
                merged[name] = item
    return [merged or None for merged in maps]
