import tomllib

import pytest

from streamer import Detector
from streamer.detector.series.patterns import Patterns
from streamer.errors import StreamerError
from tests.detector.streams import fleet

CONFIG = """
model = "normal"
window = 50

[[rules]]
match = ["debug*", '*{*env="test"*}']
ignore = true

[[rules]]
match = "latency"
transform = "log"
min-deviation = 2

[[rules]]
match = "lat*"
window = 10
"""


def test_the_first_matching_rule_applies_and_inherits_the_rest():
    detector = Detector(**tomllib.loads(CONFIG))
    keys = ['latency{env="test",a="b"}', 'latency{env="live"}', "latitude", "cpu", "debug"]
    outcome = detector.feed(fleet(keys, 60))
    assert detector.keys() == keys[1:4] and outcome.skipped == {"ignored": 120}
    windows = [detector.points(key) for key in keys[1:4]]
    assert [len(window.points) for window in windows] == [50, 10, 50]
    assert [window.settings.transform for window in windows] == ["log", "none", "none"]
    assert windows[0].settings.min_deviation == 2 and windows[0].points.max() < 3


@pytest.mark.parametrize(
    ("pattern", "key", "matches"),
    [
        ("cpu", "cpu", True),
        ("cpu", "cpu2", False),
        ("cpu?", "cpu2", True),
        ("*_total", 'http_total{code="500"}', True),
        ('*{*code="5??"*}', 'http{a="b",code="503"}', True),
        ('*{*code="5??"*}', 'http{code="200"}', False),
        ("disk[0].used", "disk[0].used", True),
        ("disk[0].used", "disk0.used", False),
        ("a.b|c", "c", False),
        ("a*", "a\nb", True),
        ("*a" * 20 + "b", "a" * 1000, False),
    ],
)
def test_only_stars_and_question_marks_are_special(pattern, key, matches):
    assert (Patterns([[pattern]]).first(key) == 0) == matches


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"model": "kde"}, "needs a key pattern"),
        ({"match": "a", "modle": "kde"}, "Did you mean 'model'"),
        ({"match": "a", "window": 1}, "Wrong setting window"),
        ({"match": "a", "max_series": 5}, "shared by all series"),
        ({"match": "a", "ignore": True, "window": 5}, "either ignore"),
        ({"match": "a", "bucket": 60, "counter": True}, "either a counter or counted"),
        ({"match": "a", "bucket": 1, "bucket_lateness": 7}, "six buckets at most"),
        ({"match": "a", "bucket": 1, "features": ["load"]}, "no features but"),
        ({"match": "a", "bucket": 1, "transform": "log"}, "no logarithm"),
        ({"match": "a", "silence": 1}, "2 intervals or more"),
    ],
)
def test_a_wrong_rule_is_named(rule, message):
    with pytest.raises(StreamerError, match=f"Rule 2: .*{message}"):
        Detector(rules=[{"match": "*"}, rule])
