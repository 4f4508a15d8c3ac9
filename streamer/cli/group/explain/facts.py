"""The JSON that `streamer explain` prints. A number that is not known is NaN, and becomes null."""

import time as clock
from typing import Any

import numpy as np

from streamer.bus.commands.lookup import Match
from streamer.cli.arguments import shown_time
from streamer.cli.group.mute import described
from streamer.detector.inspection.trials import Trials
from streamer.events import VIEWS

Facts = dict[str, Any]
HOUR = 3600.0
BAND = ("expected", "lower", "upper")


def summary(match: Match) -> Facts:
    """What a list shows of each series."""
    known, zone, now = match.standing, match.standing.settings.timezone, clock.time()
    return {
        "key": known.key,
        "partition": match.partition,
        "state": known.state,
        "value": known.value,
        "timestamp": shown_time(known.time, zone),
        "quantity": known.quantity,
        "incidents": [
            each._asdict() | {"since": shown_time(each.since, zone)} for each in known.incidents
        ],
        "muted": any(mute.start <= now < mute.end for mute in known.mutes),
    }


def explanation(
    match: Match, trials: Trials, time: float, ahead: float, tried: float | None
) -> Facts:
    known, settings = match.standing, match.standing.settings
    step = max(HOUR, known.interval)
    # A slow series is shown at the times of its own events, and any other on the hour.
    start = time if step > HOUR else time // HOUR * HOUR
    times = np.r_[time, np.arange(start + step, time + ahead + 1, step)]
    scores = trials.band(times)
    now, *coming = (
        {"at": shown_time(at, settings.timezone)} | {name: float(score[name]) for name in BAND}
        for at, score in zip(times.tolist(), scores, strict=True)
    )
    facts = summary(match) | now
    facts |= {
        # A series that drifts or has shifted is judged by its recent mean, and the band is of that.
        "band_of": "value" if np.isnan(scores["observed"][0]) else VIEWS[scores["view"][0]],
        "coming": coming,
        "rhythms": known.rhythms,
        "counter": known.counter,
        "quantile": known.quantile,
        "first_seen": shown_time(known.first, settings.timezone),
        "age": known.last - known.first,
        "points": known.points,
        "warmup": settings.warmup_points,
        "interval": known.interval or None,
        "model": settings.model,
        "rule": known.rule,
        "threshold": known.threshold,
        "labels": known.labels,
        "features": trials.features or None,
        "mutes": [described(mute, settings.timezone) for mute in known.mutes],
    }
    if tried is not None:
        facts["trial"] = {"value": tried} | trials.judge(tried, time)._asdict()
    return facts
