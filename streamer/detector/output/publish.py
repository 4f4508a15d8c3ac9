"""From a round to its outcome: which points become alerts, and in what order."""

import numpy as np

from streamer.detector.engine import Round
from streamer.detector.outcome import Outcome
from streamer.detector.output import alerts, notices
from streamer.detector.output.pending import AlertColumns, BuiltAlerts, PendingAlerts
from streamer.detector.output.unscored import skips_of
from streamer.detector.series.points import TICK, Note
from streamer.detector.table.arrays import raw
from streamer.detector.table.features import as_dicts
from streamer.detector.table.table import Table
from streamer.events import SCORE, Alert, Indices, Mask, Records


def outcome_of(table: Table, round: Round, publish: str | None) -> Outcome:
    """`publish` is the setting of that name, or None to build no alerts."""
    points, scores = round.points, round.scores
    skipped = skips_of(round.notes, round.noted)
    if table.mutes.all and (muted := int(np.count_nonzero(scores["muted"]))):
        skipped["muted"] = muted
    if round.refused or "muted" in skipped:
        kept = ~(scores["rejected"] | scores["muted"])
        points, scores = points[kept], raw(scores)[kept].view(SCORE)
    return Outcome(
        output=_alerts(table, round, publish) if publish else [],
        rejects=round.rejects,
        skipped=skipped,
        changed=True,
        keys=table.keys.take(points["slot"]).tolist(),
        times=points["time"].copy(),
        values=points["value"].copy(),
        scores=scores,
        indices=points["event"].astype(np.int64) + round.start,
        taken=len(round.notes),
    )


def _alerts(table: Table, round: Round, publish: str) -> list[Alert] | PendingAlerts:
    """In the order of the points: a return from silence, then the event, then its resolution."""
    points, scores = round.points, round.scores
    parts: list[AlertColumns | BuiltAlerts] = []
    places = []  # Three to a point, so that the three kinds sort into that order.
    if round.ended:
        parts.append(BuiltAlerts(round.ended))
        places.append(np.full(len(round.ended), -2))  # They come before all the points.
    if round.notable or publish == "all":
        notable = np.flatnonzero(points["notable"])
        if publish == "all":
            shown = np.flatnonzero(~(scores["rejected"] | scores["muted"]))
        else:
            news = scores["opens"][notable] | points["promoted"][notable]
            shown = notable[news | scores["flagged"][notable] if publish == "flagged" else news]
        if len(shown):
            parts.append(alerts.events(_scored(table, round, shown), publish == "all"))
            places.append(3 * shown)
        if len(resolving := notable[scores["resolves"][notable] != 0]):
            parts.append(alerts.resolutions(_scored(table, round, resolving)))
            places.append(3 * resolving + 1)
    if round.noted & Note.RETURNED:
        events = np.flatnonzero(round.notes & Note.RETURNED.value)
        returns = notices.returns(table, round.slots[events], round.batch.times[events])
        parts.append(BuiltAlerts(returns))
        places.append(3 * np.searchsorted(points["event"], events) - 1)
    if len(parts) < 2:
        return PendingAlerts(parts) if parts else []
    turns = np.repeat(np.arange(len(parts)), list(map(len, places)))
    return PendingAlerts(parts, turns[np.argsort(np.concatenate(places), kind="stable")].tolist())


def _scored(table: Table, round: Round, chosen: Indices) -> alerts.Scored:
    points, batch = raw(round.points)[chosen].view(round.points.dtype), round.batch
    slots, labels, features = points["slot"], None, None
    # A bucket is not about one event, so it has the labels of its series and no features.
    counted = table.policies["bucket"][points["group"]] > 0
    own = ~counted & (points["event"] != TICK)
    events = points["event"][own]
    if batch.labels is not None or len(events) < len(chosen):
        labels = table.labels[slots]
        given = batch.labels
        labels[own] = None if given is None else list(map(given.__getitem__, events.tolist()))
    if batch.features is not None:
        features = np.empty(len(chosen), object)
        features[own] = as_dicts(batch.features, events)
    return alerts.Scored(
        table.keys[slots],
        table.digests(slots),
        points["time"],
        points["value"],
        raw(round.scores)[chosen].view(SCORE),
        points["page"],
        _quantities(table, points, counted),
        features,
        labels,
    )


def _quantities(table: Table, points: Records, counted: Mask) -> Records | None:
    """What each point's value is, or None if all of them are values as they were sent."""
    counters = table.series["counter"][points["slot"]]
    if not (counters.any() or counted.any()):
        return None
    quantities = np.full(len(points), None)
    rates = table.policies["takes_fractions"][points["group"][counters]]
    quantities[counters] = np.where(rates, "rate", "increase")
    quantities[counted] = "count"
    return quantities
