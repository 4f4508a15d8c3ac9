"""What `streamer run` would make of the topics and of their latest records."""

from collections import Counter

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
from streamer.detector.series.patterns import Patterns, named_kind
from streamer.errors import StreamerError
from streamer.events import Batch, Kind
from streamer.formats.decoder import Decoder
from streamer.formats.records.hints import advise
from streamer.formats.registry.client import Registry
from streamer.report.terminal import OUTPUT, plain, table
from streamer.wording import counted, number

RECORDS, SERIES_SHOWN = 200, 10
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
        size = f"{counted(partitions, 'partition')} and {counted(offsets, 'offset')}"
        say("ok", f"The topic {settings.input_topic} has {size}.")
        _check_topics(cluster, settings)
    if settings.schema_registry_url:
        Registry(settings).probe()
        say("ok", "The schema registry answers.")
    if settings.workers > partitions:
        say("warn", f"Of {settings.workers} workers, only {partitions} would get a partition.")
    if records:
        _check_records(settings, records, partitions)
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


def _check_records(settings: RunSettings, records: list[KafkaRecord], partitions: int) -> None:
    payloads, keys = [record.value for record in records], [record.key for record in records]
    times = [record.timestamp for record in records]
    batch, unread, skipped = Decoder(settings).decode(payloads, keys, times)
    events = f"{counted(len(batch), 'event')} of {counted(len(set(batch.keys)), 'series')}"
    say("ok" if len(batch) else "warn", f"The latest {counted(len(records), 'record')}: {events}.")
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
        if settings.route == "auto" and partitions > 1 and not keyed_by_series(batch, keys):
            say("note", f"Records are not keyed by series, so go through {settings.routed_topic}.")
        _show_series(settings, batch)
    if len(rejects) > len(batch) - len(outcome.rejects):
        cure = advise([payloads[reject.origin] for reject in unread], settings)
        raise StreamerError(f"Most events would be rejected. {cure or rejects[0].detail}")


def _show_series(settings: RunSettings, batch: Batch) -> None:
    rules = settings.resolved_rules()
    patterns = Patterns([rule.patterns for rule in rules])
    latest = sorted({key: index for index, key in enumerate(batch.keys)}.items())
    times, rows = timestamps(batch.times), []
    for key, index in latest[:SERIES_SHOWN]:
        own = rules[patterns.first(key) or 0].settings
        kind = Kind.UNTYPED if batch.kinds is None else batch.kinds[index]
        features = (own and own.features) or (batch.features.names[index] if batch.features else ())
        value = number(batch.values[index], 6)
        rows.append([key, times[index], value, ", ".join(features), _treatment(own, key, kind)])
    OUTPUT.print()
    table(["series", "latest time", "value", "features", "scored by"], rows, numbers=["value"])
    if len(latest) > SERIES_SHOWN:
        OUTPUT.print(f"and {len(latest) - SERIES_SHOWN:,} more")


def _treatment(settings: SeriesSettings | None, key: str, kind: int) -> str:
    if settings is None:
        return "ignored"
    if settings.bucket:
        return f"{settings.model}, counted per {settings.bucket:g} s"
    counter = (kind or named_kind(key)) == Kind.COUNTER
    if counter if settings.counter is None else settings.counter:
        return f"{settings.model}, as a counter"
    return settings.model
