"""Keeps a worker going in this process, through any failure that can pass."""

import contextlib
import gc
import logging
import signal
import threading
import time

from kafka import errors as kafka_errors

from streamer.bus.client import connection
from streamer.bus.client.connection import Unreachable
from streamer.bus.client.member import new_name
from streamer.bus.client.records import columns
from streamer.bus.client.topics import prepare
from streamer.bus.runtime.worker import Worker
from streamer.config.settings import Settings
from streamer.detector import Detector
from streamer.errors import StreamerError
from streamer.metrics import Metrics

log = logging.getLogger(__name__)
FIRST_PAUSE, LONGEST_PAUSE = 0.1, 10.0
GRANT = "Grant the rights that docs/guarantees.md lists."
# What no retry can mend.
CURES = {
    kafka_errors.TopicAuthorizationFailedError: GRANT,
    kafka_errors.GroupAuthorizationFailedError: GRANT,
    kafka_errors.TransactionalIdAuthorizationFailedError: GRANT,
    kafka_errors.ClusterAuthorizationFailedError: GRANT,
    kafka_errors.InconsistentGroupProtocolError: "Other consumers use this group. Choose another.",
    kafka_errors.InvalidSessionTimeoutError: "Set session_timeout within the broker's limits.",
    kafka_errors.InvalidTransactionTimeoutError: "Lower transaction_timeout to the broker's limit.",
    kafka_errors.MessageSizeTooLargeError: "Raise max.message.bytes on the service's topics.",
}


def check(settings: Settings) -> None:
    """At the start Kafka must answer, and the topics must fit. Later it is waited for."""
    try:
        with contextlib.closing(connection.admin(settings)) as admin:
            partitions = prepare(admin, settings).partitions
    except kafka_errors.KafkaError as error:
        _refuse(error)
        raise StreamerError(f"Kafka is not ready: {_line(error)}. Try again.") from None
    if settings.workers > partitions:
        log.warning("There are %d partitions, so some workers will only stand by.", partitions)


def stop_signal() -> threading.Event:
    """Set by SIGTERM or Ctrl-C."""
    stop = threading.Event()

    def handle(*_: object) -> None:
        # In a thread, since this may have interrupted `wait` while it held the event's lock.
        threading.Thread(target=stop.set).start()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, handle)
    return stop


def warm_up(settings: Settings) -> None:
    """Do the slow things now, since a worker that is in its group holds up the others."""
    Detector(settings).compile()
    columns(None, [])
    # A poll makes thousands of tuples, each of which would bring the next collection nearer.
    gc.freeze()
    gc.set_threshold(200_000)


def serve(settings: Settings, metrics: Metrics, stop: threading.Event) -> None:
    """Work until told to stop, going back to what is committed after each failure."""
    name, pause, again = new_name(settings), FIRST_PAUSE, False
    while not stop.is_set():
        metrics.beat()
        started = time.monotonic()
        try:
            _work(settings, metrics, stop, name, again)
        except (kafka_errors.KafkaError, Unreachable) as error:
            _refuse(error)
            lasted = time.monotonic() - started > 2 * LONGEST_PAUSE
            pause = FIRST_PAUSE if lasted else min(2 * pause, LONGEST_PAUSE)
            log.warning("%s. Resuming from the last commit in %.1f s.", _line(error), pause)
            metrics.recoveries.inc()
        again = True
        gc.collect()  # so that two copies of the state are never held
        stop.wait(pause)
    log.info("Stopped.")


def _work(
    settings: Settings, metrics: Metrics, stop: threading.Event, name: str, again: bool
) -> None:
    with contextlib.closing(Worker(settings, metrics, name, again)) as worker:
        worker.run(stop)


def _refuse(error: Exception) -> None:
    for kind, cure in CURES.items():
        # The client wraps many errors as text.
        if isinstance(error, kind) or kind.__name__ in str(error):
            raise StreamerError(f"Kafka refuses: {_line(error)}. {cure}") from None


def _line(error: Exception) -> str:
    return " ".join(str(error).split()).rstrip(".")[:400]
