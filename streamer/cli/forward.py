"""`streamer forward`: keeps Alertmanager in step with the incidents."""

import argparse
import signal
import threading

from streamer.config.forward import ForwardSettings
from streamer.config.kafka import KafkaSettings
from streamer.config.settings import ForwarderSettings
from streamer.config.sources import add_flags, load


def configure(parser: argparse.ArgumentParser) -> None:
    add_flags(parser, ForwardSettings, "Alertmanager")
    add_flags(parser, KafkaSettings, "Kafka")
    parser.add_argument(
        "--metrics-host", metavar="HOST", default=argparse.SUPPRESS, help="As for run."
    )


def main(arguments: argparse.Namespace) -> None:
    from streamer.bus.client.connection import explained
    from streamer.forward.forwarder import forward
    from streamer.metrics import ForwardMetrics
    from streamer.monitor import Monitor

    settings = load(ForwarderSettings, arguments)
    stop, metrics = threading.Event(), ForwardMetrics()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    with Monitor(settings, "forward_metrics_port") as monitor, explained(settings):
        monitor.watch(metrics)
        forward(settings, metrics, stop)
