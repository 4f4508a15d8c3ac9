"""Kafka clients with safe defaults, and one line on why one cannot connect."""

import logging
import ssl
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka import errors as kafka_errors

from streamer.config.kafka import KafkaSettings
from streamer.config.secrets import secret
from streamer.errors import StreamerError


class Unreachable(StreamerError):
    """No broker answered. Unlike a refusal, this may pass by itself."""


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
    (description,) = admin.describe_topics([topic])
    error = kafka_errors.for_code(description["error_code"])
    if error is kafka_errors.UnknownTopicOrPartitionError:
        raise StreamerError(f"The topic {topic!r} does not exist. Create it, or correct {setting}.")
    if error is kafka_errors.TopicAuthorizationFailedError:
        raise StreamerError(f"Kafka denies access to the topic {topic!r}. Grant Describe and Read.")
    if error is not kafka_errors.NoError:
        raise error(topic)
    return len(description["partitions"])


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
    failures = _Failures()
    log.addHandler(failures)
    try:
        return client(**common | options)
    except kafka_errors.KafkaError as error:
        raise _explain([error, *failures.errors], settings) from None
    finally:
        log.removeHandler(failures)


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


class _Failures(logging.Handler):
    """Whatever stops it connecting, kafka-python raises a timeout. It only logs the cause."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.errors: list[BaseException] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.errors += [error for error in record.args or () if isinstance(error, BaseException)]


def _explain(errors: list[BaseException], settings: KafkaSettings) -> StreamerError:
    kafka = f"Kafka at {settings.bootstrap_servers}"
    return Unreachable(f"Cannot reach {kafka}: {errors[-1]}")
