"""Runs a case at its two sizes, and prints what it has timed."""

import contextlib
import gc
import math
import sys
import tempfile
import time
from collections.abc import Callable
from typing import NamedTuple
from unittest.mock import patch

from streamer import cli

GROWTH, TARGET = 10, "<= 12"


class Case(NamedTuple):
    """`play` takes a size and a `Stopwatch`, with which it may time several measures."""

    play: Callable
    size: int  # the smaller one
    repeats: int


def case(size, repeats=2):
    return lambda play: Case(play, size, repeats)


class Stopwatch:
    """Keeps the least processor time of each measure, since noise only ever adds to it.

    That is the time of all this process' threads. It leaves out waiting, and the broker's work.
    """

    def __init__(self):
        self.seconds = {}

    @contextlib.contextmanager
    def __call__(self, measure):
        """The larger size takes the place of any `{}` in the measure's name."""
        gc.collect()
        start = time.process_time()
        yield
        taken = time.process_time() - start
        self.seconds[measure] = min(taken, self.seconds.get(measure, math.inf))


def compare(case, table, quick):
    size = max(2, case.size // GROWTH) if quick else case.size
    small, large = Stopwatch(), Stopwatch()
    case.play(size, small)  # This one may also compile and import, so it is never the only one.
    for _ in range(1 if quick else case.repeats):
        case.play(GROWTH * size, large)
        case.play(size, small)
    for measure, seconds in large.seconds.items():
        name = measure.format(f"{GROWTH * size:,}")
        table.add(name, seconds, small.seconds[measure], "s", TARGET)


def streamer(*words):
    """Run a command in this process, which leaves out start-up. Returns its lines of output."""
    with (
        tempfile.TemporaryFile("w+") as output,
        tempfile.TemporaryFile("w+") as messages,
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(messages),
        patch.object(sys, "argv", ["streamer", *map(str, words)]),
    ):
        cli.main()
        output.seek(0)
        return sum(1 for _ in output.buffer)
