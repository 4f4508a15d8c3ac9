"""Reading the committed alerts as they come, outside any consumer group."""

import logging
import time
from contextlib import suppress
from typing import Any, NamedTuple, Self

from kafka import TopicPartition

from streamer.bus.client import connection, internals
from streamer.bus.client.cluster import Cluster
from streamer.config.kafka import KafkaSettings
from streamer.config.secrets import secret
from streamer.errors import StreamerError
from streamer.events import Alert
from streamer.formats.encoder import read_alert

log = logging.getLogger(__name__)
METADATA_SECONDS = 2  # how soon a new partition, or a replaced topic, is noticed
PATIENCE_SECONDS = 3 * METADATA_SECONDS  # without an answer, after which Kafka counts as lost


class Published(NamedTuple):
    alert: Alert
    time: float  # of the Kafka record, in epoch seconds


class Follower:
    """Follows the alerts topic, starting with what was published in the `last` seconds."""

    def __init__(self, settings: KafkaSettings, last: float) -> None:
        self._settings, self._topic = settings, settings.alerts_topic
        self.connected = True  # False while Kafka is away, or refuses the sign-in.
        with Cluster(settings) as cluster:
            cure = "`streamer run` creates it. Start that first"
            self._id, count, *_ = cluster.require(self._topic, "alerts_topic", cure)
            self.cluster: str = cluster.ask(lambda: cluster.admin.describe_cluster())["cluster_id"]
        self._deleted = False
        self._consumer = connection.consumer(settings, metadata_max_age_ms=METADATA_SECONDS * 1000)
        partitions = self._assign(count)
        self._backlog: dict[Any, int] = self._consumer.end_offsets(partitions)
        since = int(max(time.time() - last, 0) * 1000)
        starts = self._consumer.offsets_for_times(dict.fromkeys(partitions, since))
        for partition, start in starts.items():
            self._consumer.seek(partition, start.offset if start else self._backlog[partition])

    @property
    def caught_up(self) -> bool:
        """True once it has read all that was there when it started."""
        return not self._backlog

    def poll(self, seconds: float = 0.2) -> list[Published]:
        polled = self._consumer.poll(timeout_ms=seconds * 1000)
        alerts, faults = [], []
        for records in polled.values():
            for record in records:
                try:
                    alerts.append(
                        Published(read_alert(record.value or b""), record.timestamp / 1e3)
                    )
                except StreamerError:
                    faults.append(f"partition {record.partition}, offset {record.offset}")
        if faults:
            log.warning(
                "Passed over %d records that are not alerts, from %s.", len(faults), faults[0]
            )
        self._backlog = {
            partition: end
            for partition, end in self._backlog.items()
            if (self._consumer.position(partition, timeout_ms=0) or 0) < end
        }
        self._follow_changes()
        self._watch_connection()
        return alerts

    def _watch_connection(self) -> None:
        """The client keeps trying by itself, but it reports nothing and keeps its old password."""
        connected = internals.metadata_age(self._consumer) < PATIENCE_SECONDS
        if connected != self.connected:
            self.connected = connected
            if connected:
                log.info("Kafka answers again.")
            else:
                log.warning(
                    "Kafka at %s is away, or refuses the sign-in, so no new alerts arrive. This "
                    "keeps trying. `streamer check` names the cause.",
                    self._settings.bootstrap_servers,
                )
        if not connected and self._settings.sasl_password_file:
            with suppress(StreamerError):  # The file may be missing while it is replaced.
                internals.set_password(self._consumer, secret(self._settings, "sasl_password"))

    def _follow_changes(self) -> None:
        topic_id, count = internals.known_topic(self._consumer, self._topic)
        if not count:
            if not self._deleted:
                log.warning("The topic %s was deleted. Waiting for it to return.", self._topic)
            self._deleted, self._backlog = True, {}
            return
        self._deleted = False
        if topic_id and str(topic_id) != self._id:
            log.warning("The topic %s was created again. Reading it from its start.", self._topic)
            self._id, self._backlog = str(topic_id), {}
            for partition in self._assign(count):
                self._consumer.seek(partition, 0)
        elif count > len(self._consumer.assignment()):
            self._assign(count)

    def _assign(self, count: int) -> list[Any]:
        partitions = [TopicPartition(self._topic, number) for number in range(count)]
        self._consumer.assign(partitions)
        return partitions

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._consumer.close(timeout_ms=1000)
