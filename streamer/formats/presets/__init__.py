"""The formats that well-known producers write.

Start with `PRESETS` below. Most formats are only a set of field paths for the general `Mapping`.
Where that is not enough, a subclass in this package adds the rest. OpenTelemetry nests its points
too deeply for paths, so `otlp/` is a reader of its own. It and `vector.py` leave their histograms
to `histograms.py`.
"""

from dataclasses import replace
from typing import Protocol

from streamer.config.settings import DecoderSettings
from streamer.events import Batch
from streamer.formats.presets.connect import Connect
from streamer.formats.presets.influx import Influx
from streamer.formats.presets.telegraf import Telegraf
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
        Telegraf,
        replace(AGENT, timestamp=("timestamp", "time"), value=("fields.*",), events="metrics"),
    ),
    "influx": (
        Influx,
        replace(AGENT, key=("measurement",), timestamp=("time",), value=("fields.*",)),
    ),
    "prometheus": (Mapping, replace(AGENT, tags=("labels",), numeric_text=True)),
    "vector": (Vector, replace(AGENT, key=("namespace", "name"), events="metric")),
}


class Preset(Protocol):
    def read(self, poll: Poll, losses: Losses) -> Batch: ...


def reader(settings: DecoderSettings) -> Preset:
    if settings.format == "otlp":
        from streamer.formats.presets.otlp.meaning import Otlp  # It is slow to import.

        return Otlp(settings)
    mapping, paths = PRESETS[settings.format]
    return mapping(paths, settings)
