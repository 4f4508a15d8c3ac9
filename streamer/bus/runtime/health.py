"""What the log and the probes say while a worker waits for Kafka, or fails again and again."""

import logging
import time
from collections import Counter

from kafka import errors as kafka_errors

from streamer.bus.client.cluster import Cluster
from streamer.bus.client.diagnosis import SignInRefused, Unreachable
from streamer.bus.client.transaction import WriteRefused
from streamer.bus.topics.audit import NO_COORDINATOR, broker_faults
from streamer.config.settings import RunSettings
from streamer.errors import StreamerError
from streamer.metrics import Metrics

log = logging.getLogger(__name__)
FIRST_PAUSE, LONGEST_PAUSE = 0.1, 10.0
PATIENCE_SECONDS = 5.0  # before the first line about waiting
STREAK_SECONDS = 30.0  # of failures that make a worker unhealthy, and of work that ends a streak
GRANT = "Grant the rights that docs/guarantees.md lists. `streamer check` shows which are missing."
# The errors that no retry can mend.
FATAL = {
    kafka_errors.TopicAuthorizationFailedError: GRANT,
    kafka_errors.GroupAuthorizationFailedError: GRANT,
    kafka_errors.TransactionalIdAuthorizationFailedError: GRANT,
    kafka_errors.ClusterAuthorizationFailedError: GRANT,
    kafka_errors.InconsistentGroupProtocolError: "Other consumers use this group. Choose another.",
    kafka_errors.InvalidSessionTimeoutError: "Set session_timeout within the broker's limits.",
    kafka_errors.InvalidTransactionTimeoutError: "Lower transaction_timeout to the broker's limit.",
    kafka_errors.MessageSizeTooLargeError: "Raise max.message.bytes on the service's topics.",
}
TOO_SLOW = "Raise transaction_timeout, or give the worker more CPU."
# The likely cure for an error that may pass, but has not.
CURES = {
    kafka_errors.CommitFailedError: "Raise session_timeout, or give the worker more CPU.",
    kafka_errors.ProducerFencedError: TOO_SLOW,
    kafka_errors.InvalidProducerEpochError: TOO_SLOW,
    kafka_errors.KafkaTimeoutError: NO_COORDINATOR,
    WriteRefused: "Check the settings of that topic.",
}
# The client names these by a class or an errno alone, so the log says what they mean.
LOST_CONNECTION: dict[type, str] = dict.fromkeys(
    (kafka_errors.KafkaConnectionError, kafka_errors.NodeNotReadyError), "Cannot reach Kafka: "
)


class Health:
    """Outlives the workers of one process, and so can tell a single failure from a streak."""

    def __init__(self, settings: RunSettings, metrics: Metrics) -> None:
        self.settings, self._metrics = settings, metrics
        self.has_failed = False
        self._streak: Counter[str] = Counter()  # the failures, by their kind
        self._explained: set[str] = set()
        self._failing_since: float | None = None  # although Kafka answers
        self._working_since: float | None = None
        self._waiting_since: float | None = None
        self._patience = PATIENCE_SECONDS

    def working(self, caught_up: bool) -> None:
        """A round has ended well."""
        now = time.monotonic()
        if self._patience > PATIENCE_SECONDS:
            log.info("Kafka answers again.")
        self._waiting_since, self._patience = None, PATIENCE_SECONDS
        self._working_since = self._working_since or now
        # A worker that is still behind may not yet have reached the record that it fails on.
        settled = now - self._working_since >= STREAK_SECONDS
        if caught_up or settled:
            self._metrics.failing = False
        if settled:
            if max(self._streak.values(), default=0) > 1:
                log.info("The failures have stopped.")
            self._streak.clear()
            self._explained.clear()
            self._failing_since = None

    def waiting(self) -> None:
        """Kafka or the group has not answered. The clients go on trying by themselves."""
        now = time.monotonic()
        self._waiting_since = self._waiting_since or now
        if (waited := now - self._waiting_since) >= self._patience:
            log.warning("Waiting for Kafka or for the group, for %d s so far.", waited)
            self._patience = 2 * waited

    def failed(self, error: Exception) -> float:
        """Report a failure, and return the seconds to pause. Raises if no retry can mend it."""
        refuse_fatal(error)
        now, cause = time.monotonic(), line(error)
        self.has_failed, self._working_since, self._waiting_since = True, None, None
        self._metrics.recoveries.inc()
        # Our own errors name their cure. Those of the client differ in their details every time.
        kind = cause if isinstance(error, StreamerError) else type(error).__name__
        self._streak[kind] += 1
        pause = min(FIRST_PAUSE * 2.0 ** min(self._streak.total(), 10), LONGEST_PAUSE)
        if self._streak[kind] == 1:
            lost = _look_up(LOST_CONNECTION, error) or ""
            log.warning("%s%s. Resuming from the last commit in %.1f s.", lost, cause, pause)
        away = isinstance(error, Unreachable) and not isinstance(error, SignInRefused)
        if self._streak[kind] > 1 and not isinstance(error, StreamerError):
            cure = self._cure(error)
            away = cure is None
            if cure and kind not in self._explained:
                log.error("This keeps happening: %s. %s Further tries are silent.", cause, cure)
                self._explained.add(kind)
        # A restart would not bring Kafka back, so a worker that waits for it counts as healthy.
        self._failing_since = None if away else self._failing_since or now
        limit = min(STREAK_SECONDS, self.settings.stuck_after)
        self._metrics.failing = now - (self._failing_since or now) >= limit
        return pause

    def _cure(self, error: Exception) -> str | None:
        """The likely cure, or None if Kafka itself is away, in whole or in part."""
        settings = self.settings
        names = settings.input_topic, settings.alerts_topic, settings.dead_letters
        try:
            with Cluster(settings) as cluster:
                topics = cluster.topics([*names, settings.state_topic, settings.routed_topic])
                faults = broker_faults(cluster, settings)
        except (kafka_errors.KafkaError, Unreachable):
            return None
        if any(topic.offline for topic in topics.values()):
            return None
        return " ".join(faults) or _look_up(CURES, error) or "--client-log tells more."


def refuse_fatal(error: Exception) -> None:
    if cure := _look_up(FATAL, error):
        raise StreamerError(f"Kafka refuses: {line(error)}. {cure}") from None


def line(error: Exception) -> str:
    return " ".join(str(error).split()).rstrip(".")[:400]


def _look_up(cures: dict[type, str], error: Exception) -> str | None:
    for kind, cure in cures.items():
        # The client wraps many errors as text.
        if isinstance(error, kind) or kind.__name__ in str(error):
            return cure
    return None
