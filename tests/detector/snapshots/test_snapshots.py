import copy
import pickle
from unittest.mock import patch

import lz4.block
import msgpack
import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer import Detector
from streamer.config.settings import Settings
from streamer.detector import snapshots
from streamer.detector.scoring.pool import Pool
from streamer.detector.snapshots.layouts import Layout, copy_fields
from streamer.errors import StreamerError
from tests.detector.snapshots import fuzzer
from tests.detector.streams import START, Store, batch, fleet, series

KEYS = [f"k{index}" for index in range(300)]


def stored(keys=KEYS, count=40, **keywords):
    detector, store = Detector(model="normal", **keywords), Store()
    detector.feed(fleet(keys, count))
    store.save(detector)
    return detector, store


def plain(sealed):
    return lz4.block.decompress(msgpack.unpackb(sealed)[3])


def test_only_the_chunks_of_changed_series_are_rewritten():
    detector, store = stored()
    assert len(store.chunks) > 5 and store.save(detector)[1:] == ({}, [])
    detector = store.load()
    detector.feed(series("k7", [10], START + 2400))
    snapshot = store.save(detector)
    assert len(snapshot.chunks) == len(snapshot.gone) == 2  # Its record, and its model.
    assert len(store.load().points("k7").points) == 41


def test_the_snapshot_before_stays_whole_until_the_head_is_stored():
    detector, store = stored()
    detector.feed(fleet(KEYS, 1, START + 2400))
    unfinished = snapshots.dump(detector).chunks
    store.chunks |= unfinished
    recovered = store.load()
    assert len(recovered.points("k0").points) == 40
    assert store.save(recovered).gone == sorted(unfinished)


def test_a_forgotten_series_leaves_no_trace():
    detector, store = stored(["a", "b"])
    detector.feed(batch("alice", [START], [1234.5], labels=[{"ward": "seven"}]))
    store.save(detector)
    traces = [b"alice", b"seven", np.float64(1234.5).tobytes()]
    assert all(trace in b"".join(map(plain, store.chunks.values())) for trace in traces)
    detector.forget("alice")
    store.save(detector)
    assert not any(trace in b"".join(map(plain, store.chunks.values())) for trace in traces)
    for key in "ab":
        detector.forget(key)
    store.save(detector)
    assert store.chunks == {} and store.load().keys() == []


def test_a_large_window_is_cut_to_fit_a_record():
    detector, store = stored(["a"], 200_000, window=200_000)
    assert len(store.chunks) > 1 and max(map(len, store.chunks.values())) <= 2**19
    np.testing.assert_array_equal(store.load().points("a").points, detector.points("a").points)


def test_unused_room_takes_little_space():
    _, store = stored(count=1)
    assert sum(map(len, store.chunks.values())) < 200 * len(KEYS) and len(store.head) < 2500
    assert sum(map(len, stored(count=2)[1].chunks.values())) < 200 * len(KEYS)


def test_any_text_can_be_a_key():
    keys = ["", "\0", "é😀", "\ud800", 'a{b="c"}']
    assert stored(keys)[1].load().keys() == keys


def test_secrets_stay_out():
    settings = Settings(
        security_protocol="SASL_PLAINTEXT",
        sasl_mechanism="PLAIN",
        sasl_username="me",
        sasl_password="hunter2",
    )
    assert b"hunter2" not in plain(snapshots.dump(Detector(settings)).head)


@given(st.data())
def test_damage_is_refused_by_name(data):
    _, store = stored(["a"], window=10)
    name = data.draw(st.sampled_from(["head", "1.0.0.0"]))
    sealed = bytearray(store.chunks.get(name, store.head))
    place = data.draw(st.integers(0, 24) | st.integers(0, len(sealed) - 1))
    if data.draw(st.booleans()):
        sealed[place] ^= data.draw(st.integers(1, 255))
    else:
        del sealed[place:]
    with pytest.raises(StreamerError, match=name):
        snapshots.load(bytes(sealed) if name == "head" else store.head, {"1.0.0.0": bytes(sealed)})


