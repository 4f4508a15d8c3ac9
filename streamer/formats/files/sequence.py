"""Puts a file's events in order of time, as far as the order of its rows shows it."""

import logging
import pickle
import tempfile
from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta, tzinfo
from itertools import chain

import numpy as np

from streamer.events import Batch
from streamer.formats.decoder import Decoded
from streamer.formats.files.source import Input

HOUR = 3600
ENOUGH = 100  # So many steps in time show a file's order.
MOST = 500_000  # At most so many events wait for the order, and so many series are followed.
JITTER = 60  # Far into a file, rows that are up to this many seconds late count as sorted.
PLACES = 2**28 - 1  # These bits hold any event's place in its batch.
log = logging.getLogger(__name__)


class Steps:
    """Counts how often a series' time goes forward or back, and finds the longest step back."""

    def __init__(self, forward: int = 0) -> None:
        self.forward, self.back = forward, 0
        self.longest = (0.0, 0)  # its seconds and its line
        self._series, self._latest, self._newest = np.zeros(0, np.int64), np.zeros(0), -np.inf
        self._passed: list[Batch] = []

    def add(self, batch: Batch) -> None:
        """To save time, a sorted batch is searched only if the next one turns out not to be."""
        delays = np.maximum.accumulate(np.maximum(batch.times, self._newest)) - batch.times
        if self.forward >= ENOUGH and (delays <= (JITTER if self.forward > 10_000 else 0)).all():
            self._passed, self.forward = [batch], self.forward + len(batch)
        else:
            while self._passed:
                self._search(self._passed.pop())
            self._search(batch)
        self._newest = batch.times.max(initial=self._newest)

    def _search(self, batch: Batch) -> None:
        series = np.append(self._series, np.fromiter(map(hash, batch.keys), np.int64, len(batch)))
        # Sorting the hashes with each one's place in its low bits is far quicker than argsort.
        order = np.sort(series & ~PLACES | np.arange(len(series))) & PLACES
        series, times = series[order], np.append(self._latest, batch.times)[order]
        last = np.diff(series, append=-1) != 0  # No hash is -1.
        steps = np.where(last, 0, np.diff(times, append=0))
        self.forward += int(np.count_nonzero(steps > 0))
        self.back += int(np.count_nonzero(steps < 0))
        if (least := steps.min(initial=0)) < -self.longest[0] and batch.origins is not None:
            row = order[np.flatnonzero(steps == least) + 1].min() - len(self._series)
            self.longest = -least, batch.origins[row]
        self._series, self._latest = series[last][:MOST], times[last][:MOST]


def in_order(parts: Iterator[Decoded], source: Input) -> Iterator[Decoded]:
    order, steps, head, events = source.settings.order, Steps(), [], 0
    for part in parts if order == "auto" else ():
        head.append(part)
        steps.add(part.batch)
        events += len(part.batch) + len(part.rejects)
        if steps.forward + steps.back >= ENOUGH or events > MOST or source.slow:
            break
    parts = chain(iter(head), parts)
    if order == "reversed" or steps.back > max(1, 9 * steps.forward):
        log.info("%s runs from newest to oldest, so it is scored from its end.", source.shown)
        parts = _reversed(parts, source)
    steps, latest, head = Steps(forward=ENOUGH), dict[str, tuple[float, float]](), []
    for part in parts:
        if source.local_zone:
            _unfold(part.batch, source.local_zone, latest)
        steps.add(part.batch)
        yield part
    if steps.back and order != "as-is":
        seconds, line = steps.longest
        cure = "Sort them by time" + (
            ", or give local times their --timezone." if seconds <= HOUR else "."
        )
        log.warning(
            f"{source.shown}: time goes back by {timedelta(seconds=seconds)} at line {line} (steps "
            f"back in all: {steps.back:,}). Rows were scored as they came, repeats too. {cure}"
        )


def _reversed(parts: Iterator[Decoded], source: Input) -> Iterator[Decoded]:
    """The batches wait in a temporary file, so that memory stays bounded."""
    steps, starts = Steps(), []
    with tempfile.TemporaryFile() as spool:
        for part in parts:
            steps.add(part.batch)
            starts.append(spool.tell())
            pickle.dump(part.batch, spool, pickle.HIGHEST_PROTOCOL)
            yield part._replace(batch=part.batch.select(np.zeros(0, np.int64)))
        if not (turn := source.settings.order == "reversed" or steps.back > steps.forward):
            log.warning("%s only starts so, and is scored as it is.", source.shown)
        for start in reversed(starts) if turn else starts:
            spool.seek(start)
            batch = pickle.load(spool)
            if turn:  # The events of one line keep their order.
                batch = batch.select(np.lexsort((batch.times, -batch.origins)))
            yield Decoded(batch, [], Counter())


def _unfold(batch: Batch, zone: tzinfo, latest: dict[str, tuple[float, float]]) -> None:
    """Tell apart the two hours that a local clock shows alike in autumn.

    Such times were read as the first hour. One belongs to the second if its series would otherwise
    go back by over a minute, or stand still although it is hourly. `latest` holds each series' last
    time and step.
    """
    hours, places = np.unique(batch.times // HOUR * HOUR, return_inverse=True)
    now = [datetime.fromtimestamp(hour, zone).utcoffset() for hour in hours]
    soon = [datetime.fromtimestamp(hour + 3 * HOUR, zone).utcoffset() for hour in hours]
    for row in np.flatnonzero((np.array(now) != np.array(soon))[places]).tolist():
        time, (before, step) = batch.times[row], latest.get(batch.keys[row], (-np.inf, np.inf))
        if 60 < before - time < 2 * HOUR or (time == before and step == HOUR):
            time = batch.times[row] = datetime.fromtimestamp(time, zone).replace(fold=1).timestamp()
        latest[batch.keys[row]] = time, min(time - before, HOUR)
