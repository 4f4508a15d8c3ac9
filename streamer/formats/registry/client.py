"""Fetches schemas through the REST API of Confluent's Schema Registry, which others offer too."""

from contextlib import suppress
from urllib.parse import quote

import msgspec

from streamer.config.input import RegistrySettings
from streamer.config.secrets import secret
from streamer.errors import StreamerError
from streamer.formats.registry.schemas import RegisteredSchema
from streamer.network import web
from streamer.network.tls import tls_context

ACCEPT = "application/vnd.schemaregistry.v1+json, application/json"


class RegistryError(StreamerError):
    """The registry gave no usable answer. That says nothing against the record in hand."""


class _Reference(msgspec.Struct, frozen=True):
    subject: str
    version: int


class _Listing(msgspec.Struct):
    schema: str
    kind: str | None = msgspec.field(name="schemaType", default=None)  # Avro is the default.
    references: list[_Reference] | None = None


class _Refusal(msgspec.Struct):
    error_code: int


class Registry:
    def __init__(self, settings: RegistrySettings) -> None:
        self._settings = settings
        self._found: dict[int, RegisteredSchema] = {}
        # Wrong files are refused now, and not when the first record comes.
        tls_context(settings, "schema_registry")
        self._headers()

    def find(self, number: int) -> RegisteredSchema | None:
        """The schema with this id, or None if the registry says that there is none.

        Raises StreamerError if it does not say. An id never changes its meaning, so each schema
        is fetched once.
        """
        if number not in self._found and (listing := self._get(f"/schemas/ids/{number}")):
            kind, texts = listing.kind or "AVRO", list[str]()
            if kind == "AVRO":
                self._gather(listing, texts, set())
            self._found[number] = RegisteredSchema(kind, tuple(texts))
        return self._found.get(number)

    def probe(self) -> None:
        """Raise StreamerError unless the registry answers and lets us in."""
        self._get("/schemas/ids/1")

    def _gather(self, listing: _Listing, texts: list[str], seen: set[_Reference]) -> None:
        """Add the schema's text, after those of the schemas that it refers to."""
        for reference in listing.references or ():
            if reference not in seen:
                seen.add(reference)
                subject, version = reference.subject, reference.version
                path = f"/subjects/{quote(subject, safe='')}/versions/{version}?deleted=true"
                if not (referred := self._get(path)):
                    raise RegistryError(
                        f"The schema registry lacks version {version} of {subject!r}, which "
                        "another of its schemas refers to. Restore that version."
                    )
                self._gather(referred, texts, seen)
        texts.append(listing.schema)

    def _get(self, path: str) -> _Listing | None:
        """The answer of the first address that gives one."""
        *others, last = self._settings.schema_registry_url
        for url in others:
            with suppress(RegistryError):
                return self._ask(url, path)
        return self._ask(last, path)

    def _ask(self, url: str, path: str) -> _Listing | None:
        registry = f"schema registry at {url}"
        # The files are read for each request, so that they can be rotated.
        tls = tls_context(self._settings, "schema_registry") if url.startswith("https") else None
        try:
            status, body = web.request(url.rstrip("/") + path, self._headers(), tls)
        except web.NoAnswer as error:
            also = ", and check schema_registry_certificate_file" if tls else ""
            advice = error.advice(registry, f"schema_registry_url{also}", "schema_registry_ca_file")
            raise RegistryError(advice) from None
        with suppress(ValueError, RecursionError):
            if status == 200:
                return msgspec.json.decode(body, type=_Listing)
            # A proxy or a wrong path gives 404 too, but only a registry adds a code such as 40403.
            if status == 404 and msgspec.json.decode(body, type=_Refusal).error_code // 100 == 404:
                return None
        if status in (401, 403):
            raise RegistryError(
                f"The {registry} refuses access ({status}). Check schema_registry_username and its "
                "password, or schema_registry_token, and the right to read the topic's subjects."
            )
        if status == 429 or status >= 500:
            raise RegistryError(f"The {registry} is failing or overloaded ({status}). See its log.")
        raise RegistryError(
            f"{url} answered {status}, and not as a schema registry does. Check "
            "schema_registry_url, with its path."
        )

    def _headers(self) -> dict[str, str]:
        headers = {"Accept": ACCEPT}
        if user := self._settings.schema_registry_username:
            password = secret(self._settings, "schema_registry_password") or ""
            headers["Authorization"] = web.basic(user, password)
        elif token := secret(self._settings, "schema_registry_token"):
            if not (token.isascii() and token.isprintable()):
                raise StreamerError("schema_registry_token must be one line of ASCII.")
            headers["Authorization"] = f"Bearer {token}"
        return headers
