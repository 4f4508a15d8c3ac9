"""Questions to the brokers about topics, offsets and groups, asked again if a connection fails."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self, TypeVar

from kafka import TopicPartition
from kafka import errors as kafka_errors
from kafka.admin import ConfigResource, OffsetSpec
from kafka.protocol.consumer import ListOffsetsRequest, OffsetForLeaderEpochRequest

from streamer.bus.client import connection, internals
from streamer.bus.client.connection import Unreachable
from streamer.config.kafka import KafkaSettings
from streamer.errors import StreamerError

Answer = TypeVar("Answer")
REQUEST_SECONDS = 10.0
# The client raises the second when a partition's leader is not among the brokers that it knows.
PASSING = kafka_errors.RetriableError, kafka_errors.UnknownBrokerIdError


class Bound(NamedTuple):
    """An offset that every partition has, as Kafka's ListOffsets request names it."""

    spec: int
    isolation_level: int


FIRST = Bound(OffsetSpec.EARLIEST, 0)
END = Bound(OffsetSpec.LATEST, 0)  # the high watermark
STABLE_END = Bound(OffsetSpec.LATEST, 1)  # where the oldest open transaction starts, if any


class TopicInfo(NamedTuple):
    id: str  # which differs once the topic has been deleted and created again
    partitions: int
    rights: frozenset[str]  # the client's own, such as READ; empty if the broker does not say
    offline: bool  # True if any partition has no leader


class MissingTopic(StreamerError):
    """A topic that only the user can create does not exist."""


class TopicChanged(kafka_errors.KafkaError):  # type: ignore[misc]
    """A topic has been deleted, and perhaps created again, since the worker started."""

    def __init__(self, topic: str, replaced: bool) -> None:
        super().__init__()
        self.topic, self.replaced = topic, replaced

    def __str__(self) -> str:
        return f"The topic {self.topic!r} was deleted{' and created again' * self.replaced}"


