"""The topics of a group: the user's input, and those that the service creates."""

import logging
import math
from collections.abc import Container, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from kafka import TopicPartition
from kafka import errors as kafka_errors

from streamer.bus.client.cluster import Cluster, TopicChanged, TopicInfo
from streamer.bus.client.positions import Position
from streamer.bus.client.transaction import BATCH_BYTES, RECORD_BYTES, REQUEST_BYTES
from streamer.config.service import ServiceSettings
from streamer.errors import StreamerError

log = logging.getLogger(__name__)
HOUR_MS = 3_600_000
HEADROOM = 16 << 10  # for the framing of a request, and for a dead letter's own headers
CHUNK_BYTES = (512 << 10) + HEADROOM  # the largest record of a checkpoint, or of routed events


class TopicPlan(NamedTuple):
    """How a topic is created. A managed service may refuse any of the `wanted` settings."""

    partitions: int
    needed: dict[str, Any]
    wanted: dict[str, Any]


@dataclass(frozen=True)
class Topics:
    settings: ServiceSettings
    found: dict[str, TopicInfo]
    partitions: int  # of the input when the group first started: there is a detector for each
    compacted: bool  # the input
    retention_seconds: float  # these two are the least of the topics that a replay reads
    retention_bytes: float
    dead_letter_bytes: int
    batch_bytes: int  # that every topic takes
    request_bytes: int

    def input(self, partition: int) -> TopicPartition:
        return TopicPartition(self.settings.input_topic, partition)

    def routed(self, partition: int) -> TopicPartition:
        return TopicPartition(self.settings.routed_topic, partition)

    def state(self, partition: int) -> TopicPartition:
        return TopicPartition(self.settings.state_topic, partition)

    def position(self, partition: TopicPartition, offset: int) -> Position:
        """That offset, in the topic as it is today."""
        return Position(offset, self.found[partition.topic].id)

    def expect(self, names: Iterable[str], found: dict[str, TopicInfo]) -> None:
        """Raise TopicChanged unless these topics are still those that the worker began with."""
        for name in names:
            if name not in found or found[name].id != self.found[name].id:
                raise TopicChanged(name, replaced=name in found)

    @property
    def alert_partitions(self) -> int:
        return self.found[self.settings.alerts_topic].partitions

    @property
    def checks_keys(self) -> bool:
        """True if a series that may be in several partitions calls for routing."""
        return self.settings.route == "auto" and self.partitions > 1

    @property
    def router_state(self) -> TopicPartition:
        return self.state(self.partitions)


def prepare(cluster: Cluster, settings: ServiceSettings, *, create: bool = True) -> Topics:
    """Create what is missing, and refuse what would break the guarantee.

    Without `create`, the broker only says whether it would create the missing topics.
    """
    source = cluster.require(settings.input_topic, "input_topic")
    found = {settings.input_topic: source} | cluster.topics(_plans(settings, 1))
    partitions = _detectors(settings, source, found)
    configs = {topic: cluster.topic_configs(topic) for topic in found}
    for topic, plan in _plans(settings, partitions).items():
        if topic not in found:
            configs[topic] = _create(cluster, topic, plan, validate_only=not create)
            if create:
                found[topic] = _await(cluster, topic)
                configs[topic] |= cluster.topic_configs(topic)
    stores = found[settings.state_topic].partitions if settings.state_topic in found else None
    if stores not in (None, partitions + 1):
        raise StreamerError(
            f"The topics of the group {settings.group!r} do not fit each other: "
            f"{settings.state_topic} has {stores} partitions, and needs {partitions + 1}. "
            f"Use another group, or delete it and {settings.routed_topic} to start afresh."
        )
    if source.partitions < partitions:
        raise StreamerError(
            f"The topic {settings.input_topic!r} has {source.partitions} partitions, but the group "
            f"{settings.group!r} has state for {partitions}. Add partitions, or use another group."
        )
    _check_cleanup(settings, configs, found)
    request = _request_limit(cluster, configs[settings.input_topic])
    sizes = {
        topic: int(min(_limit(own, "max.message.bytes"), request, RECORD_BYTES))
        for topic, own in configs.items()
        if topic != settings.input_topic
    }
    _check_sizes(settings, sizes, request)
    replayed = configs[settings.input_topic], configs[settings.routed_topic]
    return Topics(
        settings,
        found,
        partitions,
        compacted=_compacts(configs[settings.input_topic]),
        retention_seconds=min(_limit(each, "retention.ms") for each in replayed) / 1000,
        retention_bytes=min(_limit(each, "retention.bytes") for each in replayed),
        dead_letter_bytes=sizes[settings.dead_letters] - HEADROOM,
        batch_bytes=min(BATCH_BYTES, *sizes.values()),
        request_bytes=int(min(request, REQUEST_BYTES)) - HEADROOM,
    )


def prepare_inboxes(cluster: Cluster, settings: ServiceSettings) -> TopicInfo:
    """Describe the routed topic. It is created if need be, so that commands can wait there."""
    topic = settings.routed_topic
    found = cluster.topics([topic, settings.state_topic])
    if topic not in found:
        source = cluster.require(settings.input_topic, "input_topic")
        plan = _plans(settings, _detectors(settings, source, found))[topic]
        _create(cluster, topic, plan, validate_only=False)
    return found.get(topic) or _await(cluster, topic)


def _detectors(settings: ServiceSettings, source: TopicInfo, found: dict[str, TopicInfo]) -> int:
    """A group keeps the number of detectors that it started with."""
    if settings.routed_topic in found:
        return found[settings.routed_topic].partitions
    if settings.state_topic in found:
        return max(1, found[settings.state_topic].partitions - 1)
    return source.partitions


