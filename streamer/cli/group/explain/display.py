"""An explanation in words, for a terminal."""

import json
import math

from streamer.cli.group.explain.facts import BAND, Facts
from streamer.report.terminal import OUTPUT, plain, table
from streamer.wording import counted, listed, number

KINDS = {
    None: "a gauge, scored as it is sent",
    "rate": "a counter, scored as its rate per second",
    "increase": "a counter, scored as its increase from one sample to the next",
    "count": "counted, and scored as its events in each bucket",
}
QUANTILE = "a histogram's quantile, of the observations since its last point"
STATES = {"warming": "warming up", "taught": "taught from history, with no live event yet"}


def show_list(rows: list[Facts]) -> None:
    def cells(row: Facts) -> list[str]:
        notes = [f"{each['kind']} ({each['severity']})" for each in row["incidents"]]
        state = ", ".join([row["state"], *notes, *["muted"] * row["muted"]])
        return [row["key"], _latest(row), row["timestamp"], state]

    table(["series", "latest", "at", "state"], map(cells, rows), numbers=["latest"])


def in_words(facts: Facts) -> dict[str, str]:
    """A line on each subject, by its name."""
    pace = f", one every {_span(facts['interval'])}" if facts["interval"] else ""
    age = f"{_span(facts['age'])} since {facts['first_seen']}"
    incidents = (
        "{kind} ({severity}) since {since}, id {id}".format_map(i) for i in facts["incidents"]
    )
    mutes = ("{pattern!r} from {from} until {until}, {state}".format_map(m) for m in facts["mutes"])
    features = (f"{name} {number(value)}" for name, value in (facts["features"] or {}).items())
    rule = (f"{name} = {json.dumps(value)}" for name, value in (facts["rule"] or {}).items())
    lines = {
        "latest": f"{_latest(facts)} at {facts['timestamp']}",
        "state": f"{STATES.get(facts['state'], facts['state'])}, in partition {facts['partition']}",
        "kind": QUANTILE if facts["quantile"] else KINDS[facts["quantity"]],
        "age": f"{age}, {counted(facts['points'], 'point')}{pace}",
        "rhythms": listed(facts["rhythms"], 4) or "none found",
        "model": f"{facts['model']}, with a threshold of {facts['threshold']:.2g}",
        "features": ", ".join(features),
        "rule": ", ".join(rule) or "none",
        "incident": "; ".join(incidents) or "none",
        "mute": "; ".join(mutes) or "none",
    }
    if trial := facts.get("trial"):
        lines["trial"] = f"{number(trial['value'], 6)} at {facts['at']}. {trial['why']}"
    return {name: plain(text) for name, text in lines.items() if text}


def show(facts: Facts) -> None:
    OUTPUT.print(plain(facts["key"]), style="bold")
    for name, text in in_words(facts).items():
        OUTPUT.print(f"  {name:9} {text}", soft_wrap=True)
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


def _latest(facts: Facts) -> str:
    return number(facts["value"]) + ("/s" if facts["quantity"] == "rate" else "")


def _span(seconds: float) -> str:
    units = (("days", 86_400), ("hours", 3600), ("minutes", 60))
    name, size = next((unit for unit in units if seconds >= 2 * unit[1]), ("s", 1))
    return f"{number(seconds / size, 3)} {name}"
