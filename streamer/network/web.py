"""HTTP requests that carry a secret."""

import base64
import ssl
import urllib.error
import urllib.request
from http.client import HTTPException
from typing import NamedTuple

TIMEOUT_SECONDS = 10.0
MAX_ANSWER_BYTES = 16 << 20


class NoAnswer(Exception):
    """The text gives the cause. `untrusted` is True if that is the server's certificate."""

    def __init__(self, cause: str, *, untrusted: bool = False) -> None:
        super().__init__(cause)
        self.untrusted = untrusted

    def advice(self, server: str, url_setting: str, ca_setting: str) -> str:
        """The cause and the cure, in terms of the settings for this server."""
        if self.untrusted:
            return (
                f"Cannot trust the certificate of the {server}: {self}. "
                f"Set {ca_setting} to its authority, and use a host name that it lists."
            )
        return f"Cannot reach the {server}: {self}. Start it, or correct {url_setting}."


class Reply(NamedTuple):
    status: int
    body: bytes


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would take the Authorization header to another server."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def basic(user: str, password: str) -> str:
    """The value of the Authorization header."""
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def request(
    url: str, headers: dict[str, str], tls: ssl.SSLContext | None, body: bytes | None = None
) -> Reply:
    """A POST if there is a body, and otherwise a GET. Any status is a reply."""
    opener = urllib.request.build_opener(urllib.request.HTTPSHandler(context=tls), _NoRedirects)
    try:
        try:
            response = opener.open(
                urllib.request.Request(url, body, headers), None, TIMEOUT_SECONDS
            )
        except urllib.error.HTTPError as refusal:
            response = refusal
        with response:
            return Reply(response.status, response.read(MAX_ANSWER_BYTES))
    except HTTPException:
        raise NoAnswer("it hung up, or does not speak HTTP on this port") from None
    except (OSError, UnicodeError) as error:  # The second is for an impossible host name.
        cause = error.reason if isinstance(error, urllib.error.URLError) else error
        if isinstance(cause, ssl.SSLCertVerificationError):
            raise NoAnswer(cause.verify_message.rstrip("."), untrusted=True) from None
        raise NoAnswer(getattr(cause, "strerror", None) or str(cause)) from None
