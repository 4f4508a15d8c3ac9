"""`streamer run`: the service."""

import argparse
import os
import signal
from functools import partial

from streamer.cli.signals import Hangups
from streamer.config.detector import DetectorSettings
from streamer.config.input import InputSettings, RegistrySettings
from streamer.config.service import MonitoringSettings, OutputSettings, ServiceSettings
from streamer.config.settings import RunSettings
from streamer.config.sources import add_flags, load


def configure(parser: argparse.ArgumentParser) -> None:
    add_flags(parser, ServiceSettings, "Kafka")
    add_flags(parser, MonitoringSettings, "metrics")
    add_flags(parser, DetectorSettings, "detection")
    add_flags(parser, InputSettings, "input")
    add_flags(parser, RegistrySettings, "schema registry")
    add_flags(parser, OutputSettings, "output")


def main(arguments: argparse.Namespace) -> None:
    settings = load(RunSettings, arguments)
    # Until work begins there is nothing to save, and compiling cannot be interrupted otherwise.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    hangups = Hangups(settings, arguments)

    from streamer.bus.client.connection import route_client_log
    from streamer.bus.runtime.context import Latest
    from streamer.bus.runtime.reload import FIXED, reload
    from streamer.bus.runtime.service import check, serve, stop_signal, warm_up
    from streamer.bus.runtime.supervisor import supervise
    from streamer.metrics import Metrics
    from streamer.monitor import Monitor

    route_client_log(settings)
    check(settings)
    with Monitor(settings) as monitor:
        monitor.watch(metrics := Metrics())  # healthy while it compiles
        warm_up(settings)
        stop, latest = stop_signal(), Latest(settings)
        hangups.serve(partial(reload, latest), FIXED, monitor)
        if settings.workers > 1:
            supervise(latest, monitor, stop)
        else:
            serve(settings, metrics, stop, latest)
