"""Several workers on one machine, a process each."""

import logging
import multiprocessing
import signal
import sys
import threading
import time
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from streamer.bus.client.connection import route_client_log
from streamer.bus.runtime.service import serve, stop_signal, warm_up
from streamer.config.settings import RunSettings
from streamer.errors import StreamerError
from streamer.metrics import Metrics
from streamer.monitor import Monitor, share

log = logging.getLogger(__name__)
SPAWN = multiprocessing.get_context("spawn")
FIRST_PAUSE, LONGEST_PAUSE = 1.0, 300.0


class Restarts:
    """The pause before a killed worker is started again. It doubles while workers die young."""

    def __init__(self) -> None:
        self._pause = 0.0

    def pause(self, lifetime: float) -> float:
        doubled = min(max(2 * self._pause, FIRST_PAUSE), LONGEST_PAUSE)
        self._pause = doubled if lifetime < 2 * LONGEST_PAUSE else FIRST_PAUSE
        return self._pause


def supervise(settings: RunSettings, monitor: Monitor, stop: threading.Event) -> None:
    """A worker that is killed is replaced. One that fails by itself ends them all."""
    faults = SPAWN.SimpleQueue()
    numbers = range(settings.workers)
    processes: dict[int, BaseProcess] = {}
    restarts, starts = [Restarts() for _ in numbers], [0.0 for _ in numbers]
    try:
        while not stop.is_set():
            for number in numbers:
                if number not in processes and time.monotonic() >= starts[number]:
                    with monitor.pipe(number) as pipe:
                        process = SPAWN.Process(target=_work, args=(settings, number, pipe, faults))
                        process.start()
                    processes[number], starts[number] = process, time.monotonic()
                code = processes[number].exitcode if number in processes else None
                if code is None or stop.is_set():
                    continue
                if code > 0:
                    unknown = f"Worker {number} has failed. Its log says why."
                    raise StreamerError(unknown if faults.empty() else faults.get())
                pause = restarts[number].pause(time.monotonic() - starts[number])
                starts[number] = time.monotonic() + pause
                del processes[number]
                _report(number, code, pause)
            stop.wait(0.25)
    finally:
        for running in processes.values():
            running.terminate()
        for running in processes.values():
            running.join()


def _report(number: int, code: int, pause: float) -> None:
    ending = f"was ended by signal {-code}" if code else "has stopped"
    hint = ""
    if code == -signal.SIGKILL:
        hint = " If the system ran out of memory, lower max_memory or workers."
    log.warning("Worker %d %s, and is started again in %g s.%s", number, ending, pause, hint)


def _work(
    settings: RunSettings, number: int, pipe: Connection, faults: "multiprocessing.SimpleQueue[str]"
) -> None:
    stop, metrics = stop_signal(), Metrics()
    line = f"%(asctime)s %(levelname)s worker {number}: %(message)s"
    logging.basicConfig(format=line, datefmt="%F %T")
    logging.getLogger("streamer").setLevel(logging.INFO)
    route_client_log(settings)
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
