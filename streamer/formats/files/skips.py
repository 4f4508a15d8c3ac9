"""The account of the rows that were not scored."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping

from streamer.errors import StreamerError
from streamer.events import Reject

TOLD = 5  # rejects of each reason that get a line of their own, unless all do
LISTED = 50  # stretches of lines that the last word on a reason names
log = logging.getLogger(__name__)


class Skips:
    """Of one file. Tells of the first few at once, and of the others in the end."""

    def __init__(self, shown: str, *, tell_all: bool = False) -> None:
        self.counts: Counter[str] = Counter()
        self._shown, self._tell_all = shown, tell_all
        self._lines: dict[str, list[list[int]]] = {}
        self._first: Reject | None = None

    def add(self, rejects: Iterable[Reject], skipped: Mapping[str, int]) -> None:
        self.counts.update(skipped)
        for reject in rejects:
            line, reason, detail = reject
            self._first = self._first or reject
            self.counts[reason] += 1
            if self._tell_all or self.counts[reason] <= TOLD:
                log.warning("%s, line %d skipped: %s", self._shown, line, _sentence(detail))
            stretches = self._lines.setdefault(reason, [[line, line]])
            if 0 <= line - stretches[-1][1] <= 1:
                stretches[-1][1] = line
            elif len(stretches) <= LISTED:
                stretches.append([line, line])

    def close(self, events: int) -> None:
        """Raises StreamerError if the file had rows, and not one of its `events` was scored."""
        if self._first and not events:
            raise StreamerError(
                f"{self._shown}: no row can be scored. "
                f"Line {self._first.origin}: {_sentence(self._first.detail)}"
            )
        self.tell()

    def tell(self) -> None:
        for reason, stretches in self._lines.items():
            if self.counts[reason] > TOLD and not self._tell_all:
                lines = ", ".join(f"{a}-{b}" if a < b else str(a) for a, b in stretches[:LISTED])
                more = " and more. --list-skipped names all" if len(stretches) > LISTED else ""
                count = f"{self.counts[reason]:,}"
                log.warning(
                    "%s: %s skipped as %s, on lines %s%s.", self._shown, count, reason, lines, more
                )


def _sentence(detail: str) -> str:
    return detail.removesuffix(".") + "."
