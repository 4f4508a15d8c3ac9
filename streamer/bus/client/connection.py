"""Kafka clients with safe defaults, and one line on why one cannot connect."""

import logging
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka import errors as kafka_errors
from kafka.net.compat import KafkaNetClient

from streamer.bus.client.diagnosis import Unreachable as Unreachable
from streamer.bus.client.diagnosis import diagnose
from streamer.config.kafka import KafkaSettings
from streamer.config.secrets import secret
from streamer.errors import StreamerError


def consumer(settings: KafkaSettings, **overrides: Any) -> Any:
    """It reads only what was committed, and joins no group unless given a `group_id`."""
    defaults = {
        "enable_auto_commit": False,
        "auto_offset_reset": "earliest",
        "isolation_level": "read_committed",
        "allow_auto_create_topics": False,
        "max_poll_records": 20_000,
        "metrics_enabled": False,
    }
    return _connect(KafkaConsumer, settings, defaults | overrides)


def producer(settings: KafkaSettings, **overrides: Any) -> Any:
    defaults = {
        "allow_auto_create_topics": False,
        "batch_size": 256 << 10,
        "linger_ms": 5,
        "metrics_enabled": False,
    }
    return _connect(KafkaProducer, settings, defaults | overrides)


def admin(settings: KafkaSettings, **overrides: Any) -> Any:
    return _connect(KafkaAdminClient, settings, overrides)


def partition_count(admin: Any, topic: str, setting: str) -> int:
    """Of a topic that must exist. `setting` is the one that names it."""
    try:
        (description,) = admin.describe_topics([topic])
    except kafka_errors.RetriableError:
        brokers = ", ".join(f"{node.host}:{node.port}" for node in admin._manager.cluster.brokers())
        raise Unreachable(
            f"Kafka gave its brokers' addresses as {brokers}, but none answers there. "
            "Check that they are up, and their advertised.listeners."
        ) from None
    error = kafka_errors.for_code(description["error_code"])
    if error is kafka_errors.UnknownTopicOrPartitionError:
        raise StreamerError(f"The topic {topic!r} does not exist. Create it, or correct {setting}.")
    if error is kafka_errors.TopicAuthorizationFailedError:
        raise StreamerError(f"Kafka denies access to the topic {topic!r}. Grant Describe and Read.")
    if error is not kafka_errors.NoError:
        raise error(topic)
    return len(description["partitions"])


@contextmanager
def explained() -> Iterator[None]:
    """Turn what Kafka raises into one line, for a command that does not try again."""
    try:
        yield
    except kafka_errors.AuthorizationError as error:
        raise StreamerError(f"Kafka denies access: {error}. Grant it in the ACLs.") from None
    except kafka_errors.KafkaError as error:
        raise StreamerError(f"Kafka failed: {error}. --client-log tells more.") from None


def _connect(client: Any, settings: KafkaSettings, options: dict[str, Any]) -> Any:
    common = {
        "bootstrap_servers": settings.servers,
        "bootstrap_timeout_ms": settings.connect_timeout * 1000,
        "client_id": "streamer",
        "reconnect_backoff_max_ms": 5000,
        "security_protocol": settings.security_protocol,
    }
    if settings.uses_tls:
        common["ssl_context"] = _tls(settings)
    if settings.uses_sasl:
        common["sasl_mechanism"] = settings.sasl_mechanism
        common["sasl_plain_username"] = settings.sasl_username
        common["sasl_plain_password"] = secret(settings, "sasl_password")
    log = logging.getLogger("kafka")
    log.setLevel(logging.INFO)  # at DEBUG it prints its configuration, password included
    log.propagate = settings.client_log
    attempt = _Attempt()
    log.addHandler(attempt)
    try:
        return client(kafka_client=attempt.open, **common | options)
    except (kafka_errors.KafkaTimeoutError, kafka_errors.IncompatibleBrokerVersion):
        attempt.network.close()
        raise diagnose(attempt.log, settings) from None
    finally:
        log.removeHandler(attempt)


def _tls(settings: KafkaSettings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.ssl_ca_file)
    except OSError as error:
        raise StreamerError(
            f"Cannot load ssl_ca_file: {error.strerror}. Give the path of a PEM file."
        ) from None
    if settings.ssl_certificate_file:
        # Given no password at all, OpenSSL would prompt for one.
        password = secret(settings, "ssl_key_password") or ""
        try:
            context.load_cert_chain(settings.ssl_certificate_file, settings.ssl_key_file, password)
        except OSError as error:
            raise StreamerError(
                f"Cannot load the client's certificate and key: {error.strerror}. "
                "Check ssl_certificate_file and ssl_key_file (both PEM), and ssl_key_password."
            ) from None
    return context


class _Attempt(logging.Handler):
    """When kafka-python cannot connect, it only logs the cause, and leaves its thread running."""

    def __init__(self) -> None:
        super().__init__()
        self.log = ""

    def open(self, **options: Any) -> Any:
        self.network = KafkaNetClient(**options)
        return self.network

    def emit(self, record: logging.LogRecord) -> None:
        self.log += record.getMessage() + "\n"
