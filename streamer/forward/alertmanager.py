"""One Alertmanager, spoken to through its API v2."""

import json
import logging
import time
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import urlencode, urlsplit

from streamer.config.forward import ForwardSettings
from streamer.config.secrets import secret
from streamer.errors import StreamerError
from streamer.forward.firing import Firing, Labels, rfc3339

log = logging.getLogger(__name__)
SKEW = 5  # An end is dated back by this many seconds, in case Alertmanager's clock is behind ours.
LEASE = 10  # An alert lapses after this many intervals, should the forwarder die.
PER_REQUEST = 1000


class Alertmanager:
    def __init__(self, url: str, settings: ForwardSettings, source: str) -> None:
        self.url, self._settings, self._source = url, settings, source
        self.in_step = False
        self._fault = ""
        self._sent: dict[Labels, Firing] | None = None
        self._headers()  # This refuses a wrong secret at the start.

    def sync(self, firing: dict[Labels, Firing], *, repeat: bool) -> None:
        """Send what has begun or ended. With `repeat`, send all, in case it has restarted."""
        try:
            self._send(firing, repeat or not self.in_step)
        except StreamerError as error:
            if str(error) != self._fault:
                log.warning("%s The forwarder keeps trying.", error)
            self.in_step, self._fault = False, str(error)
        else:
            if not self.in_step:
                log.info("In step with %s: %d firing.", self.url, len(firing))
            self.in_step, self._fault = True, ""

    def _send(self, firing: dict[Labels, Firing], repeat: bool) -> None:
        now = time.time()
        sent = self._left_firing(now) if self._sent is None else self._sent
        lease = now + LEASE * self._settings.forward_interval
        alerts = [
            _posted(labels, each, lease)
            for labels, each in firing.items()
            if repeat or sent.get(labels) != each
        ]
        alerts += [_posted(labels, sent[labels], now - SKEW) for labels in sent.keys() - firing]
        self._sent = sent | firing  # Any of these may be firing, if a request fails halfway.
        for start in range(0, len(alerts), PER_REQUEST):
            self._request("POST", body=json.dumps(alerts[start : start + PER_REQUEST]))
        self._sent = firing
        if repeat and not alerts:
            self._left_firing(now)  # This finds out that it is down before there is a page.

    def _left_firing(self, now: float) -> dict[Labels, Firing]:
        """The alerts that an earlier run left firing. They may have been resolved since."""
        answer = self._request("GET", "?" + urlencode({"filter": f'source="{self._source}"'}))
        return {
            frozenset(alert["labels"].items()): Firing(now, alert["annotations"])
            for alert in json.loads(answer)
        }

    def _headers(self) -> dict[str, str]:
        headers = {"Content-Type": "application/json"}
        if authorization := secret(self._settings, "alertmanager_authorization"):
            if not (authorization.isascii() and authorization.isprintable()):
                raise StreamerError("alertmanager_authorization must be one line of ASCII.")
            headers["Authorization"] = authorization
        return headers

    def _request(self, method: str, query: str = "", body: str | None = None) -> bytes:
        # Unlike urllib, this follows no redirect, which would drop the body and leak the secret.
        url = urlsplit(self.url)
        connect = HTTPSConnection if url.scheme == "https" else HTTPConnection
        path = f"{url.path.rstrip('/')}/api/v2/alerts{query}"
        try:
            with closing(connect(url.netloc, timeout=10)) as connection:
                connection.request(method, path, body, self._headers())
                response = connection.getresponse()
                answer = response.read()
        except (OSError, HTTPException) as error:
            raise StreamerError(
                f"Cannot reach Alertmanager at {self.url}: {error}. "
                "Start it, or correct alertmanager_url."
            ) from None
        if response.status != 200 or (method == "GET" and not answer.startswith(b"[")):
            raise StreamerError(
                f"{self.url} answered {response.status} {response.reason}, not as Alertmanager "
                "should. Check alertmanager_url and alertmanager_authorization."
            )
        return answer


def _posted(labels: Labels, firing: Firing, until: float) -> dict[str, Any]:
    return {
        "labels": dict(labels),
        "annotations": firing.annotations,
        "startsAt": rfc3339(min(firing.since, until)),
        "endsAt": rfc3339(until),
    } | ({"generatorURL": firing.graph} if firing.graph else {})
