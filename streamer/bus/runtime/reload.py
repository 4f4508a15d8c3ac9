"""Changing the settings of a running service.

The new settings are checked, and what they need is compiled, while the workers go on with the old
ones. Each worker then switches between two rounds.
"""

from streamer.bus.runtime.context import SEAMLESS, Latest
from streamer.bus.runtime.schemas import SchemaLookup
from streamer.bus.runtime.service import check
from streamer.config.fields import changed, fields
from streamer.config.service import MonitoringSettings
from streamer.config.settings import RunSettings
from streamer.detector import Detector
from streamer.formats.decoder import Decoder

# These say whose state it is, or belong to the process.
FIXED = {"bootstrap_servers", "group", "input_topic", "workers", *fields(MonitoringSettings)}


def reload(latest: Latest, settings: RunSettings) -> None:
    """Whatever a worker could refuse must be refused here, where it stops nothing."""
    Decoder(settings)
    SchemaLookup(settings)
    if not changed(latest.settings, settings) <= SEAMLESS:
        check(settings)
    Detector(settings).compile()
    latest.settings = settings
