"""Writes alerts as bytes, and reads them back."""

from collections.abc import Callable, Sequence

import msgspec

from streamer.config.service import OutputSettings
from streamer.errors import StreamerError
from streamer.events import Alert
from streamer.formats.records.encodings import is_msgpack

_JSON = msgspec.json.Encoder()  # It writes NaN and infinity as null, as strict JSON needs.


def encoder(settings: OutputSettings) -> Callable[[Alert], bytes]:
    return _JSON.encode if settings.output_format == "json" else msgspec.msgpack.Encoder().encode


def json_lines(alerts: Sequence[Alert]) -> bytes:
    return _JSON.encode_lines(alerts)


def read_alert(payload: bytes) -> Alert:
    """Read either encoding. Raises StreamerError if the record is no alert."""
    codec = msgspec.msgpack if is_msgpack(payload) else msgspec.json
    try:
        alert: Alert = codec.decode(payload, type=Alert)
    except (ValueError, RecursionError) as error:
        raise StreamerError(f"The record is not an alert: {error}.") from None
    return alert
