"""An explanation for people: as text on a terminal, or drawn in a report."""

import json
import math
from pathlib import Path

import numpy as np

from streamer.cli.explain.facts import BAND, Facts
from streamer.detector import Detector, Outcome
from streamer.detector.detector import UNSCORED
from streamer.detector.inspection.standing import Standing
from streamer.detector.inspection.trials import Trials
from streamer.models.transforms import inverse
from streamer.report.page import Report
from streamer.report.terminal import OUTPUT, plain, table
from streamer.wording import counted, listed, number

KINDS = {
    None: "a gauge, scored as it is sent",
    "rate": "a counter, scored as its rate per second",
    "increase": "a counter, scored as its increase from one sample to the next",
    "count": "counted, and scored as its events in each bucket",
}
STATES = {"warming": "warming up", "taught": "taught from history, with no live event yet"}
DRAWN_BYTES, DRAWN = 200_000_000, 288  # Each drawn time of the band takes a copy of the model.


def show_list(rows: list[Facts]) -> None:
    def cells(row: Facts) -> list[str]:
        notes = [f"{each['kind']} ({each['severity']})" for each in row["incidents"]]
        state = ", ".join([row["state"], *notes, *["muted"] * row["muted"]])
        return [row["key"], number(row["value"]), row["timestamp"], state]

    table(["series", "latest", "at", "state"], map(cells, rows), numbers=["latest"])


def show(facts: Facts) -> None:
    pace = f", one every {_span(facts['interval'])}" if facts["interval"] else ""
    age = f"{_span(facts['age'])} since {facts['first_seen']}"
    incidents = (
        "{kind} ({severity}) since {since}, id {id}".format_map(i) for i in facts["incidents"]
    )
    mutes = ("{pattern!r} from {from} until {until}, {state}".format_map(m) for m in facts["mutes"])
    features = (f"{name} {number(value)}" for name, value in (facts["features"] or {}).items())
    rule = (f"{name} = {json.dumps(value)}" for name, value in (facts["rule"] or {}).items())
    lines = {
        "latest": f"{number(facts['value'])} at {facts['timestamp']}",
        "state": f"{STATES.get(facts['state'], facts['state'])}, in partition {facts['partition']}",
        "kind": KINDS[facts["quantity"]],
        "age": f"{age}, {counted(facts['points'], 'point')}{pace}",
        "rhythms": listed(facts["rhythms"], 4) or "none found",
        "model": f"{facts['model']}, with a threshold of {facts['threshold']:.2g}",
        "features": ", ".join(features),
        "rule": ", ".join(rule) or "none",
        "incident": "; ".join(incidents) or "none",
        "mute": "; ".join(mutes) or "none",
    }
    OUTPUT.print(plain(facts["key"]), style="bold")
    for name, text in lines.items():
        if text:
            OUTPUT.print(f"  {name:9} {plain(text)}", soft_wrap=True)
    OUTPUT.print()
    if math.isnan(facts["expected"]):
        OUTPUT.print(f"There is no band until it has {counted(facts['warmup'], 'point')}.")
    else:
        rows = (
            [row["at"], *(number(row[name]) for name in BAND)] for row in [facts, *facts["coming"]]
        )
        table(["at", *BAND], rows, numbers=BAND)
        if facts["band_of"] != "value":
            OUTPUT.print(f"The first band is that of the {facts['band_of']} view, which is firing.")
    if trial := facts.get("trial"):
        OUTPUT.print(f"\n{number(trial['value'], 6)} at {facts['at']}: {plain(trial['why'])}")


def draw(detector: Detector, known: Standing, trials: Trials, until: float, path: Path) -> None:
    """The points that the series has learned, and then its band. A model keeps no times."""
    window = detector.points(known.key)
    assert window
    values = [inverse(value, known.settings.power) for value in window.points[:, 0].tolist()]
    if known.value is not None and not (values and math.isclose(values[-1], known.value)):
        values.append(known.value)  # An outlier is not learned.
    past = known.time - (known.interval or 1.0) * np.arange(len(values))[::-1]
    count = max(2, min(DRAWN, DRAWN_BYTES // (window.settings.window * 8 * window.points.shape[1])))
    coming = np.linspace(trials.due, max(until, trials.due), count)
    scores = np.repeat(UNSCORED, len(past) + count)
    band = trials.band(coming)
    for name in (*BAND, "observed"):
        scores[name][len(past) :] = band[name]
    report = Report(detector, f"{known.key}: its learned points, evenly spaced, and its forecast")
    drawn = np.r_[values, np.full(count, np.nan)]
    times = np.r_[past, coming]
    report.add(Outcome(keys=[known.key] * len(times), times=times, values=drawn, scores=scores))
    report.write(path)


def _span(seconds: float) -> str:
    units = (("days", 86_400), ("hours", 3600), ("minutes", 60))
    name, size = next((unit for unit in units if seconds >= 2 * unit[1]), ("s", 1))
    return f"{number(seconds / size, 3)} {name}"
