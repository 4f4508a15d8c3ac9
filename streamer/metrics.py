"""What one worker measures. Every Prometheus name is here; `streamer.monitor` serves them."""

import collections
import contextlib
import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily, Metric

from streamer.events import Floats, Reject

if TYPE_CHECKING:  # Importing these would load numba, which the forwarder has no use for.
    from streamer.detector import Census, Detector, Outcome
    from streamer.detector.outcome import Reading

SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
P_VALUES = (1e-9, 1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0)
DISRUPTIONS = "retention", "truncation", "topic_recreated", "state_lost", "offsets_lost"
MOST_OUTAGES = 100  # Each outage that is listed is a time series of its own in Prometheus.
# Gauges of a partition, by the attribute of its detector's census that each one shows.
CENSUS = {
    "open_incidents": "Incidents that are open.",
    "expected_false_flags_per_day": "Flags that healthy series would raise at today's event rate.",
    "expected_false_pages_per_day": "Pages that healthy series would raise at today's event rate.",
}
WATCHED = {
    "value": "The latest value of a watched series.",
    "expected": "Its most likely value.",
    "lower": "Where flagging starts below that.",
    "upper": "Where flagging starts above that.",
    "p_value": "The p-value of its latest event.",
}


class Status(NamedTuple):
    """A worker's metrics and health, in a form that can be sent to another process."""

    families: list[Metric]
    beat: float  # When it last made progress, on the machine's monotonic clock.
    ready: bool
    failing: bool = False  # True if it keeps failing although Kafka answers.


class Vitals:
    """What any long-running process reports."""

    def __init__(self) -> None:
        self.ready = self.failing = False
        self._beat = time.monotonic()
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)

    def beat(self) -> None:
        """Note that work is going on. Waiting for Kafka counts, since a restart would not help."""
        self._beat = time.monotonic()

    def status(self) -> Status:
        return Status(list(self._registry.collect()), self._beat, self.ready, self.failing)


class ForwardMetrics(Vitals):
    """The forwarder is ready while Kafka answers, and an Alertmanager is in step."""

    def __init__(self) -> None:
        super().__init__()
        ours: dict[str, Any] = {"namespace": "streamer_forward", "registry": self._registry}
        self.firing = Gauge("firing", "Alerts that are firing.", **ours)
        self.history = Gauge("history", "Open incidents that were published too late.", **ours)
        self.failures = Counter("failures", "Failed attempts to update an Alertmanager.", **ours)
        self._outages = Gauge("outages", "Outages that are paging.", **ours)
        self._widths = Gauge(
            "outage_alerts", "Firing alerts of the widest outages.", ["outage", "summary"], **ours
        )
        self._listed: set[tuple[str, str]] = set()

    def survey(
        self, alerts: Iterable[tuple[Mapping[str, str], Mapping[str, str]]], with_summaries: bool
    ) -> None:
        """Take the labels and the annotations of every alert that is firing."""
        widths: collections.Counter[tuple[str, str]] = collections.Counter()
        notices = 0
        for labels, annotations in alerts:
            if labels["severity"] == "page":
                summary = annotations["outage_summary"] if with_summaries else ""
                widths[labels["outage"], summary] += 1
            else:
                notices += 1
        self.firing.set(widths.total() + notices)
        self._outages.set(len(widths))
        widest = dict(widths.most_common(MOST_OUTAGES))
        for outage, width in widest.items():
            self._widths.labels(*outage).set(width)
        for outage in self._listed - widest.keys():
            self._widths.remove(*outage)
        self._listed = set(widest)


