"""Mutes, as a worker's detector takes them. `commands.py` has the command itself."""

from benchmarks.scaling.fleets import START, STEP, events, feed, polls, warmed
from benchmarks.scaling.harness import case
from streamer.detector import Mute

POINTS = 12


def play(timed, what, series, patterns, one_command=True):
    """Each pattern is for one host. They are given together, or else each for a time of its own."""
    detector, now = warmed(series, POINTS), START + POINTS * STEP
    batches = polls(events(series, POINTS, POINTS))
    ends = [now + 3600 + (0 if one_command else n) for n in range(patterns)]
    with timed(f"{what}: muting"):
        for host, end in enumerate(ends):
            detector.mute(Mute(f'*host="h{host}"*', now, end))
        detector.tick(now)
    with timed(f"{what}: scoring, and a minute's ticks"):
        feed(detector, batches)
        for second in range(60):
            detector.tick(now + (POINTS - 1) * STEP + second)
    assert detector.feed(events(10, 1, 2 * POINTS)).skipped["muted"] == 10


@case(1000)
def many_series(series, timed):
    play(timed, "10 mutes over {} series", series, 10)


@case(100)
def many_patterns(patterns, timed):
    play(timed, "{} mutes over 500 series", 500, patterns, one_command=False)


@case(100)
def every_host(hosts, timed):
    play(timed, "A mute for each of {} hosts", 10 * hosts, hosts)
