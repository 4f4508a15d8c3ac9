"""Settings that say how to read a record, and where to get its schema."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from streamer.config.fields import check_urls, setting
from streamer.errors import StreamerError

FormatName = Literal["native", "telegraf", "influx", "prometheus", "otlp", "vector", "connect"]
Name = Annotated[str, Meta(min_length=1)]
# The settings that decide which keys a record gives.
NAMING = ("format", "key", "value", "tags", "events", "key_labels", "ignored_labels")


@dataclass(frozen=True, kw_only=True)
class InputSettings:
    format: FormatName = setting(
        "native",
        "What wrote the records: native (any JSON or msgpack), telegraf (JSON or msgpack), influx "
        "(line protocol), prometheus (its Kafka adapter), otlp (OpenTelemetry), vector or connect.",
    )
    key: Name | None = setting(
        None, "The column, or the field's path such as device.id, that names the series."
    )
    timestamp: Name | None = setting(None, "The column, or the field's path, that holds the time.")
    value: Name | None = setting(
        None,
        "The column, or the field's path, that holds the number. In a record, `cpu,memory` or "
        "`metrics.*` makes a series of each.",
    )
    tags: tuple[Name, ...] = setting(
        (), 'Paths of fields, or of maps, that tell series apart. Keys become name{tag="value"}.'
    )
    key_labels: tuple[Name, ...] = setting(
        (), "Patterns of the labels, tags or attributes that tell series apart. Default: all."
    )
    ignored_labels: tuple[Name, ...] = setting(
        (), "Patterns of labels to leave out of keys, such as one that changes at each restart."
    )
    events: Name | None = setting(
        None, "The path of the event, or the array of events, in a record that wraps them."
    )
    timestamp_unit: Annotated[str, Meta(pattern=r"^(auto|(1|10|100)?(s|ms|us|ns))$")] = setting(
        "auto", "The unit of epoch times: s, ms, us, ns, a multiple such as 10ms, or auto, by size."
    )
    max_record_bytes: Annotated[int, Meta(ge=1, le=2**30)] = setting(
        4 * 2**20, "A larger record, once decompressed, is rejected unread."
    )
    max_key_length: Annotated[int, Meta(ge=1, le=2**15)] = setting(
        4096, "The most characters in a key. It also limits an event's labels, taken together."
    )


@dataclass(frozen=True, kw_only=True)
class RegistrySettings:
    """These are apart from `InputSettings`, which checkpoints store, because some are secrets."""

    schema_registry_url: tuple[str, ...] = setting(
        (), "The Schema Registry, for Avro and JSON Schema records. Several are tried in turn."
    )
    schema_registry_username: str | None = setting(None, "The user or API key, for basic sign-in.")
    schema_registry_password: str | None = setting(
        None, "The user's password or the API secret, as text.", secret=True
    )
    schema_registry_password_file: str | None = setting(
        None, "A file that holds schema_registry_password."
    )
    schema_registry_token: str | None = setting(
        None, "A bearer token, in place of a user and a password.", secret=True
    )
    schema_registry_token_file: str | None = setting(
        None, "A file that holds schema_registry_token."
    )
    schema_registry_ca_file: str | None = setting(
        None, "PEM file of the authorities that sign its certificate. Default: the system's."
    )
    schema_registry_certificate_file: str | None = setting(
        None, "PEM file of the client's certificate, for mutual TLS with the registry."
    )
    schema_registry_key_file: str | None = setting(
        None, "PEM file of that certificate's private key, unless its own file holds it."
    )
    schema_registry_key_password: str | None = setting(
        None, "The password of that key, if it is encrypted, as text.", secret=True
    )
    schema_registry_key_password_file: str | None = setting(
        None, "A file that holds schema_registry_key_password."
    )

    def __post_init__(self) -> None:
        urls, user = self.schema_registry_url, self.schema_registry_username
        check_urls("schema_registry_url", urls, "schema_registry_username and its password")
        password = self.schema_registry_password or self.schema_registry_password_file
        token = self.schema_registry_token or self.schema_registry_token_file
        tls_files = self.schema_registry_ca_file or self.schema_registry_certificate_file
        if (user or password or token or tls_files) and not urls:
            raise StreamerError("The schema registry has no address. Set schema_registry_url.")
        if bool(user) != bool(password):
            raise StreamerError(
                "Basic sign-in to the schema registry needs schema_registry_username, and either "
                "STREAMER_SCHEMA_REGISTRY_PASSWORD or schema_registry_password_file."
            )
        if user and token:
            raise StreamerError("The schema registry has both a user and a token. Keep one.")
        if tls_files and not all(url.startswith("https") for url in urls):
            raise StreamerError("TLS files are set, but schema_registry_url is not https.")
        if self.schema_registry_key_file and not self.schema_registry_certificate_file:
            raise StreamerError(
                "schema_registry_key_file is set alone. Set schema_registry_certificate_file too."
            )
