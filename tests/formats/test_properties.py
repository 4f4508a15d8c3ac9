"""Arbitrary bytes and shapes, thrown at each decoder."""

import json
import re

import hypothesis
import msgpack
import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer.config.settings import Settings
from streamer.detector import Detector
from streamer.detector.snapshots import dump
from streamer.formats.decoder import Decoder
from streamer.formats.packing import pack, unpack
from streamer.formats.records.byte_column import ByteColumn
from streamer.formats.records.hints import advise
from streamer.formats.records.times import plausible
from tests.formats.producers import PRODUCERS, Producer, T, native, to_json
from tests.metrics.histograms import HISTOGRAMS


def rich(host, time, value):
    return native(host, time, value) | {"features": {"x": 1}, "labels": {"a": "b"}}


def wrapped(*reading):
    return to_json({"meta": {"dc": "eu"}, "rows": [rich(*reading) | {"m": {"a": 1, "b": 2}}]})


CASES = (
    PRODUCERS
    | HISTOGRAMS
    | {
        "features": Producer({}, "", lambda *reading: msgpack.packb([rich(*reading)] * 2)),
        "many": Producer(
            {"events": "rows", "value": "m.*,value", "tags": ("meta",), "features": ("x", "m.a")},
            "",
            wrapped,
        ),
    }
)
each_case = pytest.mark.parametrize("producer", CASES.values(), ids=CASES)

scalars = st.one_of(
    st.sampled_from([None, True, False, 0, 1, "", "NaN", "1", "\ud800", 10**400, "2026-01-01", T]),
    st.integers(),
    st.floats(),
    st.text(max_size=5),
    st.binary(max_size=3),
    st.sampled_from([msgpack.Timestamp(2**40), msgpack.Timestamp(T), msgpack.ExtType(1, b"")]),
)
names = st.sampled_from(["key", "value", "name", "fields", "metrics", "payload", "x", 1, "\udc00"])
shapes = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(names, inner, max_size=2),
    max_leaves=4,
)


def slots(document):
    if isinstance(document, dict | list):
        for place in list(document) if isinstance(document, dict) else range(len(document)):
            yield document, place
            yield from slots(document[place])


@st.composite
def records(draw, producer):
    """Sound, random, with bytes overwritten, or with one part of another shape."""
    sound = producer.write(draw(st.sampled_from(["w1", "w2"])), T, 1.5)
    way = draw(st.sampled_from(["shape", "shape", "bytes", "sound", "random"]))
    if way in ("sound", "random"):
        return sound if way == "sound" else draw(st.none() | st.binary(max_size=40))
    if way == "bytes" or not re.match(rb"[{\x80-\x9f]", sound):
        start = draw(st.integers(0, len(sound)))
        return (
            sound[:start] + draw(st.binary(max_size=2)) + sound[start + draw(st.integers(0, 2)) :]
        )
    root = [json.loads(sound) if sound.startswith(b"{") else msgpack.unpackb(sound)]
    parent, place = draw(st.sampled_from(list(slots(root))))
    parent[place] = draw(shapes)
    if draw(st.booleans()):
        return json.dumps(root[0], default=str).encode()
    return msgpack.packb(root[0], default=str, unicode_errors="surrogatepass")


def events(batch):
    count, features = len(batch), batch.features
    return list(
        zip(
            batch.keys,
            batch.times.tolist(),
            batch.values.tolist(),
            [
                dict(zip(*pair, strict=False))
                for pair in zip(features.names, features.values.tolist(), strict=True)
            ]
            if features
            else [{}] * count,
            batch.labels or [None] * count,
            [0] * count if batch.kinds is None else batch.kinds.tolist(),
            batch.histograms or [None] * count,
            strict=True,
        )
    )


def read(decoder, payloads):
    return decoder.decode(payloads, [b"record"] * len(payloads), [T * 1000] * len(payloads))


@each_case
@given(data=st.data())
def test_any_record_gives_sound_events_and_the_same_in_any_poll(producer, data):
    payloads = data.draw(st.lists(records(producer), min_size=3, max_size=6))
    settings = Settings(**producer.settings)
    batch, rejects, skipped = read(Decoder(settings), payloads)

    assert np.isfinite(batch.values).all() and plausible(batch.times).all()
    assert batch.features is None or np.isfinite(batch.features.values).all()
    assert all(type(key) is str and key for key in batch.keys)
    assert all(reject.detail.isprintable() for reject in rejects)
    msgspec.json.encode([events(batch), rejects])  # raises on broken text
    assert events(unpack(pack(batch))) == events(batch)

    alone = [read(Decoder(settings), [payload]) for payload in payloads]
    assert events(batch) == [event for one in alone for event in events(one.batch)]
    assert batch.origins.tolist() == [i for i, one in enumerate(alone) for _ in one.batch.keys]
    assert rejects == [r._replace(origin=i) for i, one in enumerate(alone) for r in one.rejects]
    assert skipped.total() == sum(one.skipped.total() for one in alone)


@each_case
@hypothesis.settings(max_examples=8)
@given(data=st.data())
def test_records_that_give_no_event_leave_no_trace_in_a_detector(producer, data):
    settings = Settings(**producer.settings | {"features": ()}, model="normal", window=10)
    decoder, sound = Decoder(settings), producer.write("w1", T, 1.0)
    drawn = data.draw(st.lists(records(producer), min_size=4, max_size=6))
    junk = [sound[:5], *(payload for payload in drawn if not read(decoder, [payload]).batch.keys)]
    clean, disturbed = Detector(settings), Detector(settings)
    for detector, polls in [(clean, [[sound]] * 2), (disturbed, [[*junk, sound], junk, [sound]])]:
        last = [detector.feed(read(decoder, poll).batch) for poll in polls][-1]
        assert last.keys or last.skipped["late"]  # A cumulative point cannot be taken twice.
    assert dump(disturbed) == dump(clean)


@given(data=st.data())
def test_advice_on_any_record_is_one_printable_line(data):
    producer, other = (data.draw(st.sampled_from(list(CASES.values()))) for _ in range(2))
    advice = advise([data.draw(records(producer))], Settings(**other.settings))
    assert advice is None or advice.isprintable()


SOUND = b'{"key":"a","timestamp":%d,"value":1}' % T
# Joined together, some of these would make sound JSON, and as many maps as there are records.
FRAGMENTS = [
    SOUND,
    SOUND + b"\n",
    SOUND * 2,
    b"{}",
    b'{"x":[{}',
    b"{}]}",
    b'{"x":"}',
    b'{"}',
    b"",
    None,
]


@hypothesis.settings(max_examples=300)
@given(st.lists(st.sampled_from(FRAGMENTS) | records(CASES["features"]), max_size=4))
@hypothesis.example([SOUND[:-1] + b',"x":[{}', b",{}]}" + SOUND])
@hypothesis.example([SOUND[:-1] + b',"x":"}', b'{"}' + SOUND])
def test_records_that_are_parsed_together_give_what_each_gives_alone(payloads):
    decoder, keys, times = Decoder(Settings()), [None] * len(payloads), [T * 1000] * len(payloads)
    column = ByteColumn.of(payloads)
    alone, together = (decoder.decode(each, keys, times) for each in (payloads, column))
    assert list(column) == payloads
    assert (events(together.batch), *together[1:]) == (events(alone.batch), *alone[1:])
    assert together.batch.origins.tolist() == alone.batch.origins.tolist()
