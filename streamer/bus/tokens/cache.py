"""Keeps one token for all the Kafka clients of a process, and renews it at half its life."""

import logging
import math
import threading
import time
from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

from kafka.errors import KafkaConnectionError
from kafka.net.sasl.oauth import AbstractTokenProvider

from streamer.bus.client.diagnosis import Unreachable
from streamer.bus.tokens.aws import sign_token
from streamer.bus.tokens.oauth import request_token
from streamer.config.fields import fields
from streamer.config.kafka import KafkaSettings
from streamer.errors import StreamerError

log = logging.getLogger(__name__)
# A client asks on the thread that also sends its heartbeats, so it cannot wait long for a token.
CLIENT_WAIT_SECONDS = 1.0
RETRY_SECONDS = 1.0


class _Token(NamedTuple):
    text: str = ""
    renew_at: float = -math.inf  # on the monotonic clock
    expires_at: float = -math.inf


class TokenCache(AbstractTokenProvider):  # type: ignore[misc]
    """A client asks for a token at each connection, and again before the broker ends a session."""

    def __init__(self, fetch: Callable[[], tuple[str, float]], extensions: dict[str, str]) -> None:
        self._fetch, self._extensions = fetch, extensions
        self._token = _Token()
        self._failure: StreamerError | None = None  # of the latest attempt
        self._retry_at = -math.inf
        self._lock = threading.Lock()
        self._renewal = threading.Thread()

    def require(self, seconds: float) -> str:
        """A valid token, or else StreamerError. While a renewal fails, the old token is used."""
        if time.monotonic() >= self._token.renew_at:
            with self._lock:
                if not self._renewal.is_alive() and time.monotonic() >= self._retry_at:
                    self._renewal = threading.Thread(target=self._renew, daemon=True)
                    self._renewal.start()
                renewal = self._renewal
            usable = time.monotonic() < self._token.expires_at
            renewal.join(CLIENT_WAIT_SECONDS if usable else seconds)
        if time.monotonic() < (token := self._token).expires_at:
            return token.text
        raise self._failure or Unreachable(
            f"No token for Kafka came within {seconds:g} s. "
            "Check the server that issues it, or raise connect_timeout."
        )

    def discard(self) -> None:
        """Forget a token that a broker has refused. It may have been revoked."""
        self._token = _Token()

    def token(self) -> str:
        try:
            return self.require(CLIENT_WAIT_SECONDS)
        except StreamerError as error:
            raise KafkaConnectionError(str(error)) from None  # The client then connects again.

    def extensions(self) -> dict[str, str]:
        return self._extensions

    def _renew(self) -> None:
        started = time.monotonic()
        try:
            text, seconds = self._fetch()
        except StreamerError as error:
            repeated = str(error) == str(self._failure)
            self._failure, self._retry_at = error, time.monotonic() + RETRY_SECONDS
            # Without an earlier token, the caller reports the error.
            if self._token.text and not repeated:
                log.warning("Cannot renew the token for Kafka. %s", error)
        else:
            if self._token.text and self._failure:
                log.info("The token for Kafka is renewed.")
            self._token, self._failure = (
                _Token(text, started + seconds / 2, started + seconds),
                None,
            )


def token_cache(settings: KafkaSettings) -> TokenCache:
    own = {name: getattr(settings, name) for name in fields(KafkaSettings)}
    return _shared(KafkaSettings(**own))  # A command's other settings may not be hashable.


@lru_cache(maxsize=8)
def _shared(settings: KafkaSettings) -> TokenCache:
    fetch = sign_token if settings.sasl_mechanism == "AWS_MSK_IAM" else request_token
    extensions = dict(pair.split("=", 1) for pair in settings.oauth_extensions)
    return TokenCache(partial(fetch, settings), extensions)
