"""The second Bonferroni level: which incidents are pages, given all the tests being made."""

import math

from streamer.compile.jit import entry, kernel
from streamer.detector.series.state import EVENT, MARK, SLOT, TICK
from streamer.events import Floats, Indices, Record, Records

PARTS = 1024  # of a test a day, the unit of `load`
SPAN = 512  # a series' rate is measured over one to two times this many points

# The bits of a point's MARK.
PAGE, PROMOTED, FLAGGED, OPENS, RESOLVES, REJECTED = 1, 2, 4, 8, 16, 32


@entry
def grade_points(
    table: Records, fleets: Records, points: Indices, times: Floats, scores: Records
) -> int:
    """Mark each scored point, and return the union of the marks."""
    fleet, marked = fleets[0], 0
    for at in range(len(scores)):
        series, score = table[points[SLOT, at]], scores[at]
        mark = REJECTED
        if not score.rejected:
            _weigh(series, fleet, times[at], not math.isnan(score.p_value))
            # The empty buckets of a silent series are no news: its silence is the page.
            mark = _grade(series, fleet, score, points[EVENT, at] == TICK and series.silent)
        points[MARK, at] = mark
        marked |= mark
    return marked


@kernel
def _weigh(series: Record, fleet: Record, time: float, tested: bool) -> None:
    """Keep the partition's load as the sum of each series' rate, by that series' own clock."""
    step = series.points % SPAN
    if step == 0:
        series.since[0] = series.since[1] if series.points else time
        series.since[1] = time
    if tested:
        steps = step + SPAN if series.points >= SPAN else step
        load = int(PARTS * 86400 * steps / max(abs(time - series.since[0]), 1.0))
        fleet.load += load - series.load
        series.load = load
    series.points += 1


@kernel
def _grade(series: Record, fleet: Record, score: Record, muted: bool) -> int:
    series.count = score.count
    if not score.incident:
        return FLAGGED if score.flagged else 0
    mark = FLAGGED * score.flagged | OPENS * score.opens | RESOLVES * (score.resolves != 0)
    if score.opens:
        series.paged = False
    if not (series.paged or muted) and score.incident_p * fleet.load < fleet.budget * PARTS:
        series.paged = True
        mark |= PROMOTED
    series.incident = 0 if score.resolves else score.incident
    series.incident_time = score.incident_time
    return int(mark | PAGE * series.paged)
