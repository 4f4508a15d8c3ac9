"""Which of OpenTelemetry's attributes identify a series, so that a restart does not start anew.

Those that are left out identify its writer.
"""

import re
from hashlib import blake2b
from typing import Any

import msgspec
import numpy as np

from streamer.config.input import InputSettings
from streamer.events import Indices, Records
from streamer.formats.presets.histograms import three_keys
from streamer.formats.presets.otlp.data_points import Attributes, Parser
from streamer.formats.records.rejects import Fault, Sieve
from streamer.formats.records.series import LabelChoice, Labels, Memo, series_keys, to_labels

LONGEST = 256  # A value with more characters is a description, rather than a name.
# These differ from one run of a program to the next.
OF_A_RUN = {
    "process.pid",
    "process.parent_pid",
    "process.vpid",
    "process.group_leader.pid",
    "process.session_leader.pid",
    "process.creation.time",
    "process.command_args",
    "process.command_line",
    "host.ip",
    "host.mac",
    "k8s.container.restart_count",
    "k8s.pod.start_time",
}
# So do these, if they are random. But they may be all that tells unrelated programs apart, so each
# is left out only beside an attribute that names the program or its place.
STAND_INS = {
    "service.instance.id": ("service.name", "host.name", "k8s.pod.name", "container.name"),
    "container.id": ("k8s.pod.name", "container.name"),
    "k8s.pod.uid": ("k8s.pod.name",),
}
_RANDOM = re.compile(r"[0-9a-f]{8}-?[0-9a-f]{4}-?4[0-9a-f-]{19,21}|[0-9a-f]{64}", re.IGNORECASE)


class AttributeChoice:
    """An attribute that `key_labels` names in full is always kept, and kept whole."""

    def __init__(self, settings: InputSettings) -> None:
        self._chosen, self._named = LabelChoice(settings), set(settings.key_labels)

    def of_source(self, attributes: dict[str, Any]) -> Labels:
        """The labels of a resource and a scope."""
        labels = self._lasting(attributes)
        return {
            name: text
            for name, text in labels.items()
            if name in self._named or not (len(text) > LONGEST or _has_stand_in(name, labels))
        }

    def of_point(self, attributes: dict[str, Any]) -> Labels:
        """A long value, such as a query, tells points apart. So it is shortened, not left out."""
        return {
            name: text if len(text) <= LONGEST or name in self._named else _shortened(text)
            for name, text in self._lasting(attributes).items()
        }

    def _lasting(self, attributes: dict[str, Any]) -> Labels:
        dropped = OF_A_RUN - self._named
        return to_labels(self._chosen.of({n: v for n, v in attributes.items() if n not in dropped}))


class SeriesNames:
    """The keys, labels and writer of each series that a parser has numbered, as arrays."""

    def __init__(self, parser: Parser, settings: InputSettings) -> None:
        self.parser, self._limit = parser, settings.max_key_length
        self.keys = np.empty((0, 3), object)  # A histogram has three, and any other series one.
        self.labels = np.empty(0, object)
        self.writers: Records = np.empty(0, np.uint64)
        self._sound: Records = np.empty(0, np.bool_)
        self._faults: dict[int, Fault] = {}
        self._choice, self._sources = AttributeChoice(settings), Memo(self._label_source)
        self._bytes = 0

    @property
    def size(self) -> int:
        """An estimate of the bytes that this and its parser take."""
        return self._bytes + self.parser.size

    def learn(self, series: Indices, sieve: Sieve) -> None:
        """Name the series that are new, and strike the points of those that cannot be named."""
        if (needed := series.max(initial=-1) + 1) > len(self._sound):
            more = max(needed, 2 * len(self._sound)) - len(self._sound)
            self.keys, self.labels, self.writers, self._sound = (
                np.concatenate([column, np.zeros((more, *column.shape[1:]), column.dtype)])
                for column in (self.keys, self.labels, self.writers, self._sound)
            )
        if (sound := self._sound.take(series)).all():
            return
        for number in set(series[~sound & sieve.kept].tolist()) - self._faults.keys():
            try:
                self._name(number)
            except Fault as fault:
                self._faults[number] = Fault(fault.reason, fault.detail)  # without its traceback
            self._bytes += 600
        sieve.require(self._sound.take(series), lambda row: self._faults[series[row]])

    def _name(self, number: int) -> None:
        name, counted, source, attributes = self.parser.describe(number)
        if isinstance(found := self._sources[source], Fault):
            raise Fault(found.reason, found.detail)
        if not name:
            raise Fault("no_key", "The metric has no name.")
        own = self._choice.of_point(attributes)
        labels = found[0] | own
        [key] = series_keys([name], labels, self._limit)
        self.keys[number] = three_keys(key) if counted else key
        self.labels[number], self._sound[number] = labels or None, True
        self.writers[number] = _writer(attributes, own, found[1])
        self._bytes += (4 if counted else 2) * len(key)

    def _label_source(self, source: int) -> tuple[Labels, int] | Fault:
        """The labels and the writer. A fault is returned, so that it is remembered too."""
        try:
            resource, name, version, own = self.parser.source(source)
            scope = own | {"name": name or None, "version": version or None}
            attributes = resource | {f"otel.scope.{label}": value for label, value in scope.items()}
            labels = self._choice.of_source(attributes)
        except Fault as fault:
            return Fault(fault.reason, fault.detail)
        return labels, _writer(attributes, labels, 0)


def _writer(attributes: Attributes, labels: Labels, outer: int) -> int:
    """A hash of the attributes that are left out, here and in the `outer` one. It is 0 for none."""
    left = {n: value for n, value in attributes.items() if n not in labels and value is not None}
    if not left:
        return outer
    encoded = msgspec.json.encode([outer, left], order="sorted")
    return int.from_bytes(blake2b(encoded, digest_size=8).digest())


def _has_stand_in(name: str, labels: Labels) -> bool:
    others = STAND_INS.get(name, ())
    return any(other in labels for other in others) and bool(_RANDOM.fullmatch(labels[name]))


def _shortened(text: str) -> str:
    digest = blake2b(text.encode(), digest_size=8).hexdigest()
    return f"{text[: LONGEST - len(digest) - 1]}…{digest}"
