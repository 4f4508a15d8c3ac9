"""The sentences for an incident and for an outage."""

from zoneinfo import ZoneInfo

import numpy as np
import pytest

from streamer import Detector
from streamer.events import Batch
from streamer.outages import Outages, headline, sentence
from tests.ops.alerts import opened, resolved

THREE = 20_000 * 86400 + 3 * 3600


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"view": "rhythm"}, "1,311 at 03:00, where about 450 is usual at this hour"),
        ({"quantity": "rate"}, "a rate of 1,311/s at 03:00, where about 450/s is usual"),
        ({"quantity": "count"}, "a count of 1,311 at 03:00, where about 450 is usual"),
        ({"view": "level", "observed": 500.0}, "averaging 500 at 03:00, where about 450 is usual"),
        ({"view": "valley"}, "1,311 at 03:00, in a gap between its usual values"),
        (
            {"view": "volatility", "observed": 0.0},
            "stuck on 1,311 at 03:00, where it usually moves by about 450",
        ),
        (
            {"view": "drift", "observed": 900.0, "reaches_limit": "2030-01-02T03:04:05Z"},
            "drifted up to 900 by 03:00, from about 450, and will reach its limit by "
            "2030-01-02 03:04",
        ),
        ({"value": 99.9991, "expected": 100.0}, "99.9991 at 03:00, where about 100 is usual"),
        ({"expected": None}, "1,311 at 03:00"),
        ({"kind": "silence"}, "went silent, as noticed at 03:00"),
    ],
)
def test_an_alert_in_words(fields, expected):
    assert sentence(opened("a", THREE, **{"value": 1311.2, "expected": 450.2} | fields)) == expected


def test_an_ending_in_words_and_in_local_time():
    assert sentence(resolved("a", THREE), ZoneInfo("Asia/Tokyo")) == "recovered at 12:00"
    moved = resolved("a", THREE, reason="rebaselined", old_level=100.0, new_level=65.0)
    assert sentence(moved) == "the level is 65, and was 100"


@pytest.mark.parametrize(
    ("settings", "quantity"),
    [
        ({"counter": False}, None),
        ({"counter": True}, "rate"),
        ({"counter": True, "model": "poisson"}, "increase"),
        ({"bucket": 60}, "count"),
    ],
)
def test_the_detector_says_what_a_value_is(settings, quantity):
    detector = Detector(**{"model": "normal", "publish": "all"} | settings)
    alerts = detector.feed(Batch(["a"] * 9, 60.0 * np.arange(9), np.arange(9.0))).alerts
    assert {alert.quantity for alert in alerts} == {quantity}


def series(metrics, hosts, **labels):
    return [
        (f"{metric}{{{host}}}", {"host": f"web-{host}"} | labels)
        for metric in metrics
        for host in range(hosts)
    ]


@pytest.mark.parametrize(
    ("members", "expected"),
    [
        (
            series(["latency_ms", "errors"], 50, service="cart", env="prod"),
            "errors and latency_ms up on 50 hosts of service cart",
        ),
        (series("abcdefg", 1, env="prod"), "a, b, c, d and 3 more up on host web-0 with env prod"),
        ([(f"cart.web{n}.cpu", None) for n in range(3)], "cart.web*.cpu up in 3 series"),
        ([("db1.cpu", None), ("db1.load", None)], "db1.cpu and db1.load up in 2 series"),
        ([(f'cpu{{pod="{n}",app="x"}}', None) for n in "ab"], "cpu up on 2 pods of service x"),
    ],
)
def test_a_headline_says_what_is_common_and_how_wide(members, expected):
    outages = Outages()
    for key, labels in members:
        outages.add(opened(key, THREE, labels=labels))
    (outage,) = outages.paging()
    assert headline(outage) == f"{expected}, since 03:00 UTC"
