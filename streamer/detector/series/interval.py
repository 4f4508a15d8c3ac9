"""A series' own clock: how often its events come, and which of their times are wrong."""

from typing import Annotated

from streamer.compile.jit import kernel
from streamer.detector.series.pauses import Pauses, between_bursts, remember_pause
from streamer.detector.series.policy import Policy
from streamer.structured import Record

FADE = 1 - 1 / 1024  # With each event, the long gaps of the past shrink by this factor.
STRAYS = 8  # It takes at least this many older times in a row to turn a clock back.
MISSED = 5.0  # The intervals that make a silence, by default.
ENOUGH_EVEN, ENOUGH_UNEVEN = 8, 30  # The gaps after which the interval is trusted.
MOST_PUNCTUAL, ODD_GAP = 32, 12  # The top of the score for punctuality, and what an odd gap costs.


class Clock(Record):
    last: float  # The latest event time.
    longest: float  # The longest recent gap.
    widest: float  # The longest recent gap that was not an outage.
    interval: float  # The second longest of those, so that one hiccup does not count.
    beat: float  # The average gap, for as long as the gaps are even.
    trust: Annotated[int, "i4"]  # The events since the time last jumped forward.
    strays: Annotated[int, "i4"]  # The events in a row from long before `last`.
    events: Annotated[int, "i2"]  # It stops counting once the interval is trusted.
    punctuality: Annotated[int, "i2"]  # It goes up by one with each gap that is near `beat`.
    first: float
    pauses: Pauses


@kernel
def start_clock(clock: Clock, time: float) -> None:
    clock.first = clock.last = time
    clock.trust = clock.strays = clock.pauses.count = 0


@kernel
def advance(clock: Clock, policy: Policy, time: float) -> None:
    """Move the clock on to an event's time, and learn from the gap."""
    gap = time - clock.last
    if gap >= 0:
        clock.trust = 0 if gap > reach(clock, policy) else min(clock.trust + 1, 1 << 30)
        clock.longest = max(clock.longest * FADE, gap)
        if not (gap > 1.5 * clock.interval and _note_pause(clock, policy, gap)):
            widest = clock.widest * FADE
            clock.interval = max(clock.interval * FADE, min(gap, widest))
            clock.widest = max(widest, gap)
        if gap > 0:
            _keep_beat(clock, gap)
        clock.last = time
    clock.events = min(clock.events + 1, ENOUGH_UNEVEN + 1)


@kernel
def _note_pause(clock: Clock, policy: Policy, gap: float) -> bool:
    """Remember the gap if it is a pause. True if it is an outage, which teaches no interval."""
    if gap <= allowed_gap(clock, policy) or not has_interval(clock):
        return False
    habit = between_bursts(clock.pauses, clock.last) > 0
    remember_pause(clock.pauses, clock.last, gap)
    return not habit


@kernel
def _keep_beat(clock: Clock, gap: float) -> None:
    if abs(gap - clock.beat) > clock.beat / 4:
        clock.punctuality = max(clock.punctuality - ODD_GAP, 0)
        clock.beat = clock.beat if clock.punctuality else gap
        return
    clock.beat += (gap - clock.beat) / 8
    clock.punctuality = min(clock.punctuality + 1, MOST_PUNCTUAL)
    # A series that keeps a new beat has changed its interval, and the old one is not left to fade.
    slower = clock.beat > 2 * clock.interval and clock.punctuality >= ENOUGH_EVEN
    if slower or (clock.interval > 8 * clock.beat and clock.punctuality == MOST_PUNCTUAL):
        clock.interval = clock.widest = clock.beat


@kernel
def has_interval(clock: Clock) -> bool:
    """Whether enough gaps have been seen to trust the interval. Even gaps show it sooner."""
    even = clock.widest * (clock.events - 1) <= 1.5 * (clock.last - clock.first)
    return clock.interval > 0 and clock.events > (ENOUGH_EVEN if even else ENOUGH_UNEVEN)


@kernel
def is_scheduled(clock: Clock, policy: Policy) -> bool:
    """Whether the series is punctual and slow, as a daily job is, so that every run counts."""
    # A series that often skips a run has a few even gaps in a row by chance, so it needs more.
    needed = ENOUGH_EVEN if clock.interval < 1.5 * clock.beat else MOST_PUNCTUAL
    slow = clock.beat >= 900 and not policy.bucket
    return policy.one_missed_run and slow and clock.punctuality >= needed


@kernel
def allowed_gap(clock: Clock, policy: Policy) -> float:
    """The seconds without an event after which the series has gone silent."""
    if is_scheduled(clock, policy):
        return max(1.5 * clock.beat, policy.min_silence)
    return max((policy.silence or MISSED) * clock.interval, policy.min_silence)


@kernel
def reach(clock: Clock, policy: Policy) -> float:
    """How far a time can be from the last one without counting as a jump."""
    return max(4 * clock.interval, 2 * policy.bucket + policy.lateness)


@kernel
def was_ahead(clock: Clock, policy: Policy, time: float) -> bool:
    """True if the last jump forward in time looks like a clock error.

    That is so when more events have since come from before the jump than from after it.
    """
    clock.strays = clock.strays + 1 if time < clock.last - reach(clock, policy) else 0
    return clock.strays > clock.trust + STRAYS
