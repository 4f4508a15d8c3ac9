"""Alerts, tables and progress for a person at a terminal."""

import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from streamer.events import Alert
from streamer.outages.timeline import Timeline
from streamer.outages.words import local_time
from streamer.wording import counted

OUTPUT = Console(markup=False, emoji=False, highlight=False)
ERRORS = Console(markup=False, emoji=False, highlight=False, stderr=True)
STYLES = {
    **{"page": "bold red", "joined": "red", "outage": "bold red", "notice": "yellow"},
    **{"resolved": "green", "over": "bold green", "ok": "dim", "warmup": "dim"},
}
MANY = 1000  # With fewer incidents than this, grouping them takes no time to speak of.
WIDEST_NAME = 48  # A longer name is printed whole, but does not widen its column.


def plain(text: str) -> str:
    """Spell out all that a terminal would act on: escapes, line breaks, bidirectional overrides."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


class AlertPrinter:
    """Prints a timeline as a table that grows a line at a time, so that it can follow a stream."""

    def __init__(
        self, timeline: Timeline | None = None, console: Console = OUTPUT, names: Iterable[str] = ()
    ) -> None:
        """`names` are series known in advance, to size their column by."""
        self._timeline, self._console = timeline or Timeline(), console
        self._width = len("series")
        self._started = False
        self._next_flush = 0.0
        self._fit(map(plain, names))

    def show(self, alerts: Iterable[Alert] = ()) -> None:
        """Print these alerts, and any that were added to the timeline.

        With very many incidents, rows wait for a later call or for `flush`, so that grouping them
        again and again takes only a small share of the time.
        """
        for alert in alerts:
            self._timeline.add(alert)
        if len(self._timeline.outages.incidents) < MANY or time.monotonic() >= self._next_flush:
            self.flush()

    def flush(self) -> None:
        started = time.monotonic()
        rows, zone = list(self._timeline.rows()), self._timeline.zone
        self._next_flush = started + 5 * (time.monotonic() - started)
        if not rows:
            return
        names = [plain(row.name) for row in rows]
        self._fit(names)
        text, heading = Text(), f"{f'time ({zone})':19}  "
        if not self._started:
            self._started = True
            text.append(f"{heading}{'status':10}{self._pad('series')}detail\n", "bold")
        for row, name in zip(rows, names, strict=True):
            when = f"{local_time(row.time, zone):%Y-%m-%d %H:%M:%S}"
            text.append(when.ljust(len(heading)), "dim")
            text.append(f"{row.status:10}", STYLES[row.status])
            text.append(self._pad(name), "bold" if row.status in ("page", "outage") else None)
            text.append(plain(row.detail) + "\n")
        self._console.print(text, end="", soft_wrap=True)

    def _fit(self, names: Iterable[str]) -> None:
        self._width = max([self._width, *(min(cell_len(name), WIDEST_NAME) for name in names)])

    def _pad(self, name: str) -> str:
        return name + " " * max(2, self._width + 2 - cell_len(name))


def summary(
    *,
    events: int,
    series: int,
    flagged: int,
    incidents: int,
    pages: int,
    seconds: float,
    skipped: Mapping[str, int] | None = None,
    console: Console = ERRORS,
) -> None:
    """The last lines of a run. `skipped` counts what was not scored, by reason."""
    work = f"{counted(events, 'event')} of {counted(series, 'series')} in {seconds:.1f} s: "
    found = f"{flagged:,} flagged, {counted(incidents, 'incident')}, {counted(pages, 'page')}."
    console.print(Text.assemble(work, (found, "bold")), soft_wrap=True)
    unscored(skipped or {}, console)


def unscored(skipped: Mapping[str, int], console: Console = ERRORS) -> None:
    if reasons := [f"{count:,} {reason}" for reason, count in skipped.items() if count]:
        console.print(Text(plain(f"Not scored: {', '.join(reasons)}."), "yellow"), soft_wrap=True)


def table(
    headers: Sequence[str],
    rows: Iterable[Sequence[str | Text]],
    *,
    numbers: Iterable[str] = (),
    console: Console = OUTPUT,
) -> None:
    """Print a table, with the columns named in `numbers` aligned to the right."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    right = set(numbers)
    for header in headers:
        grid.add_column(
            Text(plain(header)), justify="right" if header in right else "left", overflow="fold"
        )
    for row in rows:
        grid.add_row(*(cell if isinstance(cell, Text) else Text(plain(cell)) for cell in row))
    console.print(grid)


@contextmanager
def progress(label: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Show a bar on a terminal until the work ends. Yields `advance(amount)`.

    Without a total it shows the amount so far.
    """
    amount = TaskProgressColumn(text_format_no_percentage="{task.completed:,.0f}")
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        amount,
        TimeElapsedColumn(),
        # Alerts scroll above the bar only if the same console prints both.
        console=OUTPUT if OUTPUT.is_terminal else ERRORS,
        disable=not ERRORS.is_terminal,
        redirect_stdout=False,
        transient=True,
    ) as bar:
        task = bar.add_task(plain(label), total=total)
        with _logging_above_the_bar():
            yield lambda amount: bar.advance(task, amount)


@contextmanager
def _logging_above_the_bar() -> Iterator[None]:
    """The bar replaces `sys.stderr`, but the log's handler still holds the original."""
    handlers = [each for each in logging.root.handlers if type(each) is logging.StreamHandler]
    streams = [handler.setStream(sys.stderr) for handler in handlers]
    try:
        yield
    finally:
        for handler, stream in zip(handlers, streams, strict=True):
            handler.setStream(stream or handler.stream)
