"""Changing the settings of a running service, on SIGHUP.

A thread checks the new settings and compiles what they need, while the workers go on with the old
ones. Each worker then switches between two rounds.
"""

import logging
import threading
from collections.abc import Callable
from queue import SimpleQueue

from streamer.bus.runtime.context import SEAMLESS, Latest, changed
from streamer.bus.runtime.schemas import SchemaLookup
from streamer.bus.runtime.service import check
from streamer.config.fields import fields
from streamer.config.monitoring import MonitoringSettings
from streamer.config.settings import RunSettings
from streamer.detector import Detector
from streamer.errors import StreamerError
from streamer.formats.decoder import Decoder
from streamer.wording import listed

log = logging.getLogger(__name__)
# These say whose state it is, or belong to the process.
FIXED = {"bootstrap_servers", "group", "input_topic", "workers", *fields(MonitoringSettings)}


def reload_on_request(
    requests: "SimpleQueue[object]", load: Callable[[], RunSettings], latest: Latest
) -> None:
    def serve_requests() -> None:
        while True:
            requests.get()
            try:
                _reload(load(), latest)
            except StreamerError as error:
                log.error("The config is refused, and the old one stays. %s", error)

    threading.Thread(target=serve_requests, daemon=True).start()


def _reload(settings: RunSettings, latest: Latest) -> None:
    if not (names := changed(latest.settings, settings)):
        log.info("Reloaded the config, which has not changed.")
        return
    if fixed := sorted(names & FIXED):
        raise StreamerError(f"A change of {listed(fixed, len(fixed))} needs a restart.")
    # Whatever a worker could refuse must be refused here, where it stops nothing.
    Decoder(settings)
    SchemaLookup(settings)
    if not names <= SEAMLESS:
        check(settings)
    Detector(settings).compile()
    latest.settings = settings
    log.info("Reloaded the config, with a change of %s.", listed(sorted(names), 10))
