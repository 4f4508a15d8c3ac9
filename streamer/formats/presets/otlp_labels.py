"""Which of OpenTelemetry's attributes identify a series, so that a restart does not start anew."""

import re
from hashlib import blake2b
from typing import Any

from streamer.config.input import InputSettings
from streamer.formats.records.series import LabelChoice, Labels, to_labels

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
# So do these, if they are random. But they may be all that tells two replicas apart, so each is
# left out only where one of the attributes beside it does that.
STAND_INS = {
    "service.instance.id": ("host.name", "k8s.pod.name", "container.name"),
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


def _has_stand_in(name: str, labels: Labels) -> bool:
    others = STAND_INS.get(name, ())
    return any(other in labels for other in others) and bool(_RANDOM.fullmatch(labels[name]))


def _shortened(text: str) -> str:
    digest = blake2b(text.encode(), digest_size=8).hexdigest()
    return f"{text[: LONGEST - len(digest) - 1]}…{digest}"
