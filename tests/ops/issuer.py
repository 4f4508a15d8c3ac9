"""A small OAuth 2 token endpoint. Its tokens are unsigned, as Kafka's built-in validator wants."""

import base64
import json
import time
from urllib.parse import parse_qsl, unquote_plus


def encoded(document):
    return base64.urlsafe_b64encode(json.dumps(document).encode()).decode().rstrip("=")


class Issuer:
    """Give `answer` to `serving`. While `fault` is set, it gives the reply instead."""

    def __init__(self, client, secret):
        self.credentials, self.decode = (client, secret), unquote_plus
        self.seconds, self.fault = 3600, None
        self.issued = {}  # each token, with the time at which it expires

    def answer(self, _, headers, body):
        if fault := self.fault:
            return fault()
        form = dict(parse_qsl(body.decode()))
        given = base64.b64decode(headers["Authorization"].removeprefix("Basic ")).decode()
        if tuple(map(self.decode, given.split(":", 1))) != self.credentials:
            return 401, {"error": "invalid_client", "error_description": f"Not {given}"}
        if form["grant_type"] != "client_credentials":
            return 400, {"error": "unsupported_grant_type"}
        expires = time.time() + self.seconds
        claims = {"sub": self.credentials[0], "exp": expires, "scope": form.get("scope", "none")}
        token = f"{encoded({'alg': 'none'})}.{encoded(claims)}."
        self.issued[token] = expires
        return 200, {"access_token": token, "token_type": "Bearer", "expires_in": self.seconds}
