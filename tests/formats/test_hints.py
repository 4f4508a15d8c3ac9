import gzip

import pytest

from streamer.config.settings import Settings
from streamer.formats.records.hints import advise
from tests.formats.producers import PRODUCERS, T, connect, nested, to_json

PRESETS = {name: p for name, p in PRODUCERS.items() if list(p.settings) == ["format"]}


@pytest.mark.parametrize("producer", PRESETS.values(), ids=PRESETS)
@pytest.mark.parametrize("wrong", ["native", "telegraf", "prometheus", "otlp", "vector", "influx"])
def test_the_right_format_is_named(producer, wrong):
    right = producer.settings["format"]
    advice = advise([None, producer.write("w1", T, 1.5)], Settings(format=wrong))
    assert advice is None if wrong == right else f'format = "{right}"' in advice


@pytest.mark.parametrize(
    ("payload", "settings", "advice"),
    [
        (to_json(nested("w1", T, 1)), {}, 'Set value to one of "at", "readings.load"'),
        (to_json({"host": "a", "value": 1}), {}, 'Set key to one of "host"'),
        (to_json({"host": "a", "value": "1.5"}), {}, 'set value = "value"'),
        (to_json({"rows": [{"value": 1}]}), {}, 'set events to one of "rows"'),
        (to_json({"user": "a"}), {}, "set bucket"),
        (to_json(connect("w1", T, 1)), {}, 'Try format = "connect". Set value to one of "ts"'),
        (to_json({"value": 1}), {"format": "vector", "key": "x"}, '"native", without key'),
        (to_json({"value": 1, "timestamp": T * 10}), {}, "timestamp_unit"),
        (to_json({"value": 1}), {"max_record_bytes": 5}, "max_record_bytes"),
        (b"\0\0\0\0\x07avro", {}, "schema registry"),
        (gzip.compress(b"{}", mtime=0), {}, "gzipped"),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_the_likely_setting_is_named(payload, settings, advice):
    assert advice in advise([payload], Settings(**settings))


def test_noise_gets_no_advice():
    assert advise([b"hello"], Settings()) is advise([], Settings()) is None
