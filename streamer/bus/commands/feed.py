"""Producing ready-made records to the input topic."""

import contextlib
from collections.abc import Iterable, Sequence

from kafka.errors import KafkaError, TopicAlreadyExistsError

from streamer.bus.client import connection
from streamer.config.kafka import KafkaSettings
from streamer.errors import StreamerError

PARTITIONS = 4


def feed(settings: KafkaSettings, groups: Iterable[Sequence[tuple[bytes, bytes]]]) -> int:
    """Send each group of (key, value) as it comes, and return how many records Kafka took."""
    topic, sent = settings.input_topic, 0
    try:
        _create(settings)
        with contextlib.closing(connection.producer(settings)) as producer:
            for group in groups:
                for future in [producer.send(topic, key=key, value=value) for key, value in group]:
                    future.get()
                sent += len(group)
    except KafkaError as error:
        raise StreamerError(
            f"Cannot write to the topic {topic!r}: {error}. "
            "Check that the broker is up, and lets this user create the topic and write to it."
        ) from None
    return sent


def _create(settings: KafkaSettings) -> None:
    with contextlib.closing(connection.admin(settings)) as admin:
        if settings.input_topic not in admin.list_topics():
            with contextlib.suppress(TopicAlreadyExistsError):  # another was quicker
                topics = {settings.input_topic: {"num_partitions": PARTITIONS}}
                admin.create_topics(topics, wait_for_metadata=True)
