"""The JSON that Prometheus and CloudWatch answer queries with, as a table in order of time."""

from collections.abc import Iterable, Iterator
from typing import Any
from zoneinfo import ZoneInfo

import msgspec
import numpy as np

from streamer.config.settings import ScoreSettings
from streamer.errors import StreamerError
from streamer.formats.files.cells import TableRows, to_cells
from streamer.formats.files.source import Input
from streamer.formats.records.columns import take
from streamer.formats.records.dumps import Dump
from streamer.formats.records.series import series_keys
from streamer.formats.records.times import to_seconds

Reading = tuple[str, Any, Any]  # the key, the time and the value
PART = 50_000  # rows


class PrometheusSeries(msgspec.Struct):
    metric: dict[str, str]
    values: list[tuple[float, str]] = []  # from `query_range`
    value: tuple[float, str] | None = None  # from `query`


class PrometheusData(msgspec.Struct, rename="camel"):
    result_type: str
    result: list[PrometheusSeries]


class CloudWatchSeries(msgspec.Struct, rename="pascal"):
    id: str
    timestamps: list[Any]
    values: list[Any]
    label: str = ""


class Export(msgspec.Struct, rename="pascal"):
    """One answer from either service. The fields of the other are absent."""

    data: PrometheusData | None = msgspec.field(default=None, name="data")
    label: str = ""  # This and the next are from `get-metric-statistics`.
    datapoints: list[dict[str, Any]] | None = None
    metric_data_results: list[CloudWatchSeries] | None = None  # from `get-metric-data`


def is_export(dump: Dump, settings: ScoreSettings) -> bool:
    """Paths that the user gives to the events are left to the service's decoder."""
    if settings.format != "native" or settings.events or not dump.payloads:
        return False
    try:
        export = msgspec.json.decode(dump.payloads[0], type=Export)
    except (ValueError, RecursionError):
        return False
    return (export.data, export.datapoints, export.metric_data_results) != (None, None, None)


def read_export(dumps: Iterable[Dump], source: Input) -> Iterator[TableRows]:
    """A file may hold an answer on each line, such as one for each day. Each is sorted apart."""
    done = 0
    for payload, line in (pair for dump in dumps for pair in zip(*dump, strict=True)):
        try:
            export = msgspec.json.decode(payload, type=Export)
            readings = [*_prometheus(export, source.name), *_cloudwatch(export, source.name)]
        except (ValueError, RecursionError) as error:
            raise StreamerError(f"Line {line} is not a query's answer: {error}.") from None
        stamps = [stamp for _, stamp, _ in readings]
        times = to_seconds(stamps, ZoneInfo(source.settings.timezone))
        order = np.argsort(times, kind="stable")
        for start in range(0, len(order), PART):
            places = order[start : start + PART]
            keys, _, values = map(list, zip(*take(readings, places), strict=True))
            columns = [to_cells(keys), to_cells(times[places].tolist()), to_cells(values)]
            yield TableRows(["key", "timestamp", "value"], columns, done + 1 + places, [])
        done += len(order)


def _prometheus(export: Export, file: str) -> Iterator[Reading]:
    """The keys are those that the `prometheus` format gives the same series on a topic."""
    for series in export.data.result if export.data else ():
        name = series.metric.pop("__name__", file)  # A function such as `rate` drops the name.
        (key,) = series_keys([name], series.metric)
        for time, value in [series.value] if series.value else series.values:
            yield key, time, value


def _cloudwatch(export: Export, file: str) -> Iterator[Reading]:
    """Each statistic is a series, such as `CPUUtilization_Average`."""
    for point in export.datapoints or ():
        percentiles = point.pop("ExtendedStatistics", None)
        for statistic, value in (point | msgspec.convert(percentiles or {}, dict)).items():
            if statistic not in ("Timestamp", "Unit"):
                yield f"{export.label or file}_{statistic}", point.get("Timestamp"), value
    results = export.metric_data_results or []
    shared = len({series.label for series in results}) < len(results)
    for series in results:
        tags = {"id": series.id} if shared else {}
        (key,) = series_keys([series.label or series.id], tags)
        for time, value in zip(series.timestamps, series.values, strict=True):
            yield key, time, value
