"""Files that run from newest to oldest are turned round."""

import logging
import pickle
import tempfile
from collections import Counter
from collections.abc import Iterator
from itertools import chain

import numpy as np

from streamer.events import Batch
from streamer.formats.decoder import Decoded
from streamer.formats.files.source import Source

ENOUGH = 10_000  # steps that show the order
HEAD = 500_000  # events that are held back, at most, to find it
log = logging.getLogger(__name__)


class Steps:
    """Counts how often a series' time goes forward, and how often back."""

    def __init__(self) -> None:
        self.forward = self.back = 0
        self._latest: dict[str, float] = {}

    def add(self, batch: Batch) -> None:
        latest = self._latest
        for key, time in zip(batch.keys, batch.times.tolist(), strict=True):
            before, latest[key] = latest.get(key, time), time
            self.forward += time > before
            self.back += time < before

    @property
    def count(self) -> int:
        return self.forward + self.back

    @property
    def newest_first(self) -> bool:
        return self.back >= 2 and self.back > 9 * self.forward


def in_order(parts: Iterator[Decoded], order: str, source: Source) -> Iterator[Decoded]:
    if order == "as-is":
        yield from parts
        return
    steps, head, events = Steps(), [], 0
    for part in parts:  # A fleet's first rows may all be of different series.
        head.append(part)
        steps.add(part.batch)
        events += len(part.batch) + len(part.rejects)
        if steps.count >= 100 or events > HEAD or source.slow:
            break
    if order == "reversed" or steps.newest_first:
        log.info("%s runs from newest to oldest, so it is scored from its end.", source.shown)
        yield from _reversed(chain(head, parts), forced=order == "reversed", shown=source.shown)
        return
    while head:
        yield head.pop(0)
    for part in parts:
        if steps.count < ENOUGH and events < HEAD:
            steps.add(part.batch)
            events += len(part.batch)
        yield part
    _warn_of_disorder(steps, source.shown)


def _reversed(parts: Iterator[Decoded], *, forced: bool, shown: str) -> Iterator[Decoded]:
    """By way of a temporary file that has no name, so memory stays bounded."""
    steps, starts = Steps(), []
    with tempfile.TemporaryFile() as spool:
        for part in parts:
            steps.add(part.batch)
            starts.append(spool.tell())
            pickle.dump(part.batch, spool, pickle.HIGHEST_PROTOCOL)
            yield part._replace(batch=part.batch.select(np.zeros(0, np.int64)))
        turn = forced or steps.back > steps.forward
        if not turn:
            log.warning("%s only starts so, and is scored as it is.", shown)
        for start in reversed(starts) if turn else starts:
            spool.seek(start)
            batch = pickle.load(spool)
            if turn:  # a line's events of one time keep their order
                batch = batch.select(np.lexsort((batch.times, -batch.origins)))
            yield Decoded(batch, [], Counter())


def _warn_of_disorder(steps: Steps, shown: str) -> None:
    if steps.back >= 2 and 4 * steps.back > steps.forward:
        log.warning(
            "%s: time goes back in %d of the first %d steps, and rows were scored as they came. "
            "Sort them by time, or pass --order reversed if the newest is first.",
            *(shown, steps.back, steps.count),
        )
