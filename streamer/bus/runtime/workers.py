"""Several workers on one machine, a process each."""

import logging
import multiprocessing
import sys
import threading
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from streamer.bus.runtime.service import serve, stop_signal, warm_up
from streamer.config.settings import Settings
from streamer.errors import StreamerError
from streamer.metrics import Metrics
from streamer.monitor import Monitor, share

log = logging.getLogger(__name__)
SPAWN = multiprocessing.get_context("spawn")


def supervise(settings: Settings, monitor: Monitor, stop: threading.Event) -> None:
    """A worker that is killed is replaced. One that fails by itself ends them all."""
    faults = SPAWN.SimpleQueue()

    def start(number: int) -> BaseProcess:
        with monitor.pipe(number) as pipe:
            process = SPAWN.Process(target=_work, args=(settings, number, pipe, faults))
            process.start()
        return process

    processes = [start(number) for number in range(settings.workers)]
    try:
        while not stop.wait(0.5):
            for number, process in enumerate(processes):
                if process.exitcode is None or stop.is_set():
                    continue
                if process.exitcode > 0:
                    unknown = f"Worker {number} has failed. Its log says why."
                    raise StreamerError(unknown if faults.empty() else faults.get())
                log.warning("Worker %d has ended, and is started again.", number)
                processes[number] = start(number)
    finally:
        for process in processes:
            process.terminate()
        for process in processes:
            process.join()


def _work(
    settings: Settings, number: int, pipe: Connection, faults: "multiprocessing.SimpleQueue[str]"
) -> None:
    stop, metrics = stop_signal(), Metrics()
    line = f"%(asctime)s %(levelname)s worker {number}: %(message)s"
    logging.basicConfig(format=line, datefmt="%F %T")
    logging.getLogger("streamer").setLevel(logging.INFO)
    share(metrics, pipe)

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            stop.set()

    threading.Thread(target=follow_parent, daemon=True).start()
    warm_up(settings)
    try:
        serve(settings, metrics, stop)
    except StreamerError as error:
        faults.put(str(error))
        sys.exit(1)
