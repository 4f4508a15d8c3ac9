"""Gets a token by OAuth 2's client credentials grant (RFC 6749, section 4.4)."""

import re
from contextlib import suppress
from typing import Annotated
from urllib.parse import quote_plus, urlencode

import msgspec

from streamer.bus.client.diagnosis import SignInRefused, Unreachable
from streamer.config.kafka import KafkaSettings
from streamer.config.secrets import secret
from streamer.errors import StreamerError
from streamer.network import web
from streamer.network.tls import tls_context

# Only these words of a refusal are repeated, because the rest of it could quote the secret.
STANDARD_ERROR = re.compile(
    rb"invalid_(request|client|grant|scope)|unauthorized_client|unsupported_grant_type"
)


class _Grant(msgspec.Struct):
    access_token: Annotated[str, msgspec.Meta(pattern=r"^[!-~]+\Z")]
    expires_in: float | None = None


def request_token(settings: KafkaSettings) -> tuple[str, float]:
    """A token, and the seconds for which it is valid."""
    endpoint = f"token endpoint at {settings.oauth_token_url}"
    try:
        status, body = _post(settings)
    except web.NoAnswer as error:
        advice = error.advice(endpoint, "oauth_token_url", "oauth_ca_file")
        raise (StreamerError if error.untrusted else Unreachable)(advice) from None
    if status == 200:
        with suppress(ValueError, RecursionError):
            grant = msgspec.json.decode(body, type=_Grant, strict=False)  # Some quote the number.
            return grant.access_token, grant.expires_in or 60.0
    if status == 429 or status >= 500:
        raise Unreachable(f"The {endpoint} is failing or overloaded ({status}). See its log.")
    if status in (400, 401, 403):
        cause = named[0].decode() if (named := STANDARD_ERROR.search(body)) else status
        raise SignInRefused(
            f"The {endpoint} refused the client {settings.sasl_username!r} ({cause}). "
            "Check sasl_username, the secret in sasl_password, and oauth_scope."
        )
    raise SignInRefused(f"The {endpoint} answered {status} with no token. Check oauth_token_url.")


def _post(settings: KafkaSettings) -> web.Reply:
    assert settings.oauth_token_url and settings.sasl_username
    form = {"grant_type": "client_credentials"}
    form |= {"scope": settings.oauth_scope} if settings.oauth_scope else {}
    client = settings.sasl_username, secret(settings, "sasl_password") or ""
    tls = tls_context(settings, "oauth")
    # The standard wants the id and the secret form-encoded, but many servers take them only as
    # they are, which is how Kafka's own clients send them. For most secrets the two are the same.
    for spelling in dict.fromkeys([client, tuple(map(quote_plus, client))]):
        headers = {"Authorization": web.basic(*spelling), "Accept": "application/json"}
        reply = web.request(settings.oauth_token_url, headers, tls, urlencode(form).encode())
        if reply.status not in (400, 401):
            break
    return reply
