"""Serves /metrics, /healthz and /readyz for all the workers of one machine."""

import contextlib
import copy
import logging
import multiprocessing
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import Connection
from typing import Any, Self
from wsgiref.simple_server import WSGIRequestHandler

from prometheus_client import make_wsgi_app
from prometheus_client.core import Metric
from prometheus_client.exposition import ThreadingWSGIServer

from streamer.config.service import MonitoringSettings
from streamer.errors import StreamerError
from streamer.metrics import Status, Vitals, health_families

log = logging.getLogger(__name__)
SHARE_SECONDS = 0.5


class Monitor:
    """Serves until its `with` block ends. Each sample carries the label `worker`."""

    def __init__(self, settings: MonitoringSettings, port_setting: str = "metrics_port") -> None:
        self.config_refused = False  # True if the latest reload has left the old settings in force.
        self._stuck_after = settings.stuck_after
        self._workers: dict[int, Callable[[], Status]] = {}
        self._metrics = make_wsgi_app(self)
        host, port = settings.metrics_host, getattr(settings, port_setting)
        try:
            self._server = (_IPv6Server if ":" in host else _Server)((host, port), _QuietHandler)
        except OSError as error:
            raise StreamerError(
                f"Cannot serve metrics on {host}:{port}: {error.strerror}. "
                f"Change metrics_host or {port_setting}; port 0 picks a free one."
            ) from None
        self._server.set_app(self._answer)
        self.port = self._server.server_port
        log.info("Metrics are at http://%s:%d/metrics", host, self.port)

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=[0.1], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def watch(self, metrics: Vitals) -> None:
        """Serve the one worker that runs in this process."""
        self._workers[0] = metrics.status

    def pipe(self, worker: int) -> Connection:
        """Serve a worker in another process, which passes the result to `share`."""
        receiver, sender = multiprocessing.Pipe(duplex=False)
        latest = Status([], time.monotonic(), ready=False)

        def receive() -> None:
            nonlocal latest
            with receiver, contextlib.suppress(EOFError, OSError):
                while True:
                    latest = receiver.recv()
            latest = Status([], -float("inf"), ready=False)  # it has died

        threading.Thread(target=receive, daemon=True).start()
        self._workers[worker] = lambda: latest
        return sender

    def collect(self) -> Iterator[Metric]:
        merged: dict[str, Metric] = {}
        for worker, status in self._statuses().items():
            health = health_families(
                self._healthy(status), self._ready(status), self.config_refused
            )
            for family in [*health, *status.families]:
                if family.name not in merged:
                    merged[family.name] = copy.copy(family)
                    merged[family.name].samples = []
                merged[family.name].samples += [
                    sample._replace(labels=sample.labels | {"worker": str(worker)})
                    for sample in family.samples
                    if not sample.name.endswith("_created")  # which would double every counter
                ]
        return iter(merged.values())

    def _statuses(self) -> dict[int, Status]:
        return {worker: status() for worker, status in self._workers.copy().items()}

    def _healthy(self, status: Status) -> bool:
        return not status.failing and time.monotonic() - status.beat < self._stuck_after

    def _ready(self, status: Status) -> bool:
        return status.ready and self._healthy(status)

    def _answer(self, request: dict[str, Any], respond: Any) -> Iterable[bytes]:
        path = request["PATH_INFO"]
        if path == "/metrics":
            return self._metrics(request, respond)  # type: ignore[no-any-return]
        if path == "/healthz":
            code, text = self._probe(self._healthy, "dead, stuck or failing to commit")
        elif path == "/readyz":
            code, text = self._probe(self._ready, "not ready")
        else:
            code, text = "404 Not Found", "Try /metrics, /healthz or /readyz."
        respond(code, [("Content-Type", "text/plain; charset=utf-8")])
        return [f"{text}\n".encode()]

    def _probe(self, passes: Callable[[Status], bool], fault: str) -> tuple[str, str]:
        statuses = self._statuses()
        failing = [f"worker {n} is {fault}" for n, status in statuses.items() if not passes(status)]
        if failing or not statuses:
            return "503 Service Unavailable", "\n".join(failing) or "starting"
        return "200 OK", "ok"


def share(metrics: Vitals, pipe: Connection) -> None:
    """Keep sending this process's metrics to the `Monitor` that made the pipe."""

    def send() -> None:
        with contextlib.suppress(OSError):  # the monitor has gone
            while True:
                pipe.send(metrics.status())
                time.sleep(SHARE_SECONDS)

    threading.Thread(target=send, daemon=True).start()


class _Server(ThreadingWSGIServer):
    def handle_error(self, request: Any, client_address: Any) -> None:
        log.debug("A request for metrics failed.", exc_info=True)


class _IPv6Server(_Server):
    address_family = socket.AF_INET6


class _QuietHandler(WSGIRequestHandler):
    timeout = 30  # a silent client must not hold a thread for ever

    def log_message(self, *_: Any) -> None:
        pass
