"""Makes Kafka clients with safe defaults. If one cannot connect, the error says why in a line."""

import io
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka import errors as kafka_errors

from streamer.bus.client import internals
from streamer.bus.client.diagnosis import SignInRefused, diagnose
from streamer.bus.client.diagnosis import Unreachable as Unreachable
from streamer.bus.tokens.cache import token_cache
from streamer.config.kafka import KafkaSettings
from streamer.config.secrets import secret
from streamer.errors import StreamerError
from streamer.network.tls import tls_context

CLIENT_LOG = logging.getLogger("kafka")
_CONNECTING = threading.Lock()  # Only one attempt at a time may read that log.


def consumer(settings: KafkaSettings, **overrides: Any) -> Any:
    """A consumer that reads only committed records. It joins no group without a `group_id`."""
    defaults = {
        "enable_auto_commit": False,
        "auto_offset_reset": "earliest",
        "isolation_level": "read_committed",
        "max_poll_records": 20_000,
        "metrics_enabled": False,
    }
    client = _connect(KafkaConsumer, settings, defaults | overrides)
    internals.mend_fetching(client)
    return client


def producer(settings: KafkaSettings, **overrides: Any) -> Any:
    defaults = {
        "batch_size": 256 << 10,
        "linger_ms": 5,
        "metrics_enabled": False,
    }
    return _connect(KafkaProducer, settings, defaults | overrides)


def admin(settings: KafkaSettings, **overrides: Any) -> Any:
    return _connect(KafkaAdminClient, settings, overrides)


def route_client_log(settings: KafkaSettings) -> None:
    """Show kafka-python's log only if `client_log` asks for it. This affects the whole process."""
    CLIENT_LOG.setLevel(logging.INFO if settings.client_log else logging.CRITICAL)
    CLIENT_LOG.propagate = settings.client_log


@contextmanager
def explained(settings: KafkaSettings) -> Iterator[None]:
    """Wrap a command in this, so that whatever Kafka raises ends it with one line."""
    route_client_log(settings)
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
        common["ssl_context"] = tls_context(settings, "ssl")
    if settings.uses_tokens:
        tokens = token_cache(settings)
        tokens.require(settings.connect_timeout)  # The client would hide why it has no token.
        common |= {"sasl_mechanism": "OAUTHBEARER", "sasl_oauth_token_provider": tokens}
    elif settings.uses_sasl:
        common["sasl_mechanism"] = settings.sasl_mechanism
        common["sasl_plain_username"] = settings.sasl_username
        common["sasl_plain_password"] = secret(settings, "sasl_password")
    network = internals.NetworkHandle()
    with _captured_log() as lines:
        try:
            return client(kafka_client=network, **common | options)
        except (kafka_errors.KafkaTimeoutError, kafka_errors.IncompatibleBrokerVersion):
            network.close()
            error = diagnose(lines.getvalue(), settings)
    if settings.uses_tokens and isinstance(error, SignInRefused):
        tokens.discard()
    raise error


@contextmanager
def _captured_log() -> Iterator[io.StringIO]:
    """When kafka-python cannot connect, only its log has the cause.

    The level is INFO meanwhile: at DEBUG a new client logs its configuration, password included.
    """
    handler = logging.StreamHandler(lines := io.StringIO())
    with _CONNECTING:
        level = CLIENT_LOG.level
        CLIENT_LOG.setLevel(logging.INFO)
        CLIENT_LOG.addHandler(handler)
        try:
            yield lines
        finally:
            CLIENT_LOG.removeHandler(handler)
            CLIENT_LOG.setLevel(level)
