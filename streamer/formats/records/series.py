"""Builds keys and labels from names and tags. Series recur, so the results are remembered."""

import re
import sys
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, Generic, TypeVar

import msgspec

from streamer.config.input import InputSettings
from streamer.formats.records.encodings import is_msgpack
from streamer.formats.records.rejects import Fault, shown

Labels = dict[str, str]  # The events of a series share one, so it must never be changed.
Value = TypeVar("Value")
MEMO_BYTES = 128 * 2**20
_PLAIN = re.compile(r'[^\\"{},=\n]+')


class Memo(dict[Any, Value], Generic[Value]):
    """Remembers the results of a pure function, and forgets them all past MEMO_BYTES."""

    def __init__(self, function: Callable[[Any], Value]) -> None:
        self._function = function
        self._bytes = 0

    def __missing__(self, key: Any) -> Value:
        value = self._function(key)
        if self._bytes > MEMO_BYTES:
            self.clear()
            self._bytes = 0
        self._bytes += 300 + 2 * len(repr((key, value)))  # an estimate of the objects' size
        self[key] = value
        return value


class LabelChoice:
    """The labels that identify a series, by the settings `key_labels` and `ignored_labels`."""

    def __init__(self, settings: InputSettings) -> None:
        self.takes_all = not (settings.key_labels or settings.ignored_labels)
        self._wanted, self._ignored = settings.key_labels or ("*",), settings.ignored_labels
        self._kept = Memo(self._keeps)

    def of(self, labels: dict[str, Value]) -> dict[str, Value]:
        if self.takes_all:
            return labels
        return {name: value for name, value in labels.items() if self._kept[name]}

    def _keeps(self, name: str) -> bool:
        if any(fnmatchcase(name, pattern) for pattern in self._ignored):
            return False
        # Without `le`, the buckets of a Prometheus histogram would be taken for one counter.
        return name == "le" or any(fnmatchcase(name, pattern) for pattern in self._wanted)


def series_keys(names: Sequence[str], labels: Labels, limit: int = sys.maxsize) -> list[str]:
    """The key `name{label="value"}` for each name. Raises Fault if any would be too long."""
    braces = _braces(labels)
    if max(map(len, names), default=0) + len(braces) > limit:
        raise too_long(limit)
    return [name + braces for name in names]


def too_long(limit: int) -> Fault:
    return Fault("key_too_long", f"The key or labels are longer than max_key_length = {limit}.")


def _braces(labels: Mapping[str, str]) -> str:
    """`{label="value",…}`, sorted and escaped as Prometheus does, or nothing."""
    pairs = [
        f"{name if _PLAIN.fullmatch(name) else _quoted(name)}={_quoted(labels[name])}"
        for name in sorted(labels)
    ]
    return "{" + ",".join(pairs) + "}" if pairs else ""


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def read_labels(encoded: bytes, limit: int, choice: LabelChoice | None = None) -> Labels:
    """Labels from a map, or a null, in JSON or msgpack. Raises Fault."""
    # Even with escapes, this many bytes are past the limit.
    if len(encoded) > 16 * limit + 1024 and (choice is None or choice.takes_all):
        raise too_long(limit)
    codec = msgspec.msgpack if is_msgpack(encoded) or encoded == b"\xc0" else msgspec.json
    try:
        tags = codec.decode(encoded, type=dict[str, Any] | None)
    except ValueError:
        raise Fault("bad_labels", "The labels are not a map of names to text.") from None
    return to_labels(choice.of(tags or {}) if choice else tags or {}, limit)


def to_labels(tags: Mapping[str, Any], limit: int = sys.maxsize) -> Labels:
    """A null is dropped, and any other value that is not text is written as JSON. Raises Fault."""
    labels = {name: _text(name, tag) for name, tag in tags.items() if tag is not None}
    if sum(map(len, labels)) + sum(map(len, labels.values())) > limit:
        raise too_long(limit)
    return labels


def _text(name: str, tag: Any) -> str:
    try:
        return tag if type(tag) is str else msgspec.json.encode(tag).decode()
    except (TypeError, ValueError):
        raise Fault("bad_labels", f"The label {shown(name)} is {shown(tag)}, not text.") from None
