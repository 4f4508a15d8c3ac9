"""Runs a case at its two sizes, and prints what it has timed."""

import contextlib
import gc
import multiprocessing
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
    """Keeps the processor time of each measure.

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
        self.seconds[measure] = time.process_time() - start


def compare(case, table, quick):
    size = max(2, case.size // GROWTH) if quick else case.size
    case.play(max(2, case.size // GROWTH), Stopwatch())  # This compiles and imports.
    small, large = [_forked(case, size)], []
    for _ in range(1 if quick else case.repeats):
        large.append(_forked(case, GROWTH * size))
        small.append(_forked(case, size))
    for measure in large[0]:
        # The least time counts, since noise only ever adds to it.
        seconds = (min(run[measure] for run in runs) for runs in (large, small))
        table.add(measure.format(f"{GROWTH * size:,}"), *seconds, "s", TARGET)


def _forked(case, size):
    """Play the case in a child process, so that each run starts from the same memory.

    Otherwise a small run would reuse the pages that a large one has left, and only the large one
    would pay for getting them from the system.
    """
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def play():
        case.play(size, timed := Stopwatch())
        sender.send(timed.seconds)

    child = multiprocessing.get_context("fork").Process(target=play)
    child.start()
    child.join()
    if child.exitcode:
        sys.exit(f"The case {case.play.__name__} has failed.")
    return receiver.recv()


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
