"""Writes alerts as bytes, and reads them back."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import msgspec

from streamer.config.service import OutputSettings
from streamer.errors import StreamerError
from streamer.events import Alert
from streamer.formats.records.encodings import is_msgpack

_JSON = msgspec.json.Encoder()  # It writes NaN and infinity as null, as strict JSON needs.
_MSGPACK = msgspec.msgpack.Encoder()


class Encoded(NamedTuple):
    """Alerts that follow each other in one buffer."""

    data: bytearray
    ends: list[int]


def encoder(settings: OutputSettings) -> Callable[[Alert], bytes]:
    return _codec(settings).encode


def encode_all(settings: OutputSettings, alerts: Iterable[Alert]) -> Encoded:
    data, append = bytearray(), _codec(settings).encode_into
    return Encoded(data, [append(alert, data, -1) or len(data) for alert in alerts])


def json_lines(alerts: Iterable[Alert]) -> bytes:
    return _JSON.encode_lines(alerts)


def read_alert(payload: bytes) -> Alert:
    """Read either encoding. Raises StreamerError if the record is no alert."""
    codec = msgspec.msgpack if is_msgpack(payload) else msgspec.json
    try:
        alert: Alert = codec.decode(payload, type=Alert)
    except (ValueError, RecursionError) as error:
        raise StreamerError(f"The record is not an alert: {error}.") from None
    return alert


def _codec(settings: OutputSettings) -> msgspec.json.Encoder | msgspec.msgpack.Encoder:
    return _JSON if settings.output_format == "json" else _MSGPACK
