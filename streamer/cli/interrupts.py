"""Ctrl-C as the end of the input, so that a command can still sum up what it has read."""

import signal
from collections.abc import Iterator
from typing import Self, TypeVar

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
