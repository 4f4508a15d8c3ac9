"""The upgrade from release 0.1.0 raises no alert, though it changes keys and types."""

import lzma

import msgpack
import numpy as np
import pytest

from streamer.detector import snapshots
from tests.detector.streams import ticks
from tests.metrics.format1 import scene
from tests.metrics.format1.scene import AFTER, BEFORE, START, STEP, live

RATE = pytest.approx(100, abs=15)


def upgraded(write):
    return snapshots.load(
        *msgpack.unpackb(lzma.decompress(scene.STATE.read_bytes()))[write.__name__]
    )


@pytest.mark.parametrize(
    ("write", "before", "after"),
    [
        (scene.influx, 3, {'net_bytes_recv{host="w1"}': RATE, 'mem_total{host="w1"}': 1024}),
        (scene.prometheus, 3, {'calls_total{job="1"}': RATE, 'bytes_sent{job="1"}': RATE}),
        (scene.otlp, 1, {'calls{otel.scope.name="http",service.name="cart"}': RATE}),
    ],
)
def test_nothing_is_reported_and_each_series_ends_up_read_rightly(write, before, after):
    detector = upgraded(write)
    assert len(detector.keys()) == before
    assert live(detector, write, range(BEFORE, BEFORE + AFTER)) == []
    assert {key: detector.points(key).points[:, 0].mean() for key in detector.keys()} == after  # noqa: SIM118

    end = START + STEP * (BEFORE + AFTER)
    assert {alert.key for alert in ticks(detector, end, end + 600)} == after.keys()


def test_old_keys_may_still_come_for_a_while_after_new_ones_are_expected():
    detector = upgraded(scene.influx)
    detector.expect_new_keys()
    live(detector, scene.influx, range(BEFORE, BEFORE + AFTER))
    end = START + STEP * (BEFORE + AFTER)
    assert ticks(detector, end, end + 600) == [] and detector.keys() == []


def test_a_key_that_outlives_the_change_can_go_silent_again():
    detector = upgraded(scene.influx)
    detector.expect_new_keys()
    later = BEFORE + 3600 // STEP
    detector.process(
        ['mem_total{host="w1"}'] * 400, START + STEP * (BEFORE + np.arange(400.0)), [1024] * 400
    )
    end = START + STEP * (later + 40)
    assert [alert.key for alert in ticks(detector, end, end + 600)] == ['mem_total{host="w1"}']