def _plans(settings: ServiceSettings, partitions: int) -> dict[str, TopicPlan]:
    large = {"max.message.bytes": RECORD_BYTES}
    small_segments = {"segment.bytes": 128 << 20}
    # Old checkpoints slow a restore and hold forgotten series, so they should go soon.
    state = {"min.cleanable.dirty.ratio": 0.2, "max.compaction.lag.ms": HOUR_MS}
    uncompacted = {"cleanup.policy": "delete"}
    # The workers delete routed records once a checkpoint has passed them.
    routed = {"retention.ms": -1, "retention.bytes": -1, "segment.ms": HOUR_MS}
    return {
        settings.routed_topic: TopicPlan(
            partitions, {}, uncompacted | routed | small_segments | large
        ),
        settings.state_topic: TopicPlan(
            partitions + 1, {"cleanup.policy": "compact"}, state | small_segments | large
        ),
        settings.alerts_topic: TopicPlan(partitions, {}, {}),
        settings.dead_letters: TopicPlan(1, {}, uncompacted | large),
    }


def _create(cluster: Cluster, topic: str, plan: TopicPlan, validate_only: bool) -> dict[str, str]:
    """Create the topic with those of the wanted settings that the broker allows. Returns them."""

    def refusal(wanted: dict[str, Any], validate_only: bool) -> str | None:
        request = {topic: {"num_partitions": plan.partitions, "configs": texts(wanted)}}
        (result,) = cluster.admin.create_topics(
            request, validate_only=validate_only, raise_errors=False
        )["topics"]
        error = kafka_errors.for_code(result["error_code"])
        if issubclass(error, kafka_errors.RetriableError):
            raise error(topic)
        if error in (kafka_errors.NoError, kafka_errors.TopicAlreadyExistsError):
            return None
        return str(result["error_message"] or error.__name__).rstrip(".")

    def texts(wanted: dict[str, Any]) -> dict[str, str]:
        return {name: str(value) for name, value in (plan.needed | wanted).items()}

    def attempt(wanted: dict[str, Any], validate_only: bool) -> str | None:
        return cluster.ask(lambda: refusal(wanted, validate_only))

    if not attempt(plan.wanted, validate_only):
        return texts(plan.wanted)
    allowed: dict[str, Any] = {}
    for name, value in plan.wanted.items():
        if not attempt(allowed | {name: value}, validate_only=True):
            allowed[name] = value
    if cause := attempt(allowed, validate_only):
        raise StreamerError(
            f"Cannot create the topic {topic!r}: {cause}. "
            "Allow that, or create it as docs/guarantees.md describes."
        )
    refused = ", ".join(name for name in plan.wanted if name not in allowed)
    log.info("Kafka refuses %s for the topic %s, which does without.", refused, topic)
    return texts(allowed)


def _await(cluster: Cluster, topic: str) -> TopicInfo:
    """Brokers learn of a new topic one after another."""

    def question() -> TopicInfo:
        cluster.admin.wait_for_topics([topic])
        if not (found := cluster.topics_once([topic])):
            raise kafka_errors.UnknownTopicOrPartitionError(topic)
        return found[topic]

    return cluster.ask(question)


def _check_cleanup(
    settings: ServiceSettings, configs: dict[str, dict[str, str]], found: Container[str]
) -> None:
    for topic in (settings.input_topic, settings.state_topic, settings.dead_letters):
        if topic in found and not configs[topic]:
            raise StreamerError(
                f"Kafka hides the settings of {topic!r}. Grant DescribeConfigs on it."
            )
    if configs[settings.state_topic].get("cleanup.policy") != "compact":
        raise StreamerError(
            f"The topic {settings.state_topic!r} would lose state. "
            "Set its cleanup.policy to compact."
        )
    for topic in (settings.dead_letters, settings.routed_topic):
        if _compacts(configs[topic]):
            raise StreamerError(
                f"The topic {topic!r} is compacted, so it would drop records that share a key and "
                "refuse those without one. Set its cleanup.policy to delete."
            )
    if _compacts(configs[settings.input_topic]) and settings.route == "never":
        raise StreamerError(
            f"The topic {settings.input_topic!r} is compacted, so it cannot be replayed after a "
            "crash. Set route to auto, which keeps a copy."
        )


def _check_sizes(settings: ServiceSettings, sizes: dict[str, int], request: float) -> None:
    if request < CHUNK_BYTES:
        raise StreamerError(
            f"Kafka takes requests of {request:,} bytes at most, which is too little for a "
            f"checkpoint. Raise the brokers' socket.request.max.bytes to {CHUNK_BYTES:,} or more."
        )
    needed = {
        settings.state_topic: CHUNK_BYTES,
        settings.routed_topic: CHUNK_BYTES,
        settings.dead_letters: HEADROOM,
    }
    for topic, size in needed.items():
        if sizes[topic] < size:
            raise StreamerError(
                f"The topic {topic!r} takes records of {sizes[topic]:,} bytes at most. "
                f"Raise its max.message.bytes to {size:,} or more."
            )


def _request_limit(cluster: Cluster, source: dict[str, str]) -> float:
    """The largest request that the brokers take. They hang up on a larger one, without a word."""
    if "socket.request.max.bytes" in (broker := cluster.broker_configs()):
        return _limit(broker, "socket.request.max.bytes")
    # Managed services hide it. A topic that allows more than Kafka's default suggests its size.
    allowed = int(source.get("max.message.bytes", 0))
    return allowed if allowed > 2 * REQUEST_BYTES else REQUEST_BYTES


def _compacts(configs: dict[str, str]) -> bool:
    return "compact" in configs.get("cleanup.policy", "")


def _limit(configs: dict[str, str], name: str) -> float:
    limit = int(configs.get(name, -1))
    return math.inf if limit < 0 else limit