class Metrics(Vitals):
    """A worker is ready while it is in its group, connected, and not restoring.

    Count only committed work: replayed and aborted events would be counted twice.
    """

    def __init__(self) -> None:
        super().__init__()
        self._partitions = _Partitions()
        self._p_values = _PValues()
        self._registry.register(self._partitions)
        self._registry.register(self._p_values)
        ours: dict[str, Any] = {"namespace": "streamer", "registry": self._registry}

        self.records = Counter("records", "Input records read.", **ours)
        self.gaps = Counter("lost_records", "Offsets deleted before they were read.", **ours)
        self._relearned = Counter("relearned_records", "Offsets learned a second time.", **ours)
        self._disruptions = Counter(
            "disruptions", "Times that Kafka had lost something of a partition.", ["cause"], **ours
        )
        self.recoveries = Counter("recoveries", "Restarts from committed state.", **ours)
        self.state_bytes = Counter("state_bytes", "Bytes written to the state topic.", **ours)
        self.memory_limited = Gauge("memory_limited", "Partitions held back by max_memory.", **ours)
        self.batch_seconds = Histogram(
            "batch_seconds", "Time to decode and score a batch.", buckets=SECONDS, **ours
        )
        self.commit_seconds = Histogram(
            "commit_seconds", "Time to commit a transaction.", buckets=SECONDS, **ours
        )
        self._events = Counter("events", "Events given to a model, warm-up included.", **ours)
        self._flags = Counter("flags", "Events flagged.", **ours)
        self._expected = Counter("expected_flags", "The sum of scored events' thresholds.", **ours)
        self._incidents = Counter("incidents", "Incidents opened by a flag.", **ours)
        self._evictions = Counter("evictions", "Series dropped as idle, or for room.", **ours)
        self._alerts = Counter("alerts", "Alerts published.", ["kind", "severity"], **ours)
        self._rejects = Counter("rejects", "Inputs that were refused.", ["reason"], **ours)
        self._skips = Counter("skips", "Points passed over on purpose.", ["reason"], **ours)
        self._lag = Gauge("lag", "Offsets yet to be read.", ["topic", "partition"], **ours)
        self._memory = Gauge("series_bytes", "Memory that series hold.", ["partition"], **ours)
        self._restore = Gauge(
            "restore_progress", "The share of a restore that is done.", ["partition"], **ours
        )
        # Prometheus sees no rise in a counter that first appears at 1.
        for kind, severity in product(("event", "resolved", "silence"), ("notice", "page")):
            self._alerts.labels(kind, severity)
        for cause in DISRUPTIONS:
            self._disruptions.labels(cause)

    def tally(self, outcome: "Outcome") -> Callable[[], None]:
        """Sum up a detector's `Outcome`. The result adds it to the metrics, once it is committed.

        Only the sums are kept until then, since the outcome itself can be large.
        """
        scores = outcome.scores
        scored = ~np.isnan(scores["p_value"])
        rises = [
            (self._events, len(scores) - int(scores["rejected"].sum())),
            (self._flags, int(scores["flagged"].sum())),
            (self._incidents, int(scores["opens"].sum())),
            (self._expected, float(scores["threshold"][scored].sum())),
        ]
        p_values = _PValues.of(scores["p_value"][scored])
        alerts = outcome.pending.counts()
        rejects, skipped = outcome.rejects, outcome.skipped

        def add() -> None:
            for counter, rise in rises:
                counter.inc(rise)
            self._p_values.add(p_values)
            for (kind, severity), count in alerts.items():
                self._alerts.labels(kind, severity or "none").inc(count)
            self.unscored(rejects, skipped)

        return add

    def disrupted(self, cause: str, *, lost: int = 0, relearned: int = 0) -> None:
        """Count one of `DISRUPTIONS`, with the offsets that it has cost."""
        self._disruptions.labels(cause).inc()
        self.gaps.inc(lost)
        self._relearned.inc(relearned)

    def unscored(self, rejects: Iterable[Reject], skipped: Mapping[str, int]) -> None:
        for reject in rejects:
            self._rejects.labels(reject.reason).inc()
        for reason, count in skipped.items():
            self._skips.labels(reason).inc(count)

    def lag(self, topic: str, partition: int, offsets: int | None) -> None:
        """None says that the partition is no longer this worker's."""
        if offsets is None:
            _remove(self._lag, topic, partition)
        else:
            self._lag.labels(topic, partition).set(offsets)

    def restoring(self, partition: int, share: float) -> None:
        self._restore.labels(partition).set(share)

    def survey(self, partition: int, detector: "Detector") -> None:
        """Take a detector's census and its watched series. Call this every second or so."""
        census, surveys = detector.census(), self._partitions.surveys
        if partition in surveys:  # Evictions before the first survey were counted by another run.
            self._evictions.inc(max(census.evicted - surveys[partition][0].evicted, 0))
        self._memory.labels(partition).set(detector.memory())
        surveys[partition] = census, detector.watched()

    def release(self, partition: int) -> None:
        """The partition's state has gone to another worker."""
        self._partitions.surveys.pop(partition, None)
        _remove(self._restore, partition)
        _remove(self._memory, partition)


def _remove(gauge: Gauge, *labels: object) -> None:
    with contextlib.suppress(KeyError):  # prometheus-client 0.21 raises it for absent labels.
        gauge.remove(*labels)


def health_families(healthy: bool, ready: bool, config_refused: bool) -> list[Metric]:
    return [
        GaugeMetricFamily(
            "streamer_healthy", "1 unless the worker is dead, stuck or failing.", healthy
        ),
        GaugeMetricFamily("streamer_ready", "1 if the worker is ready.", ready),
        GaugeMetricFamily(
            "streamer_config_refused", "1 if the latest reload was refused.", config_refused
        ),
    ]


class _PValues:
    """A histogram that takes whole arrays."""

    def __init__(self) -> None:
        self.counts, self.sum = np.zeros(len(P_VALUES) + 1, np.int64), 0.0

    @classmethod
    def of(cls, p_values: Floats) -> "_PValues":
        histogram = cls()
        histogram.counts += np.bincount(
            np.searchsorted(P_VALUES, p_values), minlength=len(P_VALUES) + 1
        )
        histogram.sum = float(p_values.sum())
        return histogram

    def add(self, other: "_PValues") -> None:
        # A new array, since another thread may be reading the old one.
        self.counts, self.sum = self.counts + other.counts, self.sum + other.sum

    def collect(self) -> Iterator[Metric]:
        bounds = [*map(str, P_VALUES), "+Inf"]
        buckets = list(zip(bounds, self.counts.cumsum().tolist(), strict=True))
        yield HistogramMetricFamily("streamer_p_value", "Scored events.", buckets, self.sum)


class _Partitions:
    """Gauges that come and go with a partition."""

    def __init__(self) -> None:
        self.surveys: dict[int, tuple[Census, dict[str, Reading]]] = {}

    def collect(self) -> Iterator[Metric]:
        surveys = {str(partition): survey for partition, survey in self.surveys.copy().items()}
        series = GaugeMetricFamily("streamer_series", "Series held.", labels=["partition", "state"])
        for partition, (census, _) in surveys.items():
            series.add_metric([partition, "warming"], census.warming)
            series.add_metric([partition, "ready"], census.ready)
        yield series
        for name, description in CENSUS.items():
            family = GaugeMetricFamily(f"streamer_{name}", description, labels=["partition"])
            for partition, (census, _) in surveys.items():
                family.add_metric([partition], getattr(census, name))
            yield family
        for name, description in WATCHED.items():
            labels = ["partition", "key"]
            family = GaugeMetricFamily(f"streamer_watched_{name}", description, labels=labels)
            for partition, (_, watched) in surveys.items():
                for key, latest in watched.items():
                    if not math.isnan(value := getattr(latest, name)):
                        family.add_metric([partition, key], value)
            yield family
