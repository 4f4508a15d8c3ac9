"""The per-event loop: score, then learn."""

import math
from typing import Annotated

from streamer.compile.jit import entry, kernel
from streamer.compile.prefetch import prefetch
from streamer.detector.scoring import incidents
from streamer.detector.scoring.criteria import Criteria, Extent, passes, threshold, to_user_units
from streamer.detector.scoring.incidents import RECENT, IncidentState
from streamer.detector.scoring.pace import Pace, keep_pace
from streamer.detector.scoring.young import FirstPoints, catch_up
from streamer.events import Floats, Indices, Mask, Score
from streamer.models.base import Event, Model
from streamer.models.transforms import forward, in_domain
from streamer.structured import Rows, offset

OUTLIER = 1e-6  # Below this p-value an event is kept out of the window.
ALLOWANCE = 64.0  # Only so many events in a row are kept out,
REFILL = 0.01  # and only this share in the long run, since what keeps coming back is normal.


class Track(IncidentState):
    """What the loop keeps of a series, whatever its model."""

    withheld: float  # How much of the allowance is used up.
    latest: float  # The value of the latest point, muted or not,
    latest_time: float  # and its time. That is 0 in state from before these were kept.
    waiting: int  # The points that are in `firsts`, and that the model has not learned yet.
    pace: Pace
    extent: Extent
    recent: Annotated[Floats, RECENT]  # A ring of values, less what the model explained of each.
    firsts: FirstPoints


AHEAD, TRACK_BYTES = 2, offset(Track, "firsts")  # What the loop fetches before it is needed.


@entry
def score_events(
    model: Model,
    criteria: Criteria,
    tracks: Rows[Track],
    order: Indices,
    rows: Indices,
    times: Floats,
    clocks: Floats,
    values: Floats,
    features: Floats,
    describe: Mask,
    muted: Mask,
    margins: Floats,
    scores: Rows[Score],
) -> None:
    """`order` lists the events in the order to take them. If it is empty, they keep their own."""
    for turn in range(len(rows)):
        index, ahead = turn, min(turn + AHEAD, len(rows) - 1)
        if len(order):
            index, ahead = order[index], order[ahead]
        row, time, value, out = rows[index], times[index], values[index], scores[index]
        track, power = tracks[row], criteria.power
        coming = rows[ahead]
        if coming != row:
            prefetch(tracks[coming], TRACK_BYTES)
            model.prefetch(coming)
        _blank(out)
        if len(muted) > 0 and muted[index]:
            out.muted, out.count = True, track.count
            if not math.isnan(value):
                track.latest, track.latest_time = value, time
            incidents.interrupt(track, time, out)
            continue
        if not (in_domain(value, power) and model.accepts(forward(value, power))):
            out.rejected = True
            continue
        track.latest, track.latest_time = value, time
        waits = track.count < criteria.waiting and track.count == track.waiting
        if track.waiting and not waits:
            waited, track.waiting = track.recent[: track.waiting], 0
            catch_up(model, row, track.firsts, waited, track.pace, power, features[index])
        steps = keep_pace(track.pace, time, track.count == 0)
        interval = track.pace.interval
        event = Event(forward(value, power), clocks[index], features[index], interval, steps)
        level = threshold(criteria, interval)
        out.threshold = criteria.density_below or level
        track.extent.least = min(track.extent.least, value)
        track.extent.greatest = max(track.extent.greatest, value)
        if waits:
            track.firsts.times[track.count], track.firsts.clocks[track.count] = time, clocks[index]
            track.recent[track.count] = value
            out.count = track.waiting = track.count = track.count + 1
            continue
        explained = model.prepare(row, event)
        residual = event.value - explained
        track.recent[track.count % RECENT] = residual
        track.count += 1
        out.count = track.count

        surprise, returning = 1.0, False
        if track.count > criteria.warmup:
            surprise = _judge(model, row, event, criteria.side, out)
            suspect = out.p_value < level or criteria.density_below > 0
            if suspect or (len(describe) > 0 and describe[index]):
                model.describe(row, event, criteria.side, level, out)
                if suspect:
                    returning = incidents.excuse(track, track.recent, time, explained, out)
                to_user_units(criteria, track.extent, time, value, out)
                margin = margins[index, int(out.direction < 0)] if len(margins) else 0.0
                out.flagged = suspect and not returning and passes(criteria, value, margin, out)

        outlier = _withhold(track, surprise)
        model.learn(row, event, outlier)
        if incidents.follow(
            track, track.recent, time, interval, explained, outlier, returning, power, out
        ):
            track.withheld = 0.0
            _rotate(track.recent, track.count % RECENT)
            model.rebaseline(row, track.recent[:])
            _rotate(track.recent, -track.count % RECENT)


@kernel
def _judge(model: Model, row: int, event: Event, side: int, out: Score) -> float:
    """Returns the p-value on the event's own side: a plunge spoils a baseline, watched or not."""
    model.judge(row, event, side, out)
    surprise = out.p_value
    if side * out.direction < 0 and out.score > 2:
        model.judge(row, event, -side, out)
        surprise = out.p_value
        model.judge(row, event, side, out)
    return surprise


@kernel
def _blank(out: Score) -> None:
    out.p_value = out.threshold = out.score = out.expected = out.lower = out.upper = math.nan
    out.observed = out.density = out.slope = out.limit_time = math.nan
    out.incident_p = out.interval = out.old_level = out.new_level = math.nan
    out.proven_p = 0.0


@kernel
def _withhold(track: Track, p_value: float) -> bool:
    """Whether to keep this event out of the window."""
    outlier = p_value < OUTLIER and track.withheld < ALLOWANCE
    track.withheld = track.withheld + 1 if outlier else max(0.0, track.withheld - REFILL)
    return outlier


@kernel
def _rotate(ring: Floats, places: int) -> None:
    for _ in range(places):
        first = ring[0]
        for index in range(len(ring) - 1):
            ring[index] = ring[index + 1]
        ring[len(ring) - 1] = first


@entry
def read_points(model: Model, row: int, into: Floats) -> int:
    return model.points(row, into)
