"""A series' own clock: its interval, and the times that do not fit."""

from streamer.compile.jit import kernel
from streamer.events import Record

FADE = 1 - 1 / 1024  # per event, of the longest gaps
PATIENCE = 8  # strays in a row that it takes, at least, to turn a clock back


@kernel
def reach(series: Record, policy: Record) -> float:
    """How far from the last time a time can be without being a jump."""
    return float(max(4 * series.interval, 2 * policy.bucket + policy.lateness))


@kernel
def advance(series: Record, policy: Record, time: float) -> None:
    gap = time - series.last
    if gap < 0:
        return
    series.trust = 0 if gap > reach(series, policy) else min(series.trust + 1, 1 << 30)
    series.last = time
    longest = series.longest * FADE
    series.interval = max(series.interval * FADE, min(gap, longest))
    series.longest = max(longest, gap)


@kernel
def was_ahead(series: Record, policy: Record, time: float) -> bool:
    """Whether more events speak against the last jump ahead than have followed it."""
    series.strays = series.strays + 1 if time < series.last - reach(series, policy) else 0
    return bool(series.strays > series.trust + PATIENCE)
