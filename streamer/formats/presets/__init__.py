"""What each producer writes: as paths for the one mapping, wherever that is enough."""

from dataclasses import replace
from typing import Protocol

from streamer.config.settings import DecoderSettings
from streamer.events import Batch
from streamer.formats.presets.connect import Connect
from streamer.formats.presets.influx import Influx
from streamer.formats.presets.vector import Vector
from streamer.formats.records.mapping import Mapping
from streamer.formats.records.paths import Paths
from streamer.formats.records.poll import Poll
from streamer.formats.records.rejects import Losses

NATIVE = Paths(labels=("labels",), features=("features",))
AGENT = Paths(key=("name",), tags=("tags",), metrics=True)
PRESETS: dict[str, tuple[type[Mapping], Paths]] = {
    "native": (Mapping, NATIVE),
    "connect": (Connect, replace(NATIVE, events="payload")),
    "telegraf": (
        Mapping,
        replace(AGENT, timestamp=("timestamp", "time"), value=("fields.*",), events="metrics"),
    ),
    "influx": (
        Influx,
        replace(AGENT, key=("measurement",), timestamp=("time",), value=("fields.*",)),
    ),
    "prometheus": (Mapping, replace(AGENT, tags=("labels",), numeric_text=True)),
    "vector": (Vector, replace(AGENT, key=("namespace", "name"), events="metric")),
}


class Reader(Protocol):
    def read(self, poll: Poll, losses: Losses) -> Batch: ...


def reader(settings: DecoderSettings) -> Reader:
    if settings.format == "otlp":
        from streamer.formats.presets.otlp import Otlp  # protobuf is slow to import

        return Otlp(settings)
    mapping, paths = PRESETS[settings.format]
    return mapping(paths, settings)
