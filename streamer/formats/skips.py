"""Logs the rows of a file that were not scored: the first few at once, the rest at the end."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping

from streamer.errors import StreamerError
from streamer.events import Reject

TOLD = 5  # rejects of each reason that are logged at once
LISTED = 50  # ranges of lines that are listed for each reason at the end
log = logging.getLogger(__name__)


class Skips:
    def __init__(self, shown: str, *, tell_all: bool = False) -> None:
        self.counts, self._lines = Counter[str](), dict[str, list[list[int]]]()
        self._shown, self._tell_all, self._first = shown, tell_all, ""

    def add(self, rejects: Iterable[Reject], skipped: Mapping[str, int]) -> None:
        self.counts.update(skipped)
        for line, reason, detail in rejects:
            self._first = self._first or f"Line {line}: {detail.removesuffix('.')}."
            self.counts[reason] += 1
            if self._tell_all or self.counts[reason] <= TOLD:
                log.warning("%s, line %d skipped: %s.", self._shown, line, detail.removesuffix("."))
            ranges = self._lines.setdefault(reason, [[line, line]])
            if 0 <= line - ranges[-1][1] <= 1:
                ranges[-1][1] = line
            elif len(ranges) <= LISTED:
                ranges.append([line, line])

    def close(self, events: int) -> None:
        """List the skipped lines. Raises StreamerError if there are some and no scored `events`."""
        if self._first and not events:
            raise StreamerError(f"{self._shown}: no row can be scored. {self._first}")
        for reason, ranges in self._lines.items():
            if (count := self.counts[reason]) > TOLD and not self._tell_all:
                lines = ", ".join(f"{a}-{b}" if a < b else str(a) for a, b in ranges[:LISTED])
                more = " and more. --list-skipped names all" if len(ranges) > LISTED else ""
                log.warning(
                    f"{self._shown}: {count:,} skipped as {reason}, on lines {lines}{more}."
                )
