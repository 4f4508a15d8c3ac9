"""What a detector holds of one series, in plain values."""

from typing import Any, NamedTuple

import numpy as np

from streamer.config.detector import SeriesSettings
from streamer.detector.detector import Detector
from streamer.detector.mutes import Mute
from streamer.detector.output import notices
from streamer.detector.series.patterns import matcher
from streamer.events import Kind
from streamer.models.auto.forecasting.rhythms import rhythms
from streamer.models.transforms import inverse

BUCKETED = Kind.HISTOGRAM, Kind.DELTA_HISTOGRAM


class OpenIncident(NamedTuple):
    id: str | None
    kind: str  # It is "anomaly" or "silence".
    severity: str | None
    since: float


class Standing(NamedTuple):
    key: str
    labels: dict[str, str] | None
    state: str  # It is "warming", "ready", "silent", or "taught" until the first live event.
    value: float | None  # Of the latest point, so it is a rate for a counter.
    time: float
    first: float
    last: float  # The time of the latest event, which may have given no point.
    interval: float  # In seconds, or 0 while it is unknown.
    points: int
    counter: bool
    quantile: bool  # True if its points are quantiles of a histogram's intervals.
    quantity: str | None  # As in an alert.
    threshold: float
    rule: dict[str, Any] | None  # As it is written in the settings.
    settings: SeriesSettings  # With that rule applied.
    rhythms: list[str]
    incidents: list[OpenIncident]
    mutes: list[Mute]


def standing(detector: Detector, key: str) -> Standing:
    table, slot = detector.table, detector.table.slots[key]
    series, (pool, row) = table.series[slot], table.model_of(slot)
    group, track, clock = table.groups[series["group"]], pool.tracks[row], series["clock"]
    settings, rules = group.settings, detector.settings.rules
    value, time = float(track["latest"]), float(track["latest_time"])
    if not time:  # Its state is from a release that did not keep the latest point.
        window = pool.points(row)
        value, time = inverse(window[-1, 0], settings.power) if len(window) else np.nan, 0.0
    state = "ready" if track["count"] >= settings.warmup_points else "warming"
    quantity = "rate" if table.policies["takes_fractions"][series["group"]] else "increase"
    return Standing(
        key=key,
        labels=table.labels[slot],
        state="taught"
        if series["taught"]
        else "silent"
        if series["silence"]["reported"]
        else state,
        value=None if np.isnan(value) else float(value),
        time=time or float(clock["last"]),
        first=float(clock["first"]),
        last=float(clock["last"]),
        interval=settings.bucket or float(track["pace"]["interval"] or clock["interval"]),
        points=int(track["count"]),
        counter=bool(series["counter"]),
        quantile=series["kind"] in BUCKETED and not settings.bucket,
        quantity="count" if settings.bucket else quantity if series["counter"] else None,
        threshold=float(settings.density_below or pool.thresholds(np.array([row]))[0]),
        rule=rules[group.home.rule] if group.home.rule < len(rules) else None,
        settings=settings,
        rhythms=rhythms(pool.arrays, row),
        incidents=_incidents(detector, slot),
        mutes=[mute for mute in detector.mutes if matcher(mute.pattern)(key)],
    )


def _incidents(detector: Detector, slot: int) -> list[OpenIncident]:
    """The records that would resolve them have their ids and severities."""
    table, slots = detector.table, np.array([slot])
    opened, silence = notices.open_incidents(table, slots)[2], table.series["silence"][slots]
    found = [(each, "anomaly", opened[0]) for each in notices.abandoned(table, slots)]
    if silence["reported"][0]:
        found += [
            (notices.returns(table, slots, silence["time"])[0], "silence", silence["time"][0])
        ]
    return [OpenIncident(r.incident, kind, r.severity, float(since)) for r, kind, since in found]