class Cluster:
    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._leaders: dict[TopicPartition, int] = {}
        self.admin = self._connect()

    def ask(self, question: Callable[[], Answer]) -> Answer:
        """Repeat the question for up to `connect_timeout`, while it fails for a passing cause."""
        deadline = None
        while True:
            try:
                return question()
            except PASSING as error:
                deadline = deadline or time.monotonic() + self._settings.connect_timeout
                if time.monotonic() >= deadline:
                    raise self._explain(error) from None
            time.sleep(0.1)
            # The admin client never forgets a coordinator, even once that has moved.
            self.admin.close()
            self.admin = self._connect()
            self._leaders.clear()

    def topics(self, names: Iterable[str]) -> dict[str, TopicInfo]:
        """Describe those of the topics that exist."""
        wanted = list(names)
        return self.ask(lambda: self.topics_once(wanted))

    def topics_once(self, names: Iterable[str]) -> dict[str, TopicInfo]:
        """Like `topics`, but the first failure is raised."""
        found = {}
        for topic in self.admin.describe_topics(list(names)):
            name, error = topic["name"], kafka_errors.for_code(topic["error_code"])
            if error is kafka_errors.UnknownTopicOrPartitionError:
                continue
            if error is not kafka_errors.NoError:
                raise error(name)
            leaders = {
                TopicPartition(name, partition["partition_index"]): partition["leader_id"]
                for partition in topic["partitions"]
            }
            self._leaders |= leaders
            rights = frozenset(topic.get("authorized_operations") or ())
            offline = min(leaders.values(), default=-1) < 0
            found[name] = TopicInfo(str(topic["topic_id"]), len(leaders), rights, offline)
        return found

    def require(self, topic: str, setting: str, cure: str = "Create it") -> TopicInfo:
        """Describe a topic that must exist. `setting` is the one that names it."""
        try:
            return self.topics([topic])[topic]
        except KeyError:
            raise MissingTopic(
                f"The topic {topic!r} does not exist. {cure}, or correct {setting}."
            ) from None
        except kafka_errors.TopicAuthorizationFailedError:
            raise StreamerError(
                f"Kafka denies access to the topic {topic!r}. Grant Describe and Read."
            ) from None

    def topic_configs(self, topic: str) -> dict[str, str]:
        """The topic's settings, or none if the client may not see them."""
        return self.ask(lambda: self._configs("topic", topic))

    def broker_configs(self) -> dict[str, str]:
        """One broker's settings, or none if the client may not see them."""
        broker = str(self.brokers()[0])
        try:
            return self._configs("broker", broker)
        except kafka_errors.KafkaError:  # a managed service may not even answer
            return {}

    def brokers(self) -> list[int]:
        described = self.ask(lambda: self.admin.describe_cluster())
        return [each["broker_id"] for each in described["brokers"] if not each.get("is_fenced")]

    def offset(self, partition: TopicPartition, bound: Bound) -> int:
        return self.offsets([partition], bound)[partition]

    def offsets(self, partitions: list[TopicPartition], bound: Bound) -> dict[TopicPartition, int]:
        return self.ask(lambda: self.offsets_once(partitions, bound, REQUEST_SECONDS))

    def offsets_once(
        self, partitions: list[TopicPartition], bound: Bound, seconds: float
    ) -> dict[TopicPartition, int]:
        """Like `offsets`, but the first failure is raised."""
        entry = ListOffsetsRequest.ListOffsetsTopic.ListOffsetsPartition
        asked: dict[int, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
        for partition in partitions:
            wanted = entry(partition_index=partition.partition, timestamp=bound.spec)
            asked[self._leader(partition)][partition.topic].append(wanted)
        requests = {
            broker: ListOffsetsRequest(
                isolation_level=bound.isolation_level, topics=list(topics.items()), min_version=2
            )
            for broker, topics in asked.items()
        }
        try:
            return {
                TopicPartition(topic.name, answer.partition_index): _sound(answer).offset
                for response in internals.send(self.admin, requests, seconds)
                for topic in response.topics
                for answer in topic.partitions
            }
        except PASSING:
            self._leaders.clear()  # since one may have moved
            raise

    def end_of_epoch(self, partition: TopicPartition, epoch: int) -> int:
        """The offset after the last record that today's log has from leaders up to this epoch.

        Whoever has read further in that epoch has read records that were truncated (KIP-320).
        Where the epoch is unknown, this is the end of the log.
        """
        entry = OffsetForLeaderEpochRequest.OffsetForLeaderTopic.OffsetForLeaderPartition
        wanted = entry(partition=partition.partition, current_leader_epoch=-1, leader_epoch=epoch)
        request = OffsetForLeaderEpochRequest(replica_id=-1, topics=[(partition.topic, [wanted])])

        def question() -> int:
            requests = {self._leader(partition): request}
            (response,) = internals.send(self.admin, requests, REQUEST_SECONDS)
            return int(_sound(response.topics[0].partitions[0]).end_offset)

        with contextlib.suppress(kafka_errors.UnsupportedVersionError):
            if epoch >= 0 and (end := self.ask(question)) >= 0:
                return end
        return self.offset(partition, END)

    def group(self, group: str) -> dict[str, Any]:
        """Describe a consumer group. One that does not exist has no members."""

        def question() -> dict[str, Any]:
            described: dict[str, Any] = self.admin.describe_groups([group])[group]
            # The client reports an error only as text, beside an empty list of members.
            error = described["error"]
            if error and kafka_errors.GroupAuthorizationFailedError.__name__ in error:
                raise kafka_errors.GroupAuthorizationFailedError(group)
            if error and kafka_errors.GroupIdNotFoundError.__name__ not in error:
                raise kafka_errors.RetriableError(error)
            return described

        return self.ask(question)

    def group_offsets(self, group: str) -> dict[TopicPartition, Any]:
        """What the group has committed, without waiting for open transactions."""
        return dict(self.ask(lambda: self.admin.list_group_offsets(group)[group]))

    def close(self) -> None:
        self.admin.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _connect(self) -> Any:
        return connection.admin(self._settings, request_timeout_ms=int(REQUEST_SECONDS * 1000))

    def _leader(self, partition: TopicPartition) -> int:
        if partition not in self._leaders and not self.topics_once([partition.topic]):
            raise TopicChanged(partition.topic, replaced=False)
        if self._leaders.get(partition, -1) < 0:
            self._leaders.pop(partition, None)
            raise kafka_errors.LeaderNotAvailableError(label(partition))
        return self._leaders[partition]

    def _configs(self, kind: str, name: str) -> dict[str, str]:
        resources = [ConfigResource(kind, name)]
        described = self.admin.describe_configs(resources, config_filter="all")
        configs = described.get(kind, {}).get(name, {})
        return {key: each["value"] for key, each in configs.items() if each["value"] is not None}

    def _explain(self, error: Exception) -> Exception:
        """A new client has just reached the bootstrap address, so that one is not at fault."""
        if isinstance(error, kafka_errors.KafkaConnectionError | kafka_errors.NodeNotReadyError):
            return Unreachable(
                f"Kafka answers at {self._settings.bootstrap_servers}, but not at an address that "
                "its brokers advertise. Check that they are up, and their advertised.listeners."
            )
        return error


def label(partition: TopicPartition) -> str:
    """A partition as messages name it."""
    return f"{partition.topic}[{partition.partition}]"


def _sound(answer: Any) -> Any:
    if answer.error_code:
        raise kafka_errors.for_code(answer.error_code)()
    return answer
