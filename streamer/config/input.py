"""Settings that say how to read a record."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from streamer.config.fields import setting

FormatName = Literal["native", "telegraf", "influx", "prometheus", "otlp", "vector", "connect"]
Name = Annotated[str, Meta(min_length=1)]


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
