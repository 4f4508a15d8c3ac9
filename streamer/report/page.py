"""One self-contained page that shows a backtest."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from streamer.events import Batch


class Report:
    def __init__(self, detector: Any, title: str, compare: Sequence[str] = ()) -> None:
        self._detector = detector

    def feed(self, batch: Batch) -> Any:
        """Use in place of `detector.feed`."""
        return self._detector.feed(batch)

    def write(self, path: Path, skipped: Any = None) -> None:
        raise NotImplementedError
