"""What `streamer run` would make of the topics and of their latest records."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from rich.text import Text

from streamer.bus.client.cluster import Cluster
from streamer.bus.client.records import KafkaRecord
from streamer.bus.commands.sample import sample
from streamer.bus.runtime.decoding import keyed_by_series
from streamer.bus.topics import audit
from streamer.bus.topics.preparation import prepare
from streamer.config.detector import SeriesSettings
from streamer.config.settings import RunSettings
from streamer.detector import Detector
from streamer.detector.output.alerts import timestamps
from streamer.detector.series.intake import decide_kind
from streamer.detector.series.patterns import Patterns, named_kind
from streamer.errors import StreamerError
from streamer.events import Batch, Kind
from streamer.formats.decoder import Decoder
from streamer.formats.records.byte_column import ByteColumn
from streamer.formats.records.hints import advise
from streamer.formats.records.times import are_early
from streamer.formats.registry.client import Registry
from streamer.report.terminal import OUTPUT, plain, table
from streamer.wording import counted, number

RECORDS, SERIES_SHOWN = 200, 10
SURVEYED, METRICS_SHOWN = 10_000, 1000  # It takes more records to meet every metric.
READINGS = {
    Kind.GAUGE: "gauge",
    Kind.COUNTER: "counter, as a rate",
    Kind.SPORADIC: "gauge that may pause",
    Kind.UNSCORED: "not scored",
    Kind.HISTOGRAM: "quantile of a cumulative histogram",
    Kind.DELTA_HISTOGRAM: "quantile of a delta histogram",
    Kind.SUMMARY: "quantile of a summary",
}
STYLES = {"ok": "green", "note": "blue", "warn": "yellow"}


def say(verdict: str, text: str) -> None:
    OUTPUT.print(Text.assemble((f"{verdict:6}", STYLES[verdict]), plain(text)), soft_wrap=True)


def check_kafka(settings: RunSettings) -> None:
    """Raises StreamerError at the first step that would keep the service from its work."""
    with Cluster(settings) as cluster:
        say("ok", f"Connected to {settings.bootstrap_servers} by {settings.security_protocol}.")
        partitions = cluster.require(settings.input_topic, "input_topic").partitions
        _refuse(audit.broker_faults(cluster, settings))
        _refuse(audit.missing_rights(cluster, settings))
        _refuse(audit.transaction_faults(settings))
        say("ok", "Transactions work, and no right is known to be missing.")
        offsets, records = sample(cluster, settings, partitions, RECORDS)
        survey = sample(cluster, settings, partitions, SURVEYED).records
        size = f"{counted(partitions, 'partition')} and {counted(offsets, 'offset')}"
        say("ok", f"The topic {settings.input_topic} has {size}.")
        _check_topics(cluster, settings)
    if settings.schema_registry_url:
        Registry(settings).probe()
        say("ok", "The schema registry answers.")
    if settings.workers > partitions:
        say("warn", f"Of {settings.workers} workers, only {partitions} would get a partition.")
    if records:
        _check_records(settings, records, survey, partitions)
    else:
        say("warn", "There is no record to try.")


def _refuse(faults: list[str]) -> None:
    if faults:
        raise StreamerError(" ".join(faults))


def _check_topics(cluster: Cluster, settings: RunSettings) -> None:
    alerts = settings.alerts_topic
    own = {alerts, settings.state_topic, settings.routed_topic, settings.dead_letters}
    found = prepare(cluster, settings, create=False).found.keys()
    if absent := own - found:
        say("note", f"The service will create {', '.join(sorted(absent))}.")
    if present := own & found:
        say("ok", f"These topics are fit for use: {', '.join(sorted(present))}.")
    configs = cluster.topic_configs(alerts) if alerts in found else {}
    # An alert holds its key twice, and its labels. Its other fields take under 1,000 bytes.
    needed = 3 * settings.max_key_length + 1000
    if int(configs.get("max.message.bytes", needed)) < needed:
        raise StreamerError(
            f"The topic {alerts!r} would refuse the alerts of a series with a long key. "
            f"Raise its max.message.bytes to {needed:,} or more, or lower max_key_length."
        )
    if "compact" in configs.get("cleanup.policy", ""):
        say("warn", f"The topic {alerts} is compacted, so a slow reader will miss alerts.")


def _columns(records: list[KafkaRecord]) -> tuple[list[Any], list[Any], list[int]]:
    return [r.value for r in records], [r.key for r in records], [r.timestamp for r in records]


def _check_records(
    settings: RunSettings, records: list[KafkaRecord], survey: list[KafkaRecord], partitions: int
) -> None:
    payloads, keys, times = _columns(records)
    batch, unread, skipped = Decoder(settings).decode(payloads, keys, times)
    events = f"{counted(len(batch), 'event')} of {counted(len(set(batch.keys)), 'series')}"
    say("ok" if len(batch) else "warn", f"The latest {counted(len(records), 'record')}: {events}.")
    unkeyed = len(batch) and partitions > 1 and not keyed_by_series(batch, ByteColumn.of(keys))
    if unkeyed:  # Routing would merge the partitions by time.
        batch = batch.select(batch.times.argsort(kind="stable"))
    outcome = Detector(settings).feed(batch, quiet=True)
    for reason, count in (skipped + outcome.skipped).items():
        say("note", f"{count:,} skipped as {reason}.")
    rejects = unread + outcome.rejects
    examples = {reject.reason: reject for reject in rejects}
    for reason, count in Counter(reject.reason for reject in rejects).most_common():
        origin, _, detail = examples[reason]
        place = f"partition {records[origin].partition}, offset {records[origin].offset}"
        say("warn", f"{count:,} rejected as {reason}, such as {place}: {detail}")
    if len(batch):
        if settings.timestamp_unit == "auto" and are_early(batch.times):
            say("warn", "Most times are before 1973. If they are not seconds, set timestamp_unit.")
        if settings.route == "auto" and unkeyed:
            say("note", f"Records are not keyed by series, so go through {settings.routed_topic}.")
        _show_metrics(settings, survey)
        _show_series(settings, batch)
    if len(rejects) > len(batch) - len(outcome.rejects):
        cure = advise([payloads[reject.origin] for reject in unread], settings)
        raise StreamerError(f"Most events would be rejected. {cure or rejects[0].detail}")


def _show_metrics(settings: RunSettings, records: list[KafkaRecord]) -> None:
    """One row for each name that keys have before their labels, and each way that it is read."""
    decoder, kinds = Decoder(settings), dict[str, int]()
    for start in range(0, len(records), RECORDS):
        batch = decoder.decode(*_columns(records[start : start + RECORDS])).batch
        kinds.update(zip(batch.keys, _kinds(batch), strict=True))
    rule_of = _rules(settings)
    metrics = Counter((k.partition("{")[0], _reading(rule_of(k), k, kinds[k])) for k in kinds)
    rows = [[name, f"{count:,}", reading] for (name, reading), count in sorted(metrics.items())]
    _show(["metric", "series", "read as"], rows[:METRICS_SHOWN], "series", len(rows))


def _show_series(settings: RunSettings, batch: Batch) -> None:
    latest = sorted({key: index for index, key in enumerate(batch.keys)}.items())
    rule_of, kinds, times, rows = _rules(settings), _kinds(batch), timestamps(batch.times), []
    for key, index in latest[:SERIES_SHOWN]:
        own = rule_of(key)
        features = (own and own.features) or (batch.features.names[index] if batch.features else ())
        # A quantile has no value yet, as the detector takes it from more than one record.
        value = number(batch.values[index], 6) if kinds[index] < Kind.HISTOGRAM else ""
        reading = _reading(own, key, kinds[index])
        treatment = own.model if own and reading != READINGS[Kind.UNSCORED] else reading
        rows.append([key, times[index], value, ", ".join(features), treatment])
    _show(["series", "latest time", "value", "features", "scored by"], rows, "value", len(latest))


def _show(heads: list[str], rows: list[list[str]], numeric: str, total: int) -> None:
    OUTPUT.print()
    table(heads, rows, numbers=[numeric])
    if total > len(rows):
        OUTPUT.print(f"and {total - len(rows):,} more")


def _rules(settings: RunSettings) -> Callable[[str], SeriesSettings | None]:
    rules = settings.resolved_rules()
    patterns = Patterns([rule.patterns for rule in rules])
    return lambda key: rules[patterns.first(key) or 0].settings


def _kinds(batch: Batch) -> list[int]:
    return [Kind.UNTYPED] * len(batch) if batch.kinds is None else batch.kinds.tolist()


def _reading(settings: SeriesSettings | None, key: str, given: int) -> str:
    if settings is None:
        return "ignored"
    if settings.bucket:
        return f"events, counted per {settings.bucket:g} s"
    counter = -1 if settings.counter is None else settings.counter
    kind = Kind(decide_kind(counter, given, named_kind(key)) or Kind.GAUGE)
    guessed = settings.counter is None and not given and kind != Kind.UNSCORED
    return READINGS[kind] + guessed * ", unless it behaves otherwise"
