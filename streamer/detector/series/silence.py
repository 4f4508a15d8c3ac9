"""When a series that sends nothing is reported as silent.

A tick first notices that a series is overdue, and the wait is counted from that tick, on the wall
clock. So neither a producer's wrong clock nor time that the service spent behind is taken for
silence.
"""

from streamer.compile.jit import kernel
from streamer.detector.series.interval import Clock, allowed_gap, is_scheduled
from streamer.detector.series.pauses import DAY, expected_pause
from streamer.detector.series.policy import Policy
from streamer.structured import Record

OVERDUE = 1.5  # The intervals after which a tick notices a series.
# For this many seconds after keys have changed, events may still come under the old ones: from
# workers that have yet to restart, or from the routed topic.
RENAMING = 3600.0


class Silence(Record):
    noticed_at: float  # The time of the tick that found the series overdue.
    lag: float  # How far its last event time was behind that tick.
    head_start: float  # The seconds of its allowed gap that had passed by then.
    wait: float  # The seconds that it was given, the last time that it went quiet.
    patience: float  # The least wait. It is raised by each silence that proves false.
    stalled_at: float  # When the series last stayed away for longer than its allowed gap.
    # A silence's ids come from the series' last time and count of events when it was reported.
    time: float
    count: int
    page: int  # The fleet's `arrivals` when the silence became a page, or 0 for a notice.
    stalled: bool  # It has used up its allowed gap,
    quiet: bool  # and has also outlasted its habits.
    reported: bool
    # If it is set, the series may go on under another key. So should its last event be no later
    # than this, it is retired in place of being reported.
    renamed_by: float


@kernel
def notice(silence: Silence, clock: Clock, policy: Policy, now: float) -> bool:
    """Start the wait if the series is overdue, and say whether it is."""
    lag, overdue = now - clock.last, OVERDUE * clock.interval
    if is_scheduled(clock, policy):
        # There is too little time to wait until it is overdue, so it is noticed at once. Its
        # events may be stamped long before they are sent, so only lag beyond the usual counts.
        delay = lag - silence.lag
        silence.head_start = delay if 0 <= delay <= clock.beat else 0.0
    elif policy.bucket:
        # It is noticed early, because ticks must close its buckets from here on.
        if abs(lag) <= min(overdue, policy.lateness):
            return False
        silence.head_start = 0.0
    elif abs(lag) <= (overdue or 3600.0):
        return False
    else:
        silence.head_start = overdue
    silence.noticed_at, silence.lag = now, lag
    return True


@kernel
def has_stalled(silence: Silence, clock: Clock, policy: Policy, now: float) -> bool:
    """True at the first tick after the series has used up its allowed gap."""
    waited = now - silence.noticed_at
    if silence.stalled or waited <= policy.min_silence:
        return False
    if waited + silence.head_start <= allowed_gap(clock, policy):
        return False
    # Patience that has not been needed for long came from a delay that is over.
    if now - silence.stalled_at > max(2 * DAY, 4 * silence.patience):
        silence.patience = 0.0
    silence.stalled, silence.stalled_at = True, now
    return True


@kernel
def goes_quiet(silence: Silence, clock: Clock, policy: Policy, now: float) -> bool:
    """True at the first tick after a stalled series has also outlasted its habits."""
    if silence.quiet or not silence.stalled:
        return False
    waited = now - silence.noticed_at
    habit = max(silence.patience, expected_pause(clock.pauses, clock.last, clock.interval))
    if waited <= habit:
        return False
    usual = allowed_gap(clock, policy) - (
        0.0 if is_scheduled(clock, policy) else silence.head_start
    )
    silence.quiet, silence.wait = True, max(usual, policy.min_silence, silence.patience)
    return True


@kernel
def end_wait(silence: Silence, gap: float) -> bool:
    """An event has come, this long after the last by its own time. True if it ends a silence."""
    reported = silence.reported
    silence.stalled = silence.quiet = silence.reported = False
    if reported and gap < silence.wait:
        # No event was missed, so the producer sends in bunches or late.
        silence.patience = 4 * silence.wait
    return reported
