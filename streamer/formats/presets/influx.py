"""InfluxDB's line protocol, which Telegraf writes by default."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
from line_protocol_parser import LineFormatError, parse_line

from streamer.formats.presets.telegraf import Telegraf
from streamer.formats.records.columns import flatten, lengths, number
from streamer.formats.records.documents import Parsed, capped
from streamer.formats.records.poll import Poll
from streamer.formats.records.rejects import Fault, Losses

# A line ends at a newline, unless that is in a field's quoted text.
_LINE = re.compile(rb'(?:="(?:[^"\\]|\\.)*+"(?=[,\s]|\Z)|[^\n])++', re.DOTALL)
_SERIES = re.compile(rb"\s*+(?:[^ \\]|\\.)*+", re.DOTALL)  # the measurement and the tags
_FIELD = re.compile(rb'="(?:[^"\\]|\\.)*+"|=(-?[\d.]++(?:[eE][-+]?\d++)?)(?=[,\s]|\Z)', re.DOTALL)
_AS_TEXT = "\x7fnumber "


class Influx(Telegraf):
    def rows(self, poll: Poll, losses: Losses) -> Parsed:
        payloads, origins = poll.screened(self.settings.max_record_bytes, losses, lambda _: False)
        try:
            points = list(map(parse_line, payloads))
        except (LineFormatError, ValueError):
            points = [None]
        if None in points or max([p.find(b"\n", 0, -1) for p in payloads], default=-1) >= 0:
            found = [_points(*record, losses) for record in zip(payloads, origins, strict=True)]
            points = flatten(found)
            origins = np.repeat(origins, lengths(found))
        return Parsed(points, origins, None)


def _points(payload: bytes, origin: int, losses: Losses) -> list[dict[str, Any]]:
    """The slow way to read a record, which copes with several lines, comments and faults."""
    points = []
    lines = _LINE.findall(payload) if b"\n" in payload[:-1] else []
    for line in capped(list(filter(bytes.strip, lines)) or [payload], origin, losses):
        try:
            points.append(_parse(line))
        except LineFormatError as error:
            losses.reject(origin, Fault("malformed", f"This is not line protocol. {error}"))
        except ValueError:
            losses.reject(origin, Fault("bad_text", "The line is not valid UTF-8."))
    return list(filter(None, points))


def _parse(line: bytes) -> Any:
    """The library refuses a float that underflows or overflows, so those go through it as text."""
    with suppress(LineFormatError):
        return parse_line(line)
    fields = _SERIES.match(line).end()  # type: ignore[union-attr]
    point = parse_line(line[:fields] + _FIELD.sub(_quote_float, line[fields:]))
    for name, value in point["fields"].items():
        if type(value) is str and value.startswith(_AS_TEXT):
            point["fields"][name] = number(value.removeprefix(_AS_TEXT), text=True)
    return point


def _quote_float(field: re.Match[bytes]) -> bytes:
    return b'="%b%b"' % (_AS_TEXT.encode(), field[1]) if field[1] else field[0]
