"""The JSON that Prometheus and CloudWatch answer queries with, as a table in order of time."""

from collections.abc import Iterable, Iterator
from typing import Any
from zoneinfo import ZoneInfo

import msgspec
import numpy as np

from streamer.config.settings import ScoreSettings
from streamer.errors import StreamerError
from streamer.formats.dumps import Dump
from streamer.formats.files.cells import TableRows, quoted, to_cells
from streamer.formats.files.source import Input
from streamer.formats.records.columns import take
from streamer.formats.records.series import LabelChoice, series_keys
from streamer.formats.records.times import to_seconds

Reading = tuple[str, Any, Any]  # the key, the time and the value
PART = 50_000  # rows
STATISTICS = {"Average", "Sum", "Minimum", "Maximum", "SampleCount", "ExtendedStatistics"}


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
    refusal: str = ""  # Why Prometheus has not run the query.
    label: str = ""  # This and the next are from `get-metric-statistics`.
    datapoints: list[dict[str, Any]] | None = None
    metric_data_results: list[CloudWatchSeries] | None = None  # This is from `get-metric-data`.


def is_export(dump: Dump, settings: ScoreSettings) -> bool:
    """Paths that the user gives to the events are left to the service's decoder."""
    if settings.format != "native" or settings.events or not dump.payloads:
        return False
    try:
        export = _parse(dump.payloads[0])
    except (ValueError, RecursionError):
        return False
    if export.datapoints and not export.label and (settings.value or settings.key):
        return False  # These flat objects can also be read as a table, whose columns flags choose.
    return (export.data, export.datapoints, export.metric_data_results) != (None, None, None)


def _parse(payload: bytes) -> Export:
    """A whole answer, or a part of one that a program such as `jq` has cut out."""
    answer = msgspec.json.decode(payload)
    items = answer if type(answer) is list else [answer]
    match items:
        case [{"status": "error", "errorType": _, "error": error}]:
            answer = {"data": {"resultType": "", "result": []}, "Refusal": str(error)}
        case [{"data": {"resultType": "scalar", "result": value}}]:
            answer = {"data": {"resultType": "", "result": [{"metric": {}, "value": value}]}}
        case [{"resultType": _, "result": _}]:
            answer = {"data": answer}
        case [{"metric": dict(), "values": list()} | {"metric": dict(), "value": list()}, *_]:
            answer = {"data": {"resultType": "", "result": items}}
        case [{"Id": _, "Timestamps": _, "Values": _}, *_]:
            answer = {"MetricDataResults": items}
        case [{"Timestamp": _, "Unit": _, **others}, *_] if others.keys() <= STATISTICS:
            answer = {"Datapoints": items}
    return msgspec.convert(answer, Export)


def read_export(dumps: Iterable[Dump], source: Input) -> Iterator[TableRows]:
    """A file may hold an answer on each line. Only those of one dump are sorted together."""
    done, choice = 0, LabelChoice(source.settings)
    for dump in dumps:
        readings: list[Reading] = []
        for payload, line in zip(*dump, strict=True):
            try:
                export = _parse(payload)
                readings += _prometheus(export, source.name, choice)
                readings += _cloudwatch(export, source.name)
            except (ValueError, RecursionError) as error:
                raise StreamerError(f"Line {line} is not a query's answer: {error}.") from None
            if export.refusal:
                raise StreamerError(f"Prometheus refused the query: {quoted(export.refusal)}.")
        stamps = [stamp for _, stamp, _ in readings]
        times = to_seconds(stamps, ZoneInfo(source.settings.timezone))
        order = np.argsort(times, kind="stable")
        for start in range(0, len(order), PART):
            places = order[start : start + PART]
            keys, _, values = map(list, zip(*take(readings, places), strict=True))
            columns = [to_cells(keys), to_cells(times[places].tolist()), to_cells(values)]
            yield TableRows(["key", "timestamp", "value"], columns, done + 1 + places, [])
        done += len(order)


def _prometheus(export: Export, file: str, choice: LabelChoice) -> Iterator[Reading]:
    """The keys are those that the `prometheus` format gives the same series on a topic."""
    for series in export.data.result if export.data else ():
        name = series.metric.pop("__name__", "") or file  # A function such as `rate` drops it.
        (key,) = series_keys([name], choice.of(series.metric))
        for time, value in [series.value] if series.value else series.values:
            yield key, time, value


def _cloudwatch(export: Export, file: str) -> Iterator[Reading]:
    """Each statistic is a series, such as `CPUUtilization_Average`."""
    for point in export.datapoints or ():
        percentiles = point.pop("ExtendedStatistics", None)
        time, _ = point.pop("Timestamp", None), point.pop("Unit", None)
        statistics = point | msgspec.convert(percentiles or {}, dict)
        for name, value in statistics.items():
            # Without a label, the series are named as the columns of a table would be.
            unlabelled = name if len(statistics) > 1 else file
            yield f"{export.label}_{name}" if export.label else unlabelled, time, value
    results = export.metric_data_results or []
    shared = len({series.label for series in results}) < len(results)
    for series in results:
        tags = {"id": series.id} if shared else {}
        (key,) = series_keys([series.label or series.id], tags)
        for time, value in zip(series.timestamps, series.values, strict=True):
            yield key, time, value
