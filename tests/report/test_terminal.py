import io
import os
import pty
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from streamer.events import Alert
from streamer.outages.timeline import Timeline
from streamer.report import terminal

HOSTILE = "[red]a[/]:smile:\x1b]0;title\x07\x9b2J\r\n\u202eb"
SHOWN = r"[red]a[/]:smile:\x1b]0;title\x07\x9b2J\r\n\u202eb"


@pytest.fixture
def console():
    """With markup and emoji on, which the printers must not rely on being off."""
    return Console(file=io.StringIO(), width=200)


def alert(**fields):
    return Alert(
        **{"id": "1", "kind": "event", "key": "cpu", "timestamp": "2025-03-09T01:00:00Z"} | fields
    )


@given(st.text(st.characters()))
def test_any_text_becomes_printable(text):
    assert terminal.plain(text).isprintable()


def test_ordinary_names_are_left_alone():
    name = 'température{pièce="居間", path="C:\\logs"}'
    assert terminal.plain(name) == name


def test_alerts_read_as_a_table(console):
    flagged = {"flagged": True, "p_value": 3e-7, "severity": "page", "direction": "up"}
    printer = terminal.AlertPrinter(Timeline(every_event=True), console, names=["居間の温度"])
    printer.show([alert(**flagged, value=12345.6, expected=0.123456, view="value")])
    printer.show([])
    printer.show(
        [
            alert(kind="resolved", reason="rebaselined", old_level=100.0, new_level=65.0),
            alert(kind="silence", key="居間の温度", severity="page", incident="1"),
            alert(value=4.0),
        ]
    )
    assert console.file.getvalue().splitlines() == [
        "time (UTC)           status    series      detail",
        "2025-03-09 01:00:00  page      cpu         "
        "12,346 at 01:00, where about 0.123 is usual (p=3e-07)",
        "2025-03-09 01:00:00  resolved  cpu         the level is 65, and was 100",
        "2025-03-09 01:00:00  page      居間の温度  went silent, as noticed at 01:00",
        "2025-03-09 01:00:00  warmup    cpu         4 at 01:00",
    ]


def test_markup_and_control_characters_stay_text(console):
    terminal.AlertPrinter(console=console).show(
        alert(key=key, labels={"service": HOSTILE}, incident=key, severity="page")
        for key in (HOSTILE, "other")
    )
    terminal.table([HOSTILE], [[HOSTILE]], console=console)
    terminal.unscored({HOSTILE: 1}, console)
    printed = console.file.getvalue()
    assert printed.count(SHOWN) == 5 and printed.replace("\n", "").isprintable()


def test_the_summary_counts_all_that_was_not_scored(console):
    counts = {"events": 12000, "series": 1, "flagged": 3, "incidents": 2, "pages": 1}
    terminal.summary(**counts, seconds=0.26, skipped={"late": 2, "ignored": 0}, console=console)
    assert console.file.getvalue().splitlines() == [
        "12,000 events of 1 series in 0.3 s: 3 flagged, 2 incidents, 1 page.",
        "Not scored: 2 late.",
    ]


@pytest.mark.parametrize("on_terminal", [True, False])
def test_the_bar_shows_only_on_a_terminal_and_leaves_the_output_alone(on_terminal):
    code = (
        "import logging; logging.basicConfig(); from streamer.report.terminal import progress\n"
        "with progress('[b]Scoring', 4) as advance: advance(3); print('data'); logging.error('x')"
    )
    reader, writer = pty.openpty() if on_terminal else os.pipe()
    options = {"stdout": subprocess.PIPE, "stderr": writer, "env": {"TERM": "xterm"}}
    assert subprocess.run([sys.executable, "-c", code], check=True, **options).stdout == b"data\n"
    os.write(writer, b"end")
    shown = b""
    while not shown.endswith(b"end"):
        shown += os.read(reader, 4096)
    os.close(reader), os.close(writer)
    if on_terminal:
        assert b"[b]Scoring" in shown and b"75%" in shown
        assert b"\x1b[2KERROR:root:x" in shown, "the bar is wiped before a log line"
    else:
        assert shown == b"ERROR:root:x\nend"
