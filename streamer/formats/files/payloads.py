"""Files of records: topic dumps, JSON Lines and JSON arrays."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC
from functools import partial
from itertools import chain, repeat
from typing import Any
from zoneinfo import ZoneInfo

import msgspec
import numpy as np

from streamer.config.settings import ScoreSettings
from streamer.errors import StreamerError
from streamer.events import Floats, Reject
from streamer.formats.decoder import Decoded, Decoder
from streamer.formats.dumps import Dump, open_envelopes
from streamer.formats.files.cells import TableRows, check_size, distinct, fold, quoted, to_cells
from streamer.formats.files.dates import is_time
from streamer.formats.files.source import BLOCK, LONGEST_LINE, Input, Lines
from streamer.formats.records.columns import flatten, lengths, take
from streamer.formats.records.encodings import read_leniently
from streamer.formats.records.hints import advise
from streamer.formats.records.times import common_unit, from_iso, needs_common_unit

LOCAL_TIME = re.compile(rb'[T ]\d\d:\d\d(:[\d.]+)?"')  # The text ends without a zone.
log = logging.getLogger(__name__)
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode


def split_text(first: Lines, rest: Iterator[Lines]) -> Iterator[Dump]:
    """Each line is a record, unless the file is one JSON document. Then each item of it is."""
    top = first.text.lstrip().partition("\n")[0].rstrip()
    whole = top == "{" or (top.startswith("[") and (not top.endswith("]") or len(top) > BLOCK))
    document = bytearray()
    for text, line in chain([first], rest):
        data = text.encode(errors="surrogateescape")
        if whole:
            document += data
        elif all(map(bytes.strip, lines := data.split(b"\n")[:-1])):
            yield Dump(lines, line + np.arange(len(lines)))
        elif used := [place for place, each in enumerate(lines) if each.strip()]:
            yield Dump([lines[place] for place in used], line + np.array(used))
        if len(document) > LONGEST_LINE:
            raise StreamerError("The JSON document is larger than 64 MB. Split it: jq -c '.[]'")
    try:
        items = read_leniently(bytes(document)) if whole else []
        payloads = list(map(msgspec.json.encode, items if type(items) is list else [items]))
    except (ValueError, RecursionError) as error:
        raise StreamerError(f"This is not JSON: {error}. Put one record on a line.") from None
    for start in range(0, len(payloads) + 1, 10_000):
        some = payloads[start : start + 10_000]
        yield Dump(some, start + 1 + np.arange(len(some)))


def decode(dumps: Iterable[Dump], source: Input, *, from_topic: bool) -> Iterator[Decoded]:
    """The file's name stands in for the records' keys. Without times, each record is a second.

    A dump that is known to come from a topic is read exactly as the service would read it.
    """
    settings, decoder = source.settings, Decoder(source.settings)
    count, timed, advised, has_unit = 0, None, False, settings.timestamp_unit != "auto"
    for payloads, lines in dumps:
        keys, times = [source.name.encode()] * len(payloads), [-1] * len(payloads)
        seconds = range(1000 * count, 1000 * (count := count + len(payloads)), 1000)
        from_topic |= open_envelopes(payloads, keys, times)
        decoded = decoder.decode(payloads, keys, seconds if timed is False else times)
        if not (has_unit or from_topic) and needs_common_unit(decoded.batch.times, len(payloads)):
            read = partial(_sample_times, payloads, settings)
            unit, has_unit = common_unit(read, settings.timestamp or ""), True
            decoder = Decoder(replace(settings, timestamp_unit=unit))
            decoded = decoder.decode(payloads, keys, times)
        if timed is None and len(decoded.batch):
            timed = True
            if not from_topic and any(map(LOCAL_TIME.search, payloads[:10])):
                source.local_zone = ZoneInfo(settings.timezone)
        elif timed is None and len((untimed := decoder.decode(payloads, keys, seconds)).batch):
            decoded, timed = untimed, False
        batch, rejects, skipped = decoded
        if not advised and 2 * len(rejects) > len(payloads):
            advised = True
            if advice := advise(payloads, settings):
                log.warning("%s: most records are rejected. %s", source.shown, advice)
        if settings.format == "native" and not from_topic and _may_be_padded(batch.keys):
            tidied = zip(take(*distinct(to_cells(list(batch.keys)))), batch.keys, strict=True)
            batch = replace(batch, keys=[name or key for name, key in tidied])
        rejects = [reject._replace(origin=int(lines[reject.origin])) for reject in rejects]
        yield Decoded(replace(batch, origins=lines[batch.origins]), rejects, skipped)


def _sample_times(payloads: list[bytes], settings: ScoreSettings, unit: str) -> Floats:
    some = payloads[:: 1 + len(payloads) // 1000]
    decoder = Decoder(replace(settings, timestamp_unit=unit))
    return decoder.decode(some, [b"key"] * len(some), [-1] * len(some)).batch.times


def _may_be_padded(keys: Sequence[str]) -> bool:
    """Keys that differ only in their padding are one series. Most files need no work for that."""
    return not (text := "".join(keys)).isascii() or any(space in text for space in " \t\n\0")


def is_table(dump: Dump, settings: ScoreSettings, truths: Sequence[str]) -> bool:
    """Whether these are flat objects with fields, times or numbers that the service cannot read."""
    if settings.format != "native" or settings.events:
        return False
    sample = flatten(map(_objects, dump.payloads[:200]))
    names = set(chain.from_iterable(sample))
    nested = any(type(cell) in (dict, list) for row in sample for cell in row.values())
    if nested or not sample or {"topic", "offset", "payload"} <= names:
        return False
    mapped = [settings.key or "key", settings.timestamp or "timestamp", settings.value or "value"]
    wanted = set(re.split(r"\s*,\s*", ",".join(mapped)))
    known = wanted.union(settings.tags, settings.features, ["features", "labels"])
    labelled = not set(map(fold, truths)).isdisjoint(map(fold, names))
    stamp, *clock = (str(sample[0].get(name)) for name in mapped[1].split(","))
    spelled = all(map(is_time, [stamp, *clock])) and (clock or np.isnan(from_iso(stamp, UTC)))
    spelled = spelled or settings.time_format or type(sample[0].get(mapped[2])) is str
    return bool(spelled or labelled or not (names >= wanted or names <= known))


def read_objects(dumps: Iterable[Dump], source: Input) -> Iterator[TableRows]:
    """Flat objects as the rows of a table. The fields of the first ones are its columns."""
    names, warned = list[str](), False
    for payloads, lines in dumps:
        try:
            rows, counts = list(map(_decode_object, payloads)), np.ones(len(payloads), np.int64)
        except (ValueError, RecursionError):
            rows, counts = flatten(parsed := list(map(_objects, payloads))), lengths(parsed)
        fields = dict.fromkeys(chain.from_iterable(rows))
        check_size(len(rows), len(names := names or list(fields)))
        if not warned and (late := fields.keys() - names):
            warned, name = True, quoted(min(late))
            log.warning("%s: not using %s, which the first records lack.", source.shown, name)
        broken = lines[counts == 0].tolist()
        rejects = [Reject(line, "malformed", "the line is not a JSON object") for line in broken]
        columns = [to_cells(list(map(dict.get, rows, repeat(name)))) for name in names]
        yield TableRows(take(*distinct(to_cells(names))), columns, lines.repeat(counts), rejects)


def _objects(payload: bytes) -> list[dict[str, Any]]:
    """The object on a line, or those of the array on it."""
    with suppress(ValueError, RecursionError):
        return [_decode_object(payload)]
    with suppress(ValueError, RecursionError):
        rows = read_leniently(payload)
        return [row for row in (rows if type(rows) is list else [rows]) if type(row) is dict]
    return []
