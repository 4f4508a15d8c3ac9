"""The topics of a group: the user's input, and those that the service creates."""

import math
from dataclasses import dataclass
from typing import Any

from kafka import TopicPartition
from kafka import errors as kafka_errors
from kafka.admin import ConfigResource

from streamer.bus.client.connection import partition_count
from streamer.config.service import ServiceSettings
from streamer.errors import StreamerError

RECORD_BYTES = 8 << 20  # the most that one record of the service's own topics holds
HOUR_MS = 3_600_000
STATE = {
    "cleanup.policy": "compact",
    # Old checkpoints slow a restore and hold forgotten series, so they must go soon.
    "segment.bytes": 128 << 20,
    "min.cleanable.dirty.ratio": 0.2,
    "max.compaction.lag.ms": HOUR_MS,
}
# Its records are deleted once a checkpoint has passed them, and never before.
ROUTED = {"cleanup.policy": "delete", "retention.ms": -1, "retention.bytes": -1}
ROUTED_SEGMENTS = {"segment.bytes": 128 << 20, "segment.ms": HOUR_MS}


@dataclass(frozen=True)
class Topics:
    settings: ServiceSettings
    partitions: int  # of the input when the group first started: there is a detector for each
    alert_partitions: int
    dead_letter_bytes: int
    compacted: bool  # these three describe the input
    retention_seconds: float
    retention_bytes: float

    def input(self, partition: int) -> TopicPartition:
        return TopicPartition(self.settings.input_topic, partition)

    def routed(self, partition: int) -> TopicPartition:
        return TopicPartition(self.settings.routed_topic, partition)

    def state(self, partition: int) -> TopicPartition:
        return TopicPartition(self.settings.state_topic, partition)

    @property
    def checks_keys(self) -> bool:
        """Whether a record that is not keyed by its series calls for routing."""
        return self.settings.route == "auto" and self.partitions > 1

    @property
    def router_state(self) -> TopicPartition:
        return self.state(self.partitions)


def prepare(admin: Any, settings: ServiceSettings) -> Topics:
    """Create what is missing, and refuse what would break the guarantee."""
    inputs = partition_count(admin, settings.input_topic, "input_topic")
    large = {"max.message.bytes": RECORD_BYTES}
    partitions = _ensure(admin, settings.routed_topic, inputs, ROUTED | ROUTED_SEGMENTS | large)
    stores = _ensure(admin, settings.state_topic, partitions + 1, STATE | large)
    alerts = _ensure(admin, settings.alerts_topic, partitions, {})
    _ensure(admin, settings.dead_letters, 1, large)
    source, state, letters = (
        _configs(admin, topic)
        for topic in (settings.input_topic, settings.state_topic, settings.dead_letters)
    )
    if stores != partitions + 1 or inputs < partitions:
        raise StreamerError(
            f"The topics of the group {settings.group!r} do not fit {settings.input_topic!r}: it "
            f"has {inputs} partitions, {settings.routed_topic} {partitions} and "
            f"{settings.state_topic} {stores}. Use another group, or delete both to start afresh."
        )
    if state["cleanup.policy"] != "compact":
        raise StreamerError(
            f"The topic {settings.state_topic!r} would lose state. "
            "Set its cleanup.policy to compact."
        )
    compacted = "compact" in source["cleanup.policy"]
    if compacted and settings.route == "never":
        raise StreamerError(
            f"The topic {settings.input_topic!r} is compacted, so it cannot be replayed after a "
            "crash. Set route to auto, which keeps a copy."
        )
    return Topics(
        settings,
        partitions,
        alerts,
        min(int(letters["max.message.bytes"]), RECORD_BYTES),
        compacted,
        _limit(source["retention.ms"]) / 1000,
        _limit(source["retention.bytes"]),
    )


def _ensure(admin: Any, topic: str, partitions: int, configs: dict[str, Any]) -> int:
    """The topic's count of partitions, once it exists."""
    if admin.describe_topics([topic])[0]["error_code"]:
        texts = {name: str(value) for name, value in configs.items()}
        wanted = {topic: {"num_partitions": partitions, "configs": texts}}
        (result,) = admin.create_topics(wanted, raise_errors=False)["topics"]
        error = kafka_errors.for_code(result["error_code"])
        if issubclass(error, kafka_errors.RetriableError):
            raise error(topic)
        if error not in (kafka_errors.NoError, kafka_errors.TopicAlreadyExistsError):
            raise StreamerError(
                f"Cannot create the topic {topic!r}: {result['error_message'] or error.__name__} "
                "Allow that, or create it as docs/guarantees.md describes."
            )
        admin.wait_for_topics([topic])
    return partition_count(admin, topic, "group")


def _configs(admin: Any, topic: str) -> dict[str, str]:
    described = admin.describe_configs([ConfigResource("topic", topic)], config_filter="all")
    if not (configs := described["topic"][topic]):
        raise StreamerError(f"Kafka hides the settings of {topic!r}. Grant DescribeConfigs on it.")
    return {name: config["value"] for name, config in configs.items()}


def _limit(text: str) -> float:
    return math.inf if int(text) < 0 else int(text)
