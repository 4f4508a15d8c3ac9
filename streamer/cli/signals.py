"""Ctrl-C as the end of a command's input, and SIGHUP as the request to read the config again."""

import argparse
import logging
import signal
import threading
from collections.abc import Callable, Collection, Iterator
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, Self, TypeVar

from streamer.config.fields import changed
from streamer.config.sources import load
from streamer.errors import StreamerError
from streamer.wording import listed

if TYPE_CHECKING:
    from streamer.monitor import Monitor

log = logging.getLogger(__name__)
Item = TypeVar("Item")


class Interrupt:
    """The first Ctrl-C stops `until`, and lets any other work finish. The second stops at once."""

    def __init__(self) -> None:
        self.happened = self._waiting = False

    def __enter__(self) -> Self:
        self._previous = signal.getsignal(signal.SIGINT)
        if self._previous is not signal.SIG_IGN:  # A shell ignores it for background jobs.
            signal.signal(signal.SIGINT, self._handle)
        return self

    def __exit__(self, *_: object) -> None:
        signal.signal(signal.SIGINT, self._previous)

    def until(self, items: Iterator[Item]) -> Iterator[Item]:
        """The items that arrive before Ctrl-C."""
        while not self.happened:
            try:
                self._waiting = True
                item = next(items)
            except (StopIteration, KeyboardInterrupt):
                return
            finally:
                self._waiting = False
            yield item

    def _handle(self, *_: object) -> None:
        self.happened = True
        signal.signal(signal.SIGINT, self._previous)
        if self._waiting:
            raise KeyboardInterrupt


class Hangups:
    """Reloads the settings on SIGHUP. A signal that comes before `serve` waits for it."""

    def __init__(self, settings: Any, arguments: argparse.Namespace) -> None:
        self._settings, self._arguments = settings, arguments
        self._requests = SimpleQueue[int]()  # Unlike a lock, it is safe in a signal handler.
        signal.signal(signal.SIGHUP, lambda number, _: self._requests.put(number))

    def serve(
        self, apply: Callable[[Any], None], fixed: Collection[str], monitor: "Monitor"
    ) -> None:
        """From a thread, give new settings to `apply`, which may refuse them with StreamerError.

        A change of the `fixed` ones is refused here.
        """

        def serve_requests() -> None:
            while self._requests.get():
                try:
                    news = self._reload(apply, fixed)
                except StreamerError as error:
                    monitor.config_refused = True
                    log.error("The config is refused, and the old one stays. %s", error)
                else:
                    monitor.config_refused = False
                    log.info("Reloaded the config, %s.", news)

        threading.Thread(target=serve_requests, daemon=True).start()

    def _reload(self, apply: Callable[[Any], None], fixed: Collection[str]) -> str:
        settings = load(type(self._settings), self._arguments)
        if not (names := changed(self._settings, settings)):
            return "which has not changed"
        if stuck := sorted(names.intersection(fixed)):
            raise StreamerError(f"A change of {listed(stuck, len(stuck))} needs a restart.")
        apply(settings)
        self._settings = settings
        return f"with a change of {listed(sorted(names), 10)}"
