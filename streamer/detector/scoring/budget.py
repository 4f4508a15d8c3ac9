"""Which incidents are pages, given all the tests that the detector makes in a day.

This is a Bonferroni correction across the fleet: an incident is a page once its p-value, times
the tests a day, is below the budget of false pages.
"""

import math

from streamer.compile.jit import entry
from streamer.compile.prefetch import prefetch
from streamer.detector.series.points import TICK, Point
from streamer.detector.series.rate import PARTS, measure_rate
from streamer.detector.series.record import AHEAD, HOT_BYTES, Fleet, Series
from streamer.events import Score
from streamer.structured import Rows


@entry
def judge_points(
    table: Rows[Series], fleets: Rows[Fleet], points: Rows[Point], scores: Rows[Score]
) -> tuple[int, int]:
    """Mark each scored point. Returns how many are notable, and how many a model rejected."""
    fleet, notable, rejected = fleets[0], 0, 0
    for at in range(len(scores)):
        prefetch(table[points[min(at + AHEAD, len(points) - 1)].slot], HOT_BYTES)
        point, score = points[at], scores[at]
        series = table[point.slot]
        point.page = point.promoted = False
        if not (score.rejected or score.muted):
            fleet.load += measure_rate(series.rate, point.time, not math.isnan(score.p_value))
        if score.incident:
            series.paged &= not score.opens
            # The empty buckets of a silent series are no news, because its silence is the page.
            muted = point.event == TICK and series.silence.reported
            strong = score.incident_p * fleet.load < fleet.budget * PARTS
            point.promoted = strong and not (series.paged or muted)
            point.page = series.paged = series.paged or point.promoted
        point.notable = score.flagged or score.opens or score.resolves != 0 or point.promoted
        notable += point.notable
        rejected += score.rejected
    return notable, rejected
