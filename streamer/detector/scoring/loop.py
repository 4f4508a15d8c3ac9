"""The per-event loop: score, then learn."""

import math
from typing import NamedTuple

from streamer.compile.jit import entry, kernel
from streamer.detector.scoring.incidents import RECENT, follow, has_shifted, withhold
from streamer.events import Floats, Indices, Mask, Record, Records
from streamer.models.base import Event, Model
from streamer.models.transforms import forward, in_domain, inverse


class Rule(NamedTuple):
    """The settings that turn a p-value into a flag."""

    warmup: int
    threshold: float
    density_below: float  # 0 to go by the p-value
    side: int
    power: float
    min_deviation: float
    min_relative_deviation: float


@entry
def score_events(
    model: Model,
    rule: Rule,
    tracks: Records,
    rows: Indices,
    times: Floats,
    clocks: Floats,
    values: Floats,
    features: Floats,
    describe: Mask,
    scores: Records,
) -> None:
    for index in range(len(rows)):
        row, value, out = rows[index], values[index], scores[index]
        track = tracks[row]
        _blank(out, rule)
        if not (in_domain(value, rule.power) and model.accepts(forward(value, rule.power))):
            out.rejected = True
            continue
        event = Event(forward(value, rule.power), clocks[index], features[index])
        track.recent[track.count % RECENT] = event.value
        track.count += 1
        out.count = track.count
        surprise = 1.0
        if track.count > rule.warmup:
            surprise = _judge(model, row, event, rule.side, out)
            suspect = out.p_value < rule.threshold or rule.density_below > 0
            if suspect or (len(describe) > 0 and describe[index]):
                model.describe(row, event, rule.side, rule.threshold, out)
                _to_user_units(out, rule.power)
                out.flagged = suspect and _passes(value, rule, out)
        outlier = withhold(track, surprise)
        model.learn(row, event, outlier)
        shifted = has_shifted(track, out.flagged or outlier)
        if shifted:
            _oldest_first(track.recent, track.count % RECENT)
            model.rebaseline(row, track.recent[:])
        follow(track, times[index], shifted, rule.power, out)


@kernel
def _judge(model: Model, row: int, event: Event, side: int, out: Record) -> float:
    """Returns the p-value on the event's own side: a plunge spoils a baseline, watched or not."""
    model.judge(row, event, side, out)
    surprise: float = out.p_value
    if side * out.direction < 0 and out.score > 2:
        model.judge(row, event, -side, out)
        surprise = out.p_value
        model.judge(row, event, side, out)
    return surprise


@kernel
def _blank(out: Record, rule: Rule) -> None:
    out.p_value = out.score = out.expected = out.lower = out.upper = math.nan
    out.observed = out.density = out.incident_p = out.old_level = out.new_level = math.nan
    out.threshold = rule.density_below if rule.density_below > 0 else rule.threshold


@kernel
def _to_user_units(out: Record, power: float) -> None:
    out.expected, out.observed = inverse(out.expected, power), inverse(out.observed, power)
    out.lower, out.upper = inverse(out.lower, power), inverse(out.upper, power)


@kernel
def _passes(value: float, rule: Rule, out: Record) -> bool:
    """Whether no filter holds the flag back."""
    if rule.density_below > 0 and not out.density < rule.density_below:
        return False
    deviation = abs((value if math.isnan(out.observed) else out.observed) - out.expected)
    least = max(rule.min_deviation, rule.min_relative_deviation * abs(out.expected))
    return bool(rule.side * out.direction >= 0 and deviation >= least)


@kernel
def _oldest_first(ring: Floats, oldest: int) -> None:
    for _ in range(oldest):
        first = ring[0]
        for index in range(len(ring) - 1):
            ring[index] = ring[index + 1]
        ring[len(ring) - 1] = first


@entry
def read_points(model: Model, row: int, into: Floats) -> int:
    return model.points(row, into)