def test_a_missing_or_foreign_chunk_is_refused():
    _, store = stored(["a"])
    with pytest.raises(StreamerError, match=r"chunk 1\.0\.0\.0 is missing"):
        snapshots.load(store.head, {})
    with pytest.raises(StreamerError, match="fails its checksum"):
        snapshots.load(store.head, stored(["b"])[1].chunks)


def test_a_newer_format_is_refused():
    head = msgpack.packb(["streamer", snapshots.VERSION + 1, {"any": "thing"}])
    with pytest.raises(StreamerError, match=f"format {snapshots.VERSION + 1}, newer"):
        snapshots.load(head, {})


def test_fields_are_matched_by_name_at_any_depth():
    inner = np.dtype([("a", "f8"), ("gone", "i2"), ("b", "i4", 2)], align=True)
    old = np.zeros(2, np.dtype([("flag", "?"), ("inner", inner, 3)], align=True))
    old["flag"], old["inner"]["a"], old["inner"]["b"] = [True, False], [[1], [2]], [3, 4]
    described = msgspec.msgpack.decode(msgspec.msgpack.encode(Layout.of(old)), type=Layout)
    new = np.zeros(3, [("inner", [("b", "i8", 2), ("new", "f8"), ("a", "f4")], 3), ("flag", "?")])
    copy_fields(new, np.array([2, 0]), np.frombuffer(old.tobytes(), described.dtype()))
    assert new["flag"].tolist() == [False, False, True] and not new["inner"]["new"].any()
    assert new["inner"]["a"].tolist() == [[2] * 3, [0] * 3, [1] * 3]
    assert new["inner"]["b"][2].tolist() == [[3, 4]] * 3


def test_a_release_that_adds_a_field_reads_the_state_and_rewrites_it():
    detector, store = stored()
    before = set(store.chunks)
    wider = np.dtype([("added", "f8", 3), *store.load().table.groups[0].pool.tracks.dtype.descr])
    create = Pool.__init__

    def create_wider(pool, *arguments):
        create(pool, *arguments)
        pool.tracks = np.zeros(0, wider)

    with patch.object(Pool, "__init__", create_wider):
        later = store.load()
        assert set(store.save(later).gone) == before
    more = fleet(KEYS, 3, START + 2400)
    p_values = [each.feed(more).scores["p_value"] for each in (detector, store.load())]
    np.testing.assert_array_equal(*p_values)


def test_a_field_of_another_shape_is_never_misread():
    with pytest.raises(StreamerError, match="another build"):
        copy_fields(np.zeros(1, [("a", "f8", 4)]), slice(1), np.zeros(1, [("a", "f8", 1)]))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_a_copy_goes_on_as_the_original_does_and_leaves_it_alone(clone):
    detector, store = stored(watch=["k1"], rules=[{"match": "k2*", "window": 10}])
    detector.feed(series("k1", [50], START + 2400))
    twin = clone(detector)
    assert twin.watched() == detector.watched() != {}
    more = fleet(KEYS[:30], 20, START + 2460, seed=1)
    ahead = twin.feed(more)
    assert len(store.save(detector).chunks) == 2 and len(store.load().points("k3").points) == 40
    behind = detector.feed(more)
    assert ahead.alerts == behind.alerts != []
    assert ahead.scores.tobytes() == behind.scores.tobytes()
    assert twin.process("k1", [START], [9]).p_value == detector.process("k1", [START], [9]).p_value
    elsewhere = Store()
    elsewhere.save(twin)
    assert elsewhere.load().keys() == KEYS


def test_a_restored_detector_takes_new_series():
    detector, store = stored()
    for key in KEYS[10:250]:
        detector.forget(key)
    store.save(detector)
    restored = store.load()
    more = fleet([*KEYS, "new"], 40, START + 2400)
    p_values = [each.feed(more).scores["p_value"] for each in (detector, restored)]
    np.testing.assert_array_equal(*p_values)
    assert restored.keys() == detector.keys()


def test_the_fuzzer_finds_nothing():
    assert set(map(fuzzer.attempt, range(60))) == {"refused", "worked"}
