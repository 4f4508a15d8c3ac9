"""Files of records, as a topic holds them: a line each, or binary."""

import io
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamer.config.settings import ScoreSettings
from streamer.errors import StreamerError
from streamer.events import Indices
from streamer.formats.decoder import Decoded, Decoder
from streamer.formats.files.source import BLOCK, LONGEST_LINE, Block, Source
from streamer.formats.records.dumps import records
from streamer.formats.records.encodings import is_msgpack, read_leniently
from streamer.formats.records.hints import advise

log = logging.getLogger(__name__)


class Dump(NamedTuple):
    payloads: list[bytes]
    lines: Indices  # or the records' numbers, where they are not lines


class Envelope(msgspec.Struct):
    """A record as `kcat -J` prints it."""

    topic: str
    offset: int
    payload: str | None
    key: str | None = None
    ts: int = -1


def split_lines(blocks: Iterator[Block]) -> Iterator[Dump]:
    first = next(blocks, Block("", 1))
    if re.match(r"\s*(\[\s*)?\{[ \t]*\n|\s*\[[ \t]*\n", first.text) or _is_one_array(first.text):
        yield from _split_document(chain([first], blocks))
        return
    for text, line in chain([first], blocks):
        payloads = text.encode(errors="surrogateescape").split(b"\n")[:-1]
        lines = line + np.arange(len(payloads))
        if not all(map(bytes.strip, payloads)):
            used = [place for place, payload in enumerate(payloads) if payload.strip()]
            payloads, lines = [payloads[place] for place in used], lines[used]
        yield Dump(payloads, lines)


def _is_one_array(text: str) -> bool:
    """Whether an array opens, and goes on over lines or is longer than a record may be."""
    line = text.lstrip().partition("\n")[0].rstrip()
    return line.startswith("[") and (not line.endswith("]") or len(line) > BLOCK)


def _split_document(blocks: Iterable[Block]) -> Iterator[Dump]:
    """One JSON value over many lines. Each item of an array is a record."""
    text = bytearray()
    for block in blocks:
        text += block.text.encode(errors="surrogateescape")
        if len(text) > LONGEST_LINE:
            raise StreamerError(
                f"One JSON document is larger than {LONGEST_LINE >> 20} MB. Put a record on each "
                "line, as `jq -c '.[]'` does."
            )
    try:
        document = read_leniently(bytes(text))
        items = document if type(document) is list else [document]
        payloads = list(map(msgspec.json.encode, items))
    except (ValueError, RecursionError) as error:
        raise StreamerError(
            f"This is no JSON document: {error}. Put one record on a line, as `jq -c` does."
        ) from None
    for start in range(0, len(payloads), 10_000):
        some = payloads[start : start + 10_000]
        yield Dump(some, start + 1 + np.arange(len(some)))


def is_binary(start: bytes, settings: ScoreSettings) -> bool:
    """Whether a file that starts so holds records after their lengths, msgpack or protobuf."""
    protobuf = settings.format == "otlp" and start.startswith(b"\n")
    marked = start.startswith(b"\0") or is_msgpack(start) or protobuf
    return marked and settings.encoding.startswith("utf-8")


def split_binary(
    chunks: Iterator[bytes], source: Source, settings: ScoreSettings
) -> Iterator[Dump]:
    payloads, size, done = [], 0, 0
    for number, payload in records(io.BufferedReader(_Chunks(chunks)), settings):
        payloads.append(payload)
        size += len(payload)
        if size >= BLOCK or source.slow:
            yield Dump(payloads, done + 1 + np.arange(len(payloads)))
            payloads, size, done = [], 0, number
    yield Dump(payloads, done + 1 + np.arange(len(payloads)))


class _Chunks(io.RawIOBase):
    """Chunks as a file again."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._chunk = chunks, io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not (size := self._chunk.readinto(buffer)):
            self._chunk = io.BytesIO(next(self._chunks, b""))
        return size or self._chunk.readinto(buffer)


def read_records(
    dumps: Iterable[Dump], source: Source, settings: ScoreSettings
) -> Iterator[Decoded]:
    """The file's name stands in for the records' keys. Without times, records count as seconds."""
    decoder, key = Decoder(settings), source.name.encode()
    timed: bool | None = None
    count, advised = 0, False
    for payloads, lines in dumps:
        keys, times = [key] * len(payloads), [-1] * len(payloads)
        seconds = range(1000 * count, 1000 * (count + len(payloads)), 1000)
        count += len(payloads)
        if payloads and payloads[0].startswith(b'{"topic"'):
            payloads = _open_envelopes(payloads, keys, times)
        decoded = decoder.decode(payloads, keys, seconds if timed is False else times)
        if timed is None and len(decoded.batch):
            timed = True
        elif timed is None and len((untimed := decoder.decode(payloads, keys, seconds)).batch):
            decoded, timed = untimed, False
        if not advised and 2 * len(decoded.rejects) > len(payloads):
            advised = True
            if advice := advise(payloads, settings):
                log.warning("%s: most records are rejected. %s", source.shown, advice)
        yield Decoded(
            replace(decoded.batch, origins=lines[decoded.batch.origins]),
            [reject._replace(origin=int(lines[reject.origin])) for reject in decoded.rejects],
            decoded.skipped,
        )


def _open_envelopes(payloads: Sequence[bytes], keys: list[bytes], times: list[int]) -> list[Any]:
    opened: list[bytes | None] = list(payloads)
    decode = msgspec.json.Decoder(Envelope).decode
    for place, payload in enumerate(payloads):
        try:
            envelope = decode(payload)
        except (ValueError, RecursionError):
            continue
        opened[place] = None if envelope.payload is None else envelope.payload.encode()
        keys[place] = envelope.key.encode() if envelope.key else keys[place]
        times[place] = envelope.ts
    return opened
