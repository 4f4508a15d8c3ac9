"""Keeps a worker going in this process, through any failure that can pass."""

import contextlib
import gc
import logging
import signal
import threading

import numpy as np
from kafka.errors import KafkaError

from streamer.bus.client.assembly import compile_assembly
from streamer.bus.client.cluster import Cluster, MissingTopic
from streamer.bus.client.connection import Unreachable, route_client_log
from streamer.bus.client.member import new_name
from streamer.bus.client.records import compile_parser
from streamer.bus.routing.order import compile_order
from streamer.bus.runtime.context import Latest
from streamer.bus.runtime.health import Health, line, refuse_fatal
from streamer.bus.runtime.memory import return_freed_memory
from streamer.bus.runtime.worker import Worker
from streamer.bus.topics.audit import broker_faults
from streamer.bus.topics.preparation import prepare
from streamer.config.settings import RunSettings
from streamer.detector import Detector
from streamer.detector.table.histograms import compile_quantiles
from streamer.errors import StreamerError
from streamer.events import Authorship, Batch
from streamer.metrics import Metrics

log = logging.getLogger(__name__)


def check(settings: RunSettings) -> None:
    """At the start Kafka must answer, and the topics must fit. Later both are waited for."""
    try:
        with Cluster(settings) as cluster:
            if faults := broker_faults(cluster, settings):
                raise StreamerError(" ".join(faults))
            partitions = prepare(cluster, settings).partitions
    except KafkaError as error:
        refuse_fatal(error)
        raise StreamerError(f"Kafka is not ready: {line(error)}. Try again.") from None
    if settings.workers > partitions:
        log.warning("There are %d partitions, so some workers will only stand by.", partitions)


def stop_signal() -> threading.Event:
    """An event that SIGTERM or Ctrl-C sets."""
    stop = threading.Event()

    def handle(*_: object) -> None:
        # Another thread sets it, since the signal may have come while `wait` held its lock.
        threading.Thread(target=stop.set).start()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, handle)
    return stop


def warm_up(settings: RunSettings) -> None:
    """Do the slow things now, since a worker that is in its group holds up the others."""
    Detector(settings).compile()
    compile_parser()
    compile_assembly()
    compile_order()
    if settings.format in ("otlp", "vector"):
        compile_quantiles()
    if settings.format == "otlp":
        from streamer.formats.presets.otlp.meaning import compile_otlp  # It is slow to import.

        compile_otlp()
        shared = Batch(["a"], np.zeros(1), np.zeros(1), authors=np.zeros(1, Authorship.dtype))
        Detector(settings).feed(shared)  # Events with writers have a loop of their own.
    # Each poll makes thousands of objects, which would set off the garbage collector every time.
    gc.freeze()
    gc.set_threshold(200_000)


def serve(
    settings: RunSettings, metrics: Metrics, stop: threading.Event, latest: Latest | None = None
) -> None:
    """Work until told to stop, going back to what is committed after each failure."""
    name, health, latest = new_name(settings), Health(settings, metrics), latest or Latest(settings)
    while not stop.is_set():
        metrics.beat()
        if latest.settings is not health.settings:
            health.settings = latest.settings
            route_client_log(health.settings)
        try:
            _work(Worker(health.settings, metrics, health, name), stop, latest)
        except (KafkaError, Unreachable, MissingTopic) as error:
            pause = health.failed(error)
        else:
            pause = 0  # It has been stopped, or has ended for the sake of new settings.
        gc.collect()  # so that two copies of the state are never held
        return_freed_memory()
        metrics.beat()
        stop.wait(pause)
    log.info("Stopped.")


def _work(worker: Worker, stop: threading.Event, latest: Latest) -> None:
    with contextlib.closing(worker):
        worker.run(stop, latest)
