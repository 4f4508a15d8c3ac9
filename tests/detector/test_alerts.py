import json
import pickle
import re
from collections import Counter
from datetime import datetime
from itertools import accumulate

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer import Detector
from streamer.config.service import OutputSettings
from streamer.detector.output.alerts import timestamps
from streamer.events import Alert
from streamer.formats.encoder import encode_all, encoder
from tests.detector.streams import START, batch, fleet, kinds, minutes, noise, series

SPIKES = [*noise(100), 50, 60, *noise(100, 1)]


def alerts(values=SPIKES, key="a", **keywords):
    return Detector(model="normal", **keywords).feed(series(key, values)).alerts


def test_an_incident_is_its_flagged_events_and_a_resolution():
    first, second, end = found = alerts()
    assert kinds(found) == ["event", "event", ("resolved", "recovered")]
    assert (first.key, first.timestamp, first.value) == ("a", "2026-01-01T01:40:00Z", 50)
    assert (first.model, first.view, first.direction) == ("normal", "value", "up")
    assert first.flagged and first.p_value < first.threshold == 5e-5
    assert first.lower < first.expected < first.upper < 50
    assert (first.opens, second.opens, end.opens, end.flagged) == (True, False, False, False)
    assert first.incident == second.incident == end.incident
    assert {alert.severity for alert in found} == {"page"}


def test_publish_chooses_the_records():
    flagged, every = alerts(), alerts(publish="all")
    assert alerts(publish="incidents") == [flagged[0], flagged[2]]
    assert [alert for alert in every if alert.flagged or alert.reason] == flagged
    assert [alert.value for alert in every if alert.kind == "event"] == SPIKES
    assert every[0].p_value is every[0].model is every[0].expected is every[0].severity is None
    assert every[50].lower < every[50].value < every[50].upper and every[50].incident is None


def test_a_lasting_shift_resolves_with_both_levels():
    found = alerts([*noise(500, mean=100), *noise(200, 1, mean=65)], publish="incidents")
    assert kinds(found) == ["event", ("resolved", "rebaselined")]
    assert (found[1].old_level, found[1].new_level) == pytest.approx((100, 65), abs=1)


def test_ids_are_unique_and_never_change():
    detector = Detector(model="normal", publish="all")
    repeated = batch(["a", "b"] * 500, [START] * 1000, [1] * 1000)
    ids = [alert.id for alert in detector.feed(repeated).alerts]
    assert len(set(ids)) == 1000 and all(re.fullmatch("[0-9a-f]{32}", id) for id in ids)
    # Consumers drop duplicates by id, across releases too.
    assert ids[0] == "0d5b4e99e84afa94522cbde33f9e38dc"


@pytest.mark.parametrize("output_format", ["json", "msgpack"])
@pytest.mark.parametrize("publish", ["all", "flagged"])
def test_streamed_alerts_are_the_same_records_as_built_ones(publish, output_format):
    settings, detector = OutputSettings(output_format=output_format), Detector(model="normal")
    detector.reconfigure(publish=publish)
    detector.feed(series("quiet", noise(100)))
    for minute in (105, 200):
        detector.tick(START + 60 * minute)
    keys, labels = ['é"\n', "b", "c"] * len(SPIKES), [None, {"host": "w1"}, None] * len(SPIKES)
    times, values = np.repeat(minutes(len(SPIKES)), 3), np.repeat(SPIKES, 3)
    keys[450], times[450] = "quiet", START + 60 * 201
    outcome = detector.feed(batch(keys, times, values, None, labels))
    pending, encode = pickle.loads(pickle.dumps(outcome)).pending, encoder(settings)
    assert len(pending.parts) == 3  # They are events, their resolutions and a return from silence.
    records = list(map(encode, outcome.alerts))
    assert encode_all(settings, pending.stream()) == (
        b"".join(records),
        list(accumulate(map(len, records))),
    )
    assert list(pending.column("key")) == [alert.key for alert in outcome.alerts]
    assert pending.counts() == Counter((alert.kind, alert.severity) for alert in outcome.alerts)
    assert outcome.alerts is outcome.alerts and {type(alert) for alert in outcome.alerts} == {Alert}


def test_features_and_labels_pass_through():
    events = batch("a", minutes(2), [1, 2], [{"x": 1, "y": np.nan}, {}], [None, {"host": "w1"}])
    found = Detector(model="normal", publish="all").feed(events).alerts
    assert [(alert.features, alert.labels) for alert in found] == [
        ({"x": 1}, None),
        (None, {"host": "w1"}),
    ]


@pytest.mark.parametrize("direction", ["both", "up"])
def test_records_hold_no_nan_or_infinity(direction):
    found = alerts([0.0] * 300 + [1e150, -1e150, 5e-324], publish="all", direction=direction)
    assert found[300].flagged and found[300].score > 0
    json.dumps(msgspec.to_builtins(found), allow_nan=False)


@given(st.integers(-6 * 10**10, 25 * 10**10), st.sampled_from([0, 0.25, 0.5]))
def test_timestamps_are_rfc_3339(seconds, fraction):
    [text] = timestamps(np.array([seconds + fraction]))
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z", text)
    assert datetime.fromisoformat(text).timestamp() == seconds + fraction


def test_milliseconds_survive_rounding():
    assert timestamps(np.array([START + 0.123, START - 1e-7])) == [
        "2026-01-01T00:00:00.123000Z",
        "2026-01-01T00:00:00Z",
    ]


def test_describe_fills_in_the_events_asked_for():
    asked = np.arange(100) == 70
    scores = Detector(model="normal").feed(series("a", noise(100)), describe=asked).scores
    assert np.flatnonzero(~np.isnan(scores["expected"])).tolist() == [70]


def test_watched_series_show_their_latest_point():
    detector = Detector(model="normal", watch=["cpu*"], max_watched=2)
    events = fleet(["mem", "cpu1", "cpu2", "cpu3"], 50)
    outcome, watched = detector.feed(events), detector.watched()
    assert list(watched) == ["cpu1", "cpu2"]
    latest = watched["cpu2"]
    assert (latest.value, latest.p_value) == (events.values[-2], outcome.scores["p_value"][-2])
    assert latest.lower < latest.expected < latest.upper
    detector.forget("cpu1")
    detector.process(["cpu2"], [START + 3000], [10.5])
    assert {key: latest.value for key, latest in detector.watched().items()} == {"cpu2": 10.5}
