"""`streamer forward`: keeps Alertmanager in step with the incidents."""

import argparse
import signal
import threading
from queue import SimpleQueue

from streamer.cli.signals import Hangups
from streamer.config.forward import ForwardSettings
from streamer.config.kafka import KafkaSettings
from streamer.config.settings import ForwarderSettings
from streamer.config.sources import add_flags, load

FIXED = {"metrics_host", "forward_metrics_port", "stuck_after"}  # A reload cannot change these.


def configure(parser: argparse.ArgumentParser) -> None:
    add_flags(parser, ForwardSettings, "Alertmanager")
    add_flags(parser, KafkaSettings, "Kafka")
    parser.add_argument(
        "--metrics-host", metavar="HOST", default=argparse.SUPPRESS, help="As for run."
    )


def main(arguments: argparse.Namespace) -> None:
    settings = load(ForwarderSettings, arguments)
    stop, hangups = threading.Event(), Hangups(settings, arguments)
    signal.signal(signal.SIGTERM, lambda *_: stop.set())

    from streamer.bus.client.connection import explained
    from streamer.forward.forwarder import Forwarder
    from streamer.metrics import ForwardMetrics
    from streamer.monitor import Monitor

    # A forwarder stores nothing, so a reload replaces it, once its successor has connected.
    waiting = SimpleQueue[Forwarder]()

    def connect(settings: ForwarderSettings) -> None:
        with explained(settings):
            waiting.put(Forwarder(settings))

    with Monitor(settings, "forward_metrics_port") as monitor, explained(settings):
        monitor.watch(metrics := ForwardMetrics())
        connect(settings)
        hangups.serve(connect, FIXED, monitor)
        while not stop.is_set():
            waiting.get().run(metrics, until=lambda: stop.is_set() or not waiting.empty())
