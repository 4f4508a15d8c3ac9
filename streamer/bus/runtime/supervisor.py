"""Several workers on one machine, a process each."""

import contextlib
import logging
import multiprocessing
import signal
import sys
import threading
import time
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from streamer.bus.client.connection import route_client_log
from streamer.bus.runtime.context import Latest
from streamer.bus.runtime.service import serve, stop_signal, warm_up
from streamer.config.settings import RunSettings
from streamer.detector import Detector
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


def supervise(latest: Latest, monitor: Monitor, stop: threading.Event) -> None:
    """A worker that is killed is replaced. One that fails by itself ends them all."""
    faults, settings = SPAWN.SimpleQueue(), latest.settings
    numbers = range(settings.workers)
    processes: dict[int, BaseProcess] = {}
    reloads: dict[int, Connection] = {}  # by which each worker gets new settings
    restarts, starts = [Restarts() for _ in numbers], [0.0 for _ in numbers]
    try:
        while not stop.is_set():
            if latest.settings is not settings:
                settings = latest.settings
                for number in processes:
                    with contextlib.suppress(OSError):  # One that has died starts with them.
                        reloads[number].send(settings)
            for number in numbers:
                if number not in processes and time.monotonic() >= starts[number]:
                    receiver, reloads[number] = SPAWN.Pipe(duplex=False)
                    with receiver, monitor.pipe(number) as pipe:
                        arguments = settings, number, pipe, receiver, faults
                        process = SPAWN.Process(target=_work, args=arguments)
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
    settings: RunSettings,
    number: int,
    pipe: Connection,
    reloads: Connection,
    faults: "multiprocessing.SimpleQueue[str]",
) -> None:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # The supervisor reloads for all its workers.
    stop, metrics, latest = stop_signal(), Metrics(), Latest(settings)
    line = f"%(asctime)s %(levelname)s worker {number}: %(message)s"
    logging.basicConfig(format=line, datefmt="%F %T")
    logging.getLogger("streamer").setLevel(logging.INFO)
    route_client_log(settings)
    share(metrics, pipe)

    def follow_parent() -> None:
        """Take new settings from the supervisor, and stop once it has gone."""
        with contextlib.suppress(EOFError, OSError):
            while True:
                Detector(reloaded := reloads.recv()).compile()
                latest.settings = reloaded
        stop.set()

    threading.Thread(target=follow_parent, daemon=True).start()
    warm_up(settings)
    try:
        serve(settings, metrics, stop, latest)
    except StreamerError as error:
        faults.put(str(error))
        sys.exit(1)
