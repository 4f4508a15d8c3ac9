"""Suggests the setting that would make sense of records that are being rejected."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, get_args

from streamer.config.input import FormatName
from streamer.config.settings import DecoderSettings
from streamer.formats.decoder import Decoder
from streamer.formats.records.encodings import read_leniently, too_deep
from streamer.formats.records.poll import Poll
from streamer.formats.records.rejects import Losses
from streamer.formats.registry.schemas import Schemas, schema_id

SAMPLE = 10
CURES = {
    "too_large": "Raise max_record_bytes.",
    "key_too_long": "Raise max_key_length.",
    "bad_timestamp": "Check timestamp and timestamp_unit.",
    "not_a_number": 'If the numbers come as text, name their field: set value = "value".',
    "bad_feature": "Features must be numbers. Send text as labels.",
    "unknown_schema": "Set schema_registry_url to the registry that their producers use.",
}
GZIP = b"\x1f\x8b"
NO_PATHS: dict[str, Any] = dict.fromkeys(("key", "timestamp", "value", "events")) | {"tags": ()}


def advise(
    payloads: Sequence[bytes | None], settings: DecoderSettings, schemas: Schemas | None = None
) -> str | None:
    """A sentence with the likely cure, if there is one. It costs milliseconds, so ask rarely."""
    sample = list(islice(filter(None, payloads), SAMPLE))
    if not sample:
        return None
    poll, losses = Poll(sample, [None] * len(sample), [0] * len(sample)), Losses()
    sample = list(Decoder(settings).unframe(poll, losses, schemas).payloads)
    if 2 * len(losses.rejects) > len(sample):
        return CURES.get(losses.rejects[0].reason)
    if schema_id(sample[0]):
        return "They look framed for a schema registry (Avro, say). Set schema_registry_url."
    reason = _fault(sample, settings)
    if reason:
        for name in get_args(FormatName):
            other = replace(settings, format=name, bucket=0, rules=(), **NO_PATHS)
            if name not in (settings.format, "connect") and not _fault(sample, other):
                paths = [path for path in NO_PATHS if getattr(settings, path)]
                drop = f", without {' and '.join(paths)}" if paths else ""
                return f'They look like {name} records. Try format = "{name}"{drop}.'
    if reason in CURES and not (reason == "not_a_number" and settings.value):
        return CURES[reason]
    if sample[0].startswith(GZIP):
        return "They are gzipped one by one. Let the Kafka producer compress instead."
    # The trials above gave each record a key, which would hide that its events have none.
    reason = reason or _fault(sample, settings, key=None)
    return _paths(sample[0], settings, reason) if reason in ("no_key", "no_value") else None


def _fault(
    sample: list[bytes], settings: DecoderSettings, key: bytes | None = b"key"
) -> str | None:
    """The commonest reason for a reject, or None unless most of the records are rejected."""
    count = len(sample)
    rejects = Decoder(settings).decode(sample, [key] * count, [0] * count, schemas={}).rejects
    if 2 * len({reject.origin for reject in rejects}) <= count:
        return None
    return Counter(reject.reason for reject in rejects).most_common(1)[0][0]


def _paths(payload: bytes, settings: DecoderSettings, reason: str) -> str | None:
    """List the fields of a record that could be its missing key or value."""
    try:
        event = None if too_deep(payload) else read_leniently(payload)
    except ValueError:
        return None
    event = event[0] if type(event) is list and event else event
    advice = ""
    if type(event) is dict and event.keys() == {"schema", "payload"}:
        advice = 'Try format = "connect". ' if settings.format != "connect" else ""
        event = event["payload"]
    leaves = list(islice(_leaves(event, ""), 200))
    arrays = [
        path for path, item in leaves if type(item) is list and item and type(item[0]) is dict
    ]
    if arrays and not settings.events:
        advice += f"If the events are in an array, set events to one of {_listed(arrays)}. "
    texts = [path for path, item in leaves if type(item) is str]
    numbers = [path for path, item in leaves if type(item) in (int, float)]
    setting, fields = ("key", texts + numbers) if reason == "no_key" else ("value", numbers + texts)
    if fields:
        advice += f"Set {setting} to one of {_listed(fields)}, and check the other paths. "
    if setting == "value" and not numbers:
        advice += "To count events that have no value, set bucket."
    return advice.strip() or None


def _leaves(item: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    for name, content in item.items() if type(item) is dict else ():
        if type(content) is dict:
            yield from _leaves(content, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", content


def _listed(paths: list[str]) -> str:
    return ", ".join(json.dumps(path[:80]) for path in paths[:8])  # JSON escapes control codes.
